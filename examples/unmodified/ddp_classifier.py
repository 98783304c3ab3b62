"""Trains a small image classifier under DDP, to tell the direction of noisy stripes.

stepwatch run -- torchrun --nproc-per-node 2 examples/unmodified/ddp_classifier.py
"""

import argparse
import os

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4)
epochs = parser.parse_args().epochs

on_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
distributed.init_process_group("nccl" if on_gpu else "gloo")
torch.manual_seed(0)

labels = torch.randint(8, (2048,))
angles = (labels * torch.pi / 8)[:, None, None, None]
across = torch.arange(32.0)
images = torch.sin(across * angles.cos() + across[:, None] * angles.sin())
dataset = TensorDataset(images + 2 * torch.randn(2048, 3, 32, 32), labels)
sampler = DistributedSampler(dataset)
loader = DataLoader(dataset, batch_size=32, sampler=sampler)

layers = []
for before, after in [(3, 32), (32, 64), (64, 128)]:
    layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
    layers.append(nn.MaxPool2d(2))
model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, 8)).to(device)
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.003, momentum=0.9)
criterion = nn.CrossEntropyLoss()

for epoch in range(epochs):
    sampler.set_epoch(epoch)
    for images, labels in loader:
        optimizer.zero_grad()
        loss = criterion(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
    if distributed.get_rank() == 0:
        print(f"epoch {epoch}: loss {loss.item():.4f}")
distributed.destroy_process_group()
