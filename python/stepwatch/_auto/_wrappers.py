"""The modules that torch puts round a model."""

from typing import Any

import torch

DDP = torch.nn.parallel.DistributedDataParallel


def unwrapped(module: Any) -> Any:
    while isinstance(module, DDP | torch.nn.DataParallel) or hasattr(module, "_orig_mod"):
        module = next(module.children())
    return module
