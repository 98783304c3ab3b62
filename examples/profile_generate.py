"""Profile gpt2's `generate` by submodule and layer.

python examples/profile_generate.py
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import stepwatch as sw


def main() -> None:
    parser = argparse.ArgumentParser(description="Profile a language model as it generates.")
    parser.add_argument("prompt", nargs="?", default="The first computers were")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--tokens", type=int, default=50)
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model).to(device)
    prompt = tokenizer(options.prompt, return_tensors="pt").to(device)
    lengths = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens}

    with sw.profile_module(model, print_violations=False) as profiler:
        output = model.generate(**prompt, **lengths, pad_token_id=tokenizer.eos_token_id)
    print(tokenizer.decode(output[0]), end="\n\n")
    print(profiler.report())


if __name__ == "__main__":
    main()
