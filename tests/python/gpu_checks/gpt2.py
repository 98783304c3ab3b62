"""A real model: what stepwatch says of training GPT-2, and what it costs."""

import importlib.util
import math
from statistics import fmean, median

import torch

from gpu_checks.jobs import loader, train
from gpu_checks.recorded import WARMUP, record, step_time, verdict
from gpu_checks.rows import CannotRun, close, equal, holds, ms, not_run, share
from gpu_checks.verdicts import DEVICE_IS_THE_LIMIT

OVERHEAD_BAR = 0.005
_TINY = {"n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 8, "vocab_size": 64}


class _Training:
    """The 124M model on 8 sequences of 1,024 tokens, in bf16. It reads the loss in each step."""

    def __init__(self, device):
        if importlib.util.find_spec("transformers") is None:
            raise CannotRun("transformers is not installed")
        from transformers import GPT2Config, GPT2LMHeadModel

        self._device = device
        self.config = config = GPT2Config(**({} if device.is_real else _TINY))
        with torch.device(device.name):
            self._model = GPT2LMHeadModel(config).train()
        self._optimizer = torch.optim.AdamW(self._model.parameters(), 1e-5, fused=True)
        self.batch = torch.randint(config.vocab_size, (8, config.n_positions)).pin_memory()

    def run(self, steps):
        device = self._device

        def loss_of(batch):
            ids = batch.to(device.name, non_blocking=True)
            with torch.autocast(device.name, torch.bfloat16):
                return self._model(input_ids=ids, labels=ids, use_cache=False).loss

        with device.with_operators_of(3e-4):
            batches = loader(self.batch, steps)
            return train(device, loss_of, self._optimizer, batches, lambda _, loss: loss.item())

    def flops_per_token(self):
        layers, width = self.config.n_layer, self.config.n_embd
        weights = 12 * layers * width**2 + self.config.vocab_size * width
        return 6 * weights + 12 * layers * width * self.config.n_positions


def gpt2(device):
    training = _Training(device)
    run, steps = record(lambda: training.run(40 if device.is_real else 25))
    step_s, tokens = fmean(steps[WARMUP:]), training.batch.numel()
    yield verdict(run, DEVICE_IS_THE_LIMIT)
    yield step_time(run, step_s)
    yield equal("tokens", run.snapshot.steps.work.tokens, tokens * len(steps))
    tflops = training.flops_per_token() * tokens / step_s / 1e12
    yield close("TFLOP/s", run.snapshot.throughput.run.tflops, tflops, 0.03, share)


def median_interval(values):
    """The narrowest pair of order statistics that holds the median with 95% confidence."""
    ordered, count = sorted(values), len(values)

    def miss(trimmed):
        return 2 * sum(math.comb(count, below) for below in range(trimmed + 1)) / 2**count

    trimmed = max(each for each in range(count) if miss(each) <= 0.05)
    return ordered[trimmed], ordered[-1 - trimmed]


def overhead(device):
    """Recorded and plain turns alternate in one process, so both have the same memory and kernels.

    A recorded turn outlasts a second, so that it pays for a flush and a reading of the sensors.
    """
    pairs, settling, timed = (12, 4, 20) if device.is_real else (6, 1, 1)
    training = _Training(device)
    training.run(2 * settling)

    def plain_s():
        return fmean(training.run(settling + timed)[settling:])

    def recorded_s():
        run, steps = record(lambda: training.run(settling + timed))
        assert run.snapshot.steps.count == len(steps), "the steps were not recorded"
        return fmean(steps[settling:])

    turns = []
    for pair in range(pairs):
        order = (plain_s, recorded_s) if pair % 2 else (recorded_s, plain_s)
        seconds = {turn: turn() for turn in order}
        turns.append((seconds[plain_s], seconds[recorded_s]))
        print("plain and recorded:", *turns[-1])
    added = [recorded / plain - 1 for plain, recorded in turns]
    low, high = median_interval(added)
    what = f"added to a GPT-2 step of {ms(median(plain for plain, _ in turns))}"
    measured = f"{median(added):+.2%} (95%: {low:+.2%} to {high:+.2%}; {pairs} pairs)"
    if device.is_real:
        yield holds(what, measured, f"all at most {OVERHEAD_BAR:.1%}", high <= OVERHEAD_BAR)
    else:
        yield not_run(what, "the bar is for hardware")._replace(measured=measured)
