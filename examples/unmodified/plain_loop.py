"""Fine-tunes distilgpt2 on this project's manual, in a loop that knows nothing of stepwatch.

stepwatch run -- python examples/unmodified/plain_loop.py
"""

import argparse
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=30)
steps = parser.parse_args().steps

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(NAME).to(device).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)

pages = sorted((Path(__file__).parents[2] / "docs").rglob("*.md"))
texts = [text for page in pages for text in page.read_text().split("\n\n") if len(text) > 80]
loader = DataLoader(
    texts[: 2 * steps],
    batch_size=2,
    shuffle=True,
    collate_fn=lambda texts: tokenizer(
        texts, padding=True, truncation=True, max_length=48, return_tensors="pt"
    ),
)

for batch in loader:
    batch = batch.to(device)
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    loss = model(**batch, labels=labels).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.4f}")
