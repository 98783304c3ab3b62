"""https://github.com/sktime/pytorch-forecasting/pull/2371

A metric keeps every loss by joining each batch to one tensor, which copies all the earlier ones
again. The cure keeps a list, and joins it once at the end.
"""

import torch
from common import FIX, mlp, time_from_here

HORIZON = 512


class LossHistory:
    def __init__(self) -> None:
        self.parts = [torch.empty(0, HORIZON)]

    def add_losses(self, losses: torch.Tensor) -> None:
        self.parts.append(losses)
        if not FIX:
            self.parts = [torch.cat(self.parts)]


model = mlp(64, HORIZON, width=256)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
history = LossHistory()
time_from_here()
for _ in range(300):
    losses = (model(torch.randn(128, 64)) - 1).abs()
    optimizer.zero_grad()
    losses.mean().backward()
    optimizer.step()
    history.add_losses(losses.detach())
print(torch.cat(history.parts).mean().item())
