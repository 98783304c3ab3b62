"""Configs of published models, and small ones of every architecture."""


def decoder(model_type, hidden, layers, heads, kv_heads, mlp, vocabulary, **others):
    return {
        "model_type": model_type,
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": mlp,
        "vocab_size": vocabulary,
        "torch_dtype": "bfloat16",
        **others,
    }


def gpt2(hidden, layers, heads, positions, vocabulary, **others):
    return {
        "model_type": "gpt2",
        "n_embd": hidden,
        "n_layer": layers,
        "n_head": heads,
        "n_positions": positions,
        "vocab_size": vocabulary,
        **others,
    }


def bert(hidden, layers, heads, mlp, positions, vocabulary):
    return {
        "model_type": "bert",
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": mlp,
        "max_position_embeddings": positions,
        "vocab_size": vocabulary,
    }


TOY = decoder("llama", 8, 2, 4, 2, 16, 32)

PUBLISHED = {
    "gpt2": gpt2(768, 12, 12, 1024, 50257),
    "bert-base": bert(768, 12, 12, 3072, 512, 30522),
    "SmolLM2-135M": decoder("llama", 576, 30, 9, 3, 1536, 49152, tie_word_embeddings=True),
    "Llama-3-8B": decoder("llama", 4096, 32, 32, 8, 14336, 128256),
    "Mistral-7B-v0.1": decoder("mistral", 4096, 32, 32, 8, 14336, 32000, sliding_window=4096),
    "Mixtral-8x7B": decoder("mixtral", 4096, 32, 32, 8, 14336, 32000)
    | {"num_local_experts": 8, "num_experts_per_tok": 2, "sliding_window": None},
    "Qwen2.5-7B": decoder("qwen2", 3584, 28, 28, 4, 18944, 152064)
    | {"sliding_window": 131072, "use_sliding_window": False, "max_window_layers": 28},
    "Qwen1.5-MoE-A2.7B": decoder("qwen2_moe", 2048, 24, 16, 16, 5632, 151936)
    | {"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408}
    | {"shared_expert_intermediate_size": 5632},
    "Qwen3-0.6B": decoder("qwen3", 1024, 28, 16, 8, 3072, 151936)
    | {"head_dim": 128, "tie_word_embeddings": True},
    "Qwen3-30B-A3B": decoder("qwen3_moe", 2048, 48, 32, 4, 6144, 151936, head_dim=128)
    | {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    | {"decoder_sparse_step": 1, "mlp_only_layers": []},
    "Gemma-2-9B": decoder("gemma2", 3584, 42, 16, 8, 14336, 256000)
    | {"head_dim": 256, "sliding_window": 4096},
    "DeepSeek-V3": decoder("deepseek_v3", 7168, 61, 128, 128, 18432, 129280)
    | {"first_k_dense_replace": 3, "n_routed_experts": 256, "n_shared_experts": 1}
    | {"num_experts_per_tok": 8, "moe_intermediate_size": 2048, "num_nextn_predict_layers": 1}
    | {"q_lora_rank": 1536, "kv_lora_rank": 512}
    | {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
}


def small(model_type, **others):
    return decoder(model_type, 48, 3, 4, 2, 80, 211, **others)


_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24}

# The sizes differ from each other, so that one taken for another shows.
SMALL = {
    "gpt2": gpt2(48, 3, 4, 96, 211, bos_token_id=0, eos_token_id=0),
    "bert": bert(48, 3, 4, 80, 96, 211),
    "llama": small("llama"),
    "mistral": small("mistral", head_dim=20, sliding_window=None),
    "mixtral": small("mixtral", num_local_experts=6, num_experts_per_tok=2),
    "qwen2": small("qwen2"),
    "qwen2_moe": small("qwen2_moe", **_EXPERTS, shared_expert_intermediate_size=56),
    "qwen3": small("qwen3", head_dim=20),
    "qwen3_moe": small("qwen3_moe", **_EXPERTS, head_dim=20, mlp_only_layers=[1]),
    "gemma2": small("gemma2", head_dim=20),
    "deepseek_v3": small("deepseek_v3", num_key_value_heads=4, first_k_dense_replace=1)
    | {"n_routed_experts": 6, "n_shared_experts": 2, "num_experts_per_tok": 2}
    | {"moe_intermediate_size": 24, "n_group": 1, "topk_group": 1}
    | {"q_lora_rank": 28, "kv_lora_rank": 18}
    | {"qk_nope_head_dim": 14, "qk_rope_head_dim": 8, "v_head_dim": 10},
}
