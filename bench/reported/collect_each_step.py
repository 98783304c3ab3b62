"""https://github.com/huggingface/peft/pull/2894

To keep memory down, the loop forces a full garbage collection after every step, which walks all
the objects of the libraries. The cure leaves collection to Python.
"""

import gc

import torch
from common import FIX, mlp, time_from_here

model = mlp(256, 10, width=1024)
optimizer = torch.optim.AdamW(model.parameters())


def free_memory() -> None:
    if not FIX:
        gc.collect()
    torch.cuda.empty_cache()


time_from_here()
for _ in range(60):
    model(torch.randn(64, 256)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    free_memory()
