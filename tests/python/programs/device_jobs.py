"""Ordinary programs on the fake GPU, with no stepwatch in them. Each prints its own truth.

That is, for each step, the time between the device's ends of the steps, and the cost of what each
phase launched. Both come from the fake GPU, so they hold however loaded the machine is.
"""

import contextlib
import json
import sys
import time
from collections import Counter

import fake_gpu
import torch
from torch import nn
from torch.utils.data import DataLoader

GPU = "fake_gpu"
STEPS = 32


class Truth:
    def __init__(self):
        self.steps, self._phases = [], Counter()
        self.start_step()

    def start_step(self):
        self._start = fake_gpu.mark()

    def end_step(self):
        start, self._start = self._start, fake_gpu.mark()
        span = fake_gpu.between(start, self._start)
        self.steps.append({"step_s": span.elapsed_s, "busy_s": span.busy_s, **self._phases})
        self._phases.clear()

    @contextlib.contextmanager
    def phase(self, name):
        before = fake_gpu.busy_s()
        yield
        self._phases[name] += fake_gpu.busy_s() - before

    def follow_forward(self, model):
        before = []
        model.register_forward_pre_hook(lambda *_: before.append(fake_gpu.busy_s()))
        model.register_forward_hook(
            lambda *_: self._phases.update(forward=fake_gpu.busy_s() - before.pop())
        )


class Spread(nn.Sequential):
    def forward(self, inputs):
        for layer in self:
            inputs = layer(inputs.to(layer.weight.device))
        return inputs


def products_of(model, inputs):
    for layer in model:
        inputs = nn.functional.linear(inputs, layer.weight, layer.bias)
    return inputs


def loop(
    operator_s=0.002,
    read_every=None,
    queue_depth=1024,
    layers=3,
    accumulate=1,
    load_s=0.0,
    log_s=0.0,
    copy_s=0.0,
    evaluate_every=None,
    copies_aside=False,
    devices=1,
    hides_model=False,
):
    places = (f"{GPU}:{devices * layer // layers}" for layer in range(layers))
    model = Spread(*(nn.Linear(8, 8, device=place) for place in places))
    seed = torch.ones((), device=model[-1].weight.device)
    copier = torch.Stream(GPU) if copies_aside else contextlib.nullcontext()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    fake_gpu.settings.operator_s, fake_gpu.settings.queue_depth = operator_s, queue_depth
    if copy_s:
        fake_gpu.settings.copy_bytes_per_s = 2 * 8 * 4 / copy_s

    def collate(rows):
        if load_s:
            time.sleep(load_s)
        return torch.stack(rows)

    held_out = DataLoader(torch.ones(16, 8), 2)
    batches = DataLoader(list(torch.ones(2 * STEPS * accumulate, 8)), 2, collate_fn=collate)
    for number, batch in enumerate(batches, 1):
        with truth.phase("transfer"), copier:
            batch = batch.to(GPU, non_blocking=copies_aside or not copy_s)
        if copies_aside:
            torch.accelerator.current_stream().wait_stream(copier)
        with truth.phase("forward"):
            # As from a compiled function, in which no module is called.
            output = products_of(model, batch).mean() if hides_model else model(batch)
        loss = output if hides_model else output.mean()
        with truth.phase("backward"):
            loss.backward(seed)
        if number % accumulate:
            continue
        with truth.phase("optimizer"):
            optimizer.step()
        truth.end_step()
        optimizer.zero_grad()
        if read_every and len(truth.steps) % read_every == 0:
            loss.item()
        if log_s:
            time.sleep(log_s)
        if evaluate_every and len(truth.steps) % evaluate_every == 0:
            start = fake_gpu.mark()
            model.eval()
            with torch.no_grad():
                sum(model(each.to(GPU, non_blocking=True)).mean() for each in held_out).item()
            model.train()
            truth.steps[-1]["then_evaluation_s"] = fake_gpu.since(start).elapsed_s
            truth.start_step()


def language_model():
    import transformers

    tokens = {"vocab_size": 32, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, n_positions=64, **tokens)
    model = transformers.GPT2LMHeadModel(config).to(GPU)
    truth.follow_forward(model)
    return model


def trainer(operator_s=0.0005):
    import transformers

    class EndOfStep(transformers.TrainerCallback):
        def on_optimizer_step(self, *_, **__):
            truth.end_step()

    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 32, (2 * STEPS, 8))]
    options = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "optim": "sgd"}
    arguments = transformers.TrainingArguments(
        "trained", per_device_train_batch_size=2, num_train_epochs=1, **options
    )
    model = language_model()
    fake_gpu.settings.operator_s = operator_s
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[EndOfStep()]).train()


def generate(operator_s=0.001):
    import transformers

    class EndOfToken(transformers.StoppingCriteria):
        def __call__(self, ids, _scores, **_):
            truth.end_step()
            return torch.zeros(1, dtype=torch.bool, device=GPU)

    model, prompt = language_model().eval(), torch.tensor([[3, 4, 5]]).to(GPU)
    fake_gpu.settings.operator_s = operator_s
    lengths = {"min_new_tokens": STEPS, "max_new_tokens": STEPS}
    model.generate(prompt, do_sample=False, stopping_criteria=[EndOfToken()], **lengths)


if __name__ == "__main__":
    truth = Truth()
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    fake_gpu.synchronize()
    print("\n" + json.dumps(truth.steps))
