"""The way into the profiler of torch modules, which does not import torch before it is used."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from stepwatch._torch._modules import ModuleProfiler


def profile_module(
    module: Any, *, sample_every: int = 20, device: Any = None, **options: Any
) -> ModuleProfiler:
    """Profile a `torch.nn.Module`'s forward passes by submodule and layer, until `remove()`.

    Each submodule is timed on the device of its parameters, or on `device`. Other options are those
    of `Profiler`.
    """
    from stepwatch._torch._modules import ModuleProfiler

    return ModuleProfiler(module, sample_every=sample_every, device=device, **options)
