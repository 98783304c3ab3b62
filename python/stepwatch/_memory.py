"""Peak memory, from whoever can know it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class PeakMemory(int):
    """A number of bytes that says what it is of."""

    source: str

    def __new__(cls, size: int, source: str = "") -> PeakMemory:
        peak = super().__new__(cls, size)
        peak.source = source
        return peak

    @property
    def bytes(self) -> int:
        return int(self)

    def __str__(self) -> str:
        return f"{self / 2**20:,.1f} MiB ({self.source})"

    def __repr__(self) -> str:
        return f"PeakMemory({int(self)}, {self.source!r})"


def peak_memory(device: Any = None) -> PeakMemory | None:
    """Return the most memory in use since the last reset, or None where nothing can tell.

    It is that of torch's allocator on a device that torch drives, else that of the CUDA memory
    pool, and for a CPU the process's resident memory.
    """
    from stepwatch._streams import resolve

    stream = resolve(device)
    if allocator := _torch_allocator(device):
        module, index = allocator
        return PeakMemory(module.max_memory_allocated(index), "peak allocated by torch")
    peak = stream.peak_memory()
    return None if peak is None else PeakMemory(*peak)


def reset_peak_memory(device: Any = None) -> None:
    """Start the peak again from what is in use now. Others who read the same peak see this too."""
    from stepwatch._streams import resolve

    stream = resolve(device)
    if allocator := _torch_allocator(device):
        module, index = allocator
        module.reset_peak_memory_stats(index)
    else:
        stream.reset_peak_memory()


def _torch_allocator(device: Any) -> tuple[Any, int | None] | None:
    from stepwatch._streams import device_of, is_device

    torch = sys.modules.get("torch")
    if torch is not None and isinstance(device, torch.Stream):
        device = device.device
    if not is_device(device):
        return None
    kind, index = device_of(device)
    module: Any = getattr(torch, kind, None)
    keeps_a_peak = hasattr(module, "max_memory_allocated") and module.is_available()
    return (module, index) if keeps_a_peak else None
