"""Trains a small GPT-2 with Trainer and samples from it. Prints a digest of every bit it made."""

import hashlib
import json
import sys

import torch
import transformers

device = sys.argv[1]
if device == "fake_gpu":
    import fake_gpu  # noqa: F401

torch.use_deterministic_algorithms(True, warn_only=True)
transformers.set_seed(0)
tokens = {"vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, n_positions=32, **tokens)
model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
masks = torch.arange(16) < torch.randint(4, 17, (48, 1))
rows = [
    {"input_ids": ids * mask, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}
    for ids, mask in zip(torch.randint(3, 64, masks.shape), masks, strict=True)
]
arguments = transformers.TrainingArguments(
    sys.argv[2],
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    num_train_epochs=1,
    bf16=device == "cuda",
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
)
trained = transformers.Trainer(model, arguments, train_dataset=rows).train()
assert model.device.type == device
prompt = torch.tensor([[3, 4, 5]], device=device)
sampled = model.eval().generate(prompt, max_new_tokens=8, do_sample=True)

digest = hashlib.sha256(repr(trained.training_loss).encode())
states = torch.get_rng_state(), getattr(torch, device).get_rng_state()
for tensor in (*model.parameters(), sampled, *states):
    digest.update(tensor.detach().cpu().numpy().tobytes())
truth = {"steps": trained.global_step, "tokens": int(masks.sum())}
print("\n" + json.dumps({"digest": digest.hexdigest()[:16], **truth}))
