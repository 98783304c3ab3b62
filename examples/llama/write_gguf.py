"""Write Hugging Face's gpt2, or a model of its shape, as a GGUF file for llama.cpp.

python examples/llama/write_gguf.py gpt2.gguf
"""

import argparse
import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def add_shape(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])


def add_vocabulary(writer: gguf.GGUFWriter, ids: dict[str, int], merges: str, end: int) -> None:
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if ids[token] == end else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(merges.splitlines()[1:])
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)


def add_weights(writer: gguf.GGUFWriter, weights: dict[str, np.ndarray], layers: int) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, layers)
    for name, values in weights.items():
        own_name = names.get_name(name.removeprefix("transformer."), (".weight", ".bias"))
        if own_name is None or name.endswith((".attn.bias", ".attn.masked_bias")):
            continue  # the causal masks
        if values.ndim == 1 or own_name.startswith("position"):
            writer.add_tensor(own_name, values.astype(np.float32))
            continue
        # GPT-2 keeps the matrices of its layers transposed.
        matrix = np.ascontiguousarray(values.T if own_name.startswith("blk.") else values)
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(own_name, gguf.quantize(matrix, kind), raw_dtype=kind)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a GPT-2 model as an 8-bit GGUF file.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    options = parser.parse_args()

    def fetch(name: str) -> Path:
        local = Path(options.model, name)
        return local if local.exists() else Path(hf_hub_download(options.model, name))

    config = json.loads(fetch("config.json").read_text("utf-8"))
    if config["model_type"] != "gpt2":
        parser.error(f"{options.model} is a {config['model_type']} model, not a gpt2 one")
    writer = gguf.GGUFWriter(options.output, "gpt2")
    add_shape(writer, config)
    ids = json.loads(fetch("vocab.json").read_text("utf-8"))
    add_vocabulary(writer, ids, fetch("merges.txt").read_text("utf-8"), config["eos_token_id"])
    add_weights(writer, load_file(fetch("model.safetensors")), config["n_layer"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
