"""Test doubles for automatic recording: real torch objects that spend a ManualClock's time."""

import contextlib
import gc

import pytest
import torch
import transformers
from support import TOY_CONFIG
from torch import nn
from torch.utils.data import DataLoader

import stepwatch as sw

# In seconds. No sum of some of them is another sum.
FETCH, FORWARD, LOSS, BACKWARD, UPDATE = 1, 10, 100, 1000, 10_000
ROWS = 2
PLAIN_STEP = {
    "data": FETCH,
    "forward": FORWARD,
    "?": LOSS,
    "backward": BACKWARD,
    "optimizer": UPDATE,
}


class Stage:
    """Spends its time when called, then raises `error` once, if that is set."""

    def __init__(self, clock, seconds):
        self._clock, self._seconds = clock, seconds
        self.error = None

    def __call__(self, *_):
        self._clock.advance(self._seconds)
        error, self.error = self.error, None
        if error is not None:
            raise error


class Parts:
    def __init__(self, clock):
        self.fetch = Stage(clock, FETCH)
        self.forward = Stage(clock, FORWARD)
        self.lose = Stage(clock, LOSS)
        self.backward = Stage(clock, BACKWARD)
        self.update = Stage(clock, UPDATE)

    def model(self):
        parts = self

        class Model(nn.Linear):
            def forward(self, inputs):
                parts.forward()
                return super().forward(inputs)

        return Model(4, 4)

    def optimizer(self, model):
        parts = self

        class Update(torch.optim.Optimizer):
            def step(self, closure=None):
                loss = closure() if closure else None
                parts.update()
                return loss

        return Update(model.parameters(), {})

    def loader(self, batches):
        def collate(rows):
            self.fetch()
            return torch.stack(rows)

        return DataLoader(list(torch.ones(batches * ROWS, 4)), ROWS, collate_fn=collate)

    def loss(self, output):
        self.lose()
        loss = output.sum()
        if loss.requires_grad:
            loss.register_hook(self.backward)
        return loss

    def train(self, model, optimizer, batches):
        for batch in batches:
            optimizer.zero_grad()
            self.loss(model(batch)).backward()
            optimizer.step()


@pytest.fixture(autouse=True)
def hide_other_tests_objects():
    """An optimizer that another test left alive would be taken for one of this program."""
    gc.freeze()
    yield
    gc.unfreeze()


@contextlib.contextmanager
def recording(rec):
    """With the collector off, so that `gc` appears only where a test asks for it."""
    gc.disable()
    try:
        with sw.auto(recorder=rec):
            yield
    finally:
        gc.enable()


def splits(rec, depth=1):
    """Each step's sections that took time, with what none of them covers under "?"."""
    return [split_of(step, depth) for step in rec.recent_steps()]


def split_of(step, depth=1):
    split = {"/".join(path): time for path, time in step.split.items() if len(path) <= depth}
    split |= {"?": step.unattributed_s, "overlap": step.overlap_s}
    return {name: time for name, time in split.items() if time}


def work(rec, field):
    return [getattr(step.work, field) for step in rec.recent_steps()]


def toy_llama(**changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**TOY_CONFIG | changes)
    return transformers.AutoModelForCausalLM.from_config(config)
