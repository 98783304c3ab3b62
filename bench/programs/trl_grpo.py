"""TRL's GRPO, which generates what it trains on."""

import datasets
import toy
import transformers
import trl

STEPS, ROWS = 16, 8


def shortness(completions: list[str], **_columns: object) -> list[float]:
    return [-float(len(each)) for each in completions]


transformers.set_seed(0)
policy = toy.llama()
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
toy.tell(policy, steps=STEPS, samples=STEPS * ROWS, tokens=tokens)
