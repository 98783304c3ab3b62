"""What the programs share. None of them calls stepwatch."""

import atexit
import os
import time

import torch
from torch import nn

FIX = os.environ.get("FIX") == "1"
torch.manual_seed(0)


def mlp(inputs: int, outputs: int, width: int = 512) -> nn.Sequential:
    hidden = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


def time_from_here() -> None:
    """Prints the seconds from now to the program's end."""
    start = time.perf_counter()
    atexit.register(lambda: print(f"loop {time.perf_counter() - start:.2f}"))
