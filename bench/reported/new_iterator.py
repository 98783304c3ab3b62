"""https://github.com/nashory/pggan-pytorch/issues/35

Each step takes the first batch of a new iterator, so the loader shuffles the whole dataset's
indices every time. The cure keeps one iterator.
"""

import torch
from common import FIX, mlp, time_from_here

loader = torch.utils.data.DataLoader(torch.randn(600_000, 16), 64, shuffle=True)
batches = iter(loader)
model = mlp(16, 10)
optimizer = torch.optim.Adam(model.parameters())


def draw_batch() -> torch.Tensor:
    return next(batches if FIX else iter(loader))


time_from_here()
for _ in range(150):
    batch = draw_batch()
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
