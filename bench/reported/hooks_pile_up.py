"""https://github.com/greentfrapp/lucent/issues/45

Each step adds forward hooks to read the layers' outputs, and none is removed. So every step runs
one more round of them than the last. The cure removes them after the pass.
"""

import torch
from common import FIX, mlp, time_from_here
from torch import nn

model = mlp(256, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
spreads = {}


def note_activations(layer: nn.Module, _inputs: object, output: torch.Tensor) -> None:
    spreads[layer] = output.detach().std(dim=0).mean()


time_from_here()
for _ in range(250):
    handles = [layer.register_forward_hook(note_activations) for layer in model[1::2]]
    loss = model(torch.randn(32, 256)).square().mean()
    if FIX:
        for handle in handles:
            handle.remove()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
