"""Trains a text classifier whose dataset has a common mistake, for stepwatch to find.

stepwatch run -- python examples/unmodified/slow_dataset.py
"""

import random

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

WORDS = [f"word{number}" for number in range(5000)]


def encode(words: list[str]) -> torch.Tensor:
    return torch.tensor([WORDS.index(word) for word in words])  # a dict would find each at once


class Reviews(Dataset):
    def __len__(self) -> int:
        return 3200

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return encode(random.Random(index).choices(WORDS, k=64)), index % 2


if __name__ == "__main__":
    torch.set_num_threads(1)  # leaves a core for the loader
    model = nn.Sequential(
        nn.EmbeddingBag(len(WORDS), 256), nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 2)
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for words, labels in DataLoader(Reviews(), batch_size=32, num_workers=1):
        loss = nn.functional.cross_entropy(model(words), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
