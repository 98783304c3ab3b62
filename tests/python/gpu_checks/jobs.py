"""Plain training loops, with no stepwatch in them. Each times its steps with torch's events."""

import itertools
import time
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

WIDTH = 16
FORWARD_SHARE = 1 / 3


def train(device, loss_of, optimizer, batches, after_step=lambda step, loss: None):
    """Give the time of each step."""
    ends = [device.event()]
    for step, batch in enumerate(batches):
        optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        optimizer.step()
        ends.append(device.event())
        after_step(step, loss)
    return seconds_between(device, ends)


def seconds_between(device, events):
    device.module.synchronize()
    return [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(events)]


class Repeated(Dataset):
    def __init__(self, batch, count, load_s):
        self._batch, self._count, self._load_s = batch, count, load_s

    def __len__(self):
        return self._count

    def __getitem__(self, index):
        _pause(self._load_s)
        return self._batch


def loader(batch, count, load_s=0.0):
    return DataLoader(Repeated(batch, count, load_s), batch_size=None)


class Spinning(nn.Sequential):
    """A step's launches take the host `launch_s`, and its kernels take the device `device_s`."""

    def __init__(self, device, device_s, launch_s=0.0):
        super().__init__(*(nn.Linear(WIDTH, WIDTH) for _ in range(4)))
        self.spin, self.device_s, self.launch_s = device.spin, device_s, launch_s
        self.to(device.name)

    def forward(self, inputs):
        for layer in self:
            self._launch(FORWARD_SHARE / len(self))
            inputs = layer(inputs)
            inputs.register_hook(lambda _: self._launch((1 - FORWARD_SHARE) / len(self)))
        return inputs

    def _launch(self, part):
        _pause(part * self.launch_s)
        self.spin(part * self.device_s)


@dataclass(frozen=True)
class Job:
    """Healthy, by default. Its times are multiples of the device's `step_s`."""

    steps: int = 40
    load: float = 0.0  # the loader's time for a batch
    copy_bytes: int = 0  # of a large batch that is not pinned
    launches: float = 0.0  # the host's time in the passes
    logging: float = 0.0  # the host's time after the optimizer, and after any read of the loss
    read_every: int | None = 1
    halfway: tuple[float, float] | None = None  # the device's and the launches' time from then on

    def run(self, device, wrap=lambda model: model, each_step=lambda loss: None):
        unit_s = device.step_s
        model = Spinning(device, unit_s, self.launches * unit_s)
        call = wrap(model)
        batch = torch.ones(max(self.copy_bytes // (4 * WIDTH), 8), WIDTH)
        batch = batch if self.copy_bytes else batch.pin_memory()

        def loss_of(batch):
            return call(batch.to(device.name, non_blocking=not self.copy_bytes)[:8]).mean()

        def after_step(step, loss):
            each_step(loss)
            if self.read_every and (step + 1) % self.read_every == 0:
                loss.item()
            _pause(self.logging * unit_s)
            if self.halfway and step + 1 == self.steps // 2:
                model.device_s, model.launch_s = (each * unit_s for each in self.halfway)

        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        batches = loader(batch, self.steps, self.load * unit_s)
        return train(device, loss_of, optimizer, batches, after_step)


class Products:
    """A stack of large square layers, whose FLOPs are plain arithmetic."""

    LAYERS = 4

    def __init__(self, device, dtype):
        self._device = device
        self.size = size = 8192 if device.is_real else 32
        options = {"device": device.name, "dtype": dtype}
        layers = (nn.Linear(size, size, bias=False, **options) for _ in range(self.LAYERS))
        self.model = nn.Sequential(*layers)
        self.inputs = torch.randn(size, size, **options)
        # Each layer has one product forward and two backward, but the inputs need no gradient.
        self.flops = (3 * self.LAYERS - 1) * 2 * size**3

    def run(self):
        def loss_of(batch):
            return self.model(batch).float().square().mean()

        optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)
        with self._device.with_operators_of(5e-4):
            return train(self._device, loss_of, optimizer, loader(self.inputs, 40))


def _pause(seconds):
    if seconds:
        time.sleep(seconds)
