"""TRL's DPO: both answers of a pair in one batch, through a policy and a reference."""

import datasets
import toy
import transformers
import trl

STEPS, ROWS = 24, 4
transformers.set_seed(0)
pairs = [
    {"prompt": toy.text(5, 20), "chosen": f" {toy.text(5, 30)}", "rejected": f" {toy.text(5, 30)}"}
    for _ in range(STEPS * ROWS)
]
policy, reference = toy.llama(), toy.llama()
options = trl.DPOConfig(
    per_device_train_batch_size=ROWS, gradient_checkpointing=False, **toy.trainer_options(STEPS)
)
data = datasets.Dataset.from_list(pairs)
trl.DPOTrainer(
    policy, reference, options, train_dataset=data, processing_class=toy.tokenizer()
).train()
texts = [pair["prompt"] + pair[answer] for pair in pairs for answer in ("chosen", "rejected")]
tokens = sum(len(text.split()) + 1 for text in texts)  # with its end
toy.tell(policy, steps=STEPS, samples=len(pairs), tokens=tokens)
