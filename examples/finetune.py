"""Fine-tune distilgpt2 on text files, in a plain PyTorch loop.

stepwatch run -- python examples/finetune.py
"""

import argparse
import functools
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase

import stepwatch as sw

DOCS = Path(__file__).resolve().parent.parent / "docs"


@sw.timed("tokenize")
def collate(tokenizer: PreTrainedTokenizerBase, texts: list[str]) -> dict[str, torch.Tensor]:
    batch = tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return {**batch, "labels": labels}


def read_paragraphs(files: list[Path]) -> list[str]:
    paragraphs = [part for file in files for part in file.read_text("utf-8").split("\n\n")]
    return [part for part in paragraphs if len(part.split()) >= 8]


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tune a language model on text files.")
    parser.add_argument("files", nargs="*", type=Path, default=sorted(DOCS.rglob("*.md")))
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=4)
    options = parser.parse_args()
    paragraphs = read_paragraphs(options.files)
    if not paragraphs:
        parser.error("the files hold no paragraph of eight words or more")

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with sw.section("load_model"):
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        tokenizer.pad_token = tokenizer.eos_token
        model = AutoModelForCausalLM.from_pretrained(options.model).to(device).train()
    sw.configure(model, device=device, dtype=model.dtype, window=10, warmup=2)
    if device == "cpu" and sw.find_peak("cpu").flops is None:
        sw.measure_peak()  # once for each machine, as `stepwatch doctor --measure` does
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    sample_count = options.steps * options.batch_size
    loader = DataLoader(
        paragraphs,
        batch_size=options.batch_size,
        sampler=torch.utils.data.RandomSampler(paragraphs, num_samples=sample_count),
        collate_fn=functools.partial(collate, tokenizer),
        num_workers=1,
    )

    for number, batch in enumerate(sw.iterate(loader), start=1):
        mask = batch["attention_mask"]
        sw.work(lengths=mask.sum(dim=1), padded_tokens=mask.numel())
        with sw.section("forward"):
            loss = model(**{name: tensor.to(device) for name, tensor in batch.items()}).loss
        with sw.section("backward"):
            loss.backward()
        with sw.section("optimizer"):
            with sw.section("clip"):
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            with sw.section("update"):
                optimizer.step()
                optimizer.zero_grad()
        if number == 1 or number % 5 == 0:
            sw.gauge("loss", loss.item())
            print(f"step {number:3}  loss {loss.item():.3f}")
        sw.step()


if __name__ == "__main__":
    main()
