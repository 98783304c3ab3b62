"""transformers' Trainer on an encoder-decoder, with lengths that vary on both sides."""

import toy
import transformers

STEPS, ROWS = 24, 4
transformers.set_seed(0)
tokenizer = toy.tokenizer()
config = transformers.T5Config(
    vocab_size=63, d_model=64, d_kv=16, d_ff=128, num_layers=2, num_heads=4
)
config.decoder_start_token_id = 0
model = transformers.T5ForConditionalGeneration(config)
rows = [tokenizer(toy.text(5, 60), text_target=toy.text(3, 40)) for _ in range(STEPS * ROWS)]
options = transformers.TrainingArguments(
    per_device_train_batch_size=ROWS, **toy.trainer_options(STEPS)
)
transformers.Trainer(model, options, transformers.DataCollatorForSeq2Seq(tokenizer), rows).train()
tokens = sum(len(row["input_ids"]) + len(row["labels"]) for row in rows)
toy.tell(model, steps=STEPS, samples=len(rows), tokens=tokens)
