"""Lightning Fabric, with accumulation and a checkpoint."""

import lightning
import torch
import toy
from torch import nn

STEPS, PARTS, ROWS = 24, 2, 64
torch.manual_seed(0)
fabric = lightning.Fabric(accelerator="cpu")
model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 10))
model, optimizer = fabric.setup(model, torch.optim.AdamW(model.parameters()))
loader = torch.utils.data.DataLoader(torch.rand(STEPS * PARTS * ROWS, 256), ROWS)
for number, batch in enumerate(fabric.setup_dataloaders(loader), 1):
    fabric.backward(model(batch).square().mean())
    if number % PARTS == 0:
        optimizer.step()
        optimizer.zero_grad()
    if number == STEPS:
        fabric.save("model.ckpt", {"model": model, "optimizer": optimizer})
toy.tell(model, steps=STEPS, samples=STEPS * PARTS * ROWS)
