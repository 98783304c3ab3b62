"""TRL's GRPO, which generates what it trains on."""

import datasets
import torch
import toy
import transformers
import trl

STEPS, ROWS = 16, 8


def shortness(completions: list[str], **_columns: object) -> list[float]:
    return [-float(len(each)) for each in completions]


def count_flops(_model: object, _args: object, inputs: dict[str, torch.Tensor]) -> None:
    """Without padding, as the formula for a known model is."""
    if torch.is_grad_enabled():
        for length in inputs["attention_mask"].sum(1).tolist():
            flops.append(6 * weights * length + 12 * 2 * 64 * length**2)  # 2 layers, 64 wide


transformers.set_seed(0)
policy = toy.llama()
flops: list[int] = []
weights = sum(each.weight.numel() for each in policy.modules() if isinstance(each, torch.nn.Linear))
policy.register_forward_pre_hook(count_flops, with_kwargs=True)
options = trl.GRPOConfig(
    per_device_train_batch_size=ROWS,
    num_generations=4,
    max_completion_length=24,
    gradient_checkpointing=False,
    logging_steps=1,
    **toy.trainer_options(STEPS),
)
prompts = datasets.Dataset.from_list([{"prompt": toy.text(5, 20)} for _ in range(64)])
trainer = trl.GRPOTrainer(policy, shortness, options, prompts, processing_class=toy.tokenizer())
trainer.train()
tokens = max(entry.get("num_tokens", 0) for entry in trainer.state.log_history)
toy.tell(policy, steps=STEPS, samples=STEPS * ROWS, tokens=tokens, flops=sum(flops))
