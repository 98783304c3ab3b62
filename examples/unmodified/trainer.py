"""Fine-tunes distilgpt2 with transformers' Trainer: accumulation, evaluation and a checkpoint.

stepwatch run -- python examples/unmodified/trainer.py
"""

import argparse
import tempfile
from pathlib import Path

import transformers

NAME = "distilbert/distilgpt2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20)
steps = parser.parse_args().steps

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token
pages = sorted((Path(__file__).parents[2] / "docs").rglob("*.md"))
texts = [text for page in pages for text in page.read_text().split("\n\n") if len(text) > 80]
examples = [tokenizer(text, truncation=True, max_length=48) for text in texts]

with tempfile.TemporaryDirectory() as folder:
    transformers.Trainer(
        model=transformers.AutoModelForCausalLM.from_pretrained(NAME),
        args=transformers.TrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=3,
            eval_strategy="steps",
            eval_steps=max(steps // 2, 1),
            save_only_model=True,
            disable_tqdm=True,
        ),
        train_dataset=examples[8:],
        eval_dataset=examples[:8],
        data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
    ).train()
