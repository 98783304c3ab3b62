"""A timm model with workers, an average of its weights, and an evaluation after each epoch."""

import timm
import timm.optim
import torch
import toy
from torch.utils.data import DataLoader, TensorDataset

EPOCHS, BATCHES, ROWS = 3, 8, 8
torch.manual_seed(0)
model = timm.create_model("convnext_atto", num_classes=10)
average = timm.utils.ModelEmaV3(model)
optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=1e-3)
data = TensorDataset(torch.rand(BATCHES * ROWS, 3, 64, 64), torch.randint(10, (BATCHES * ROWS,)))
for _ in range(EPOCHS):
    for images, labels in DataLoader(data, ROWS, shuffle=True, num_workers=1):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        average.update(model)
    with torch.no_grad():
        for images, _labels in DataLoader(data, 32):
            average(images)
toy.tell(model, steps=EPOCHS * BATCHES, samples=EPOCHS * len(data))
