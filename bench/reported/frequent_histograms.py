"""https://github.com/wandb/wandb/issues/2268

The logger makes a histogram of every weight and gradient each 10 steps, so those steps are far
slower than the others. The cure is its default of 1,000. TensorBoard stands in for wandb.
"""

import tempfile

import torch
from common import FIX, mlp, time_from_here
from torch.utils.tensorboard import SummaryWriter

LOG_EVERY = 1000 if FIX else 10
model = mlp(256, 10, width=1536)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def log_histograms(writer: SummaryWriter, step: int) -> None:
    for name, weight in model.named_parameters():
        writer.add_histogram(name, weight, step)
        writer.add_histogram(f"{name}.grad", weight.grad, step)


with tempfile.TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
    time_from_here()
    for step in range(1, 301):
        optimizer.zero_grad()
        model(torch.randn(8, 256)).square().mean().backward()
        optimizer.step()
        if step % LOG_EVERY == 0:
            log_histograms(writer, step)
