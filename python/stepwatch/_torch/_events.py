"""The back end on `torch.Event`, for the accelerators that PyTorch drives: ROCm, XPU, MPS."""

from __future__ import annotations

from typing import Any

from stepwatch._backend import EventBackend
from stepwatch._core import Error

_EVICTION_BYTES = 512 << 20  # twice the largest last-level cache, which torch does not report

# The `id` of each event that stepwatch itself waits for now, which is no wait of the program's.
awaited_events: set[int] = set()


def current_stream(torch: Any, kind: str, index: int | None) -> Any:
    module: Any = getattr(torch, kind, None)
    if not hasattr(module, "is_available") or not hasattr(module, "device_count"):
        raise Error(f'there is no device "{kind}": torch has none of that kind')
    if not module.is_available():
        raise Error(f'there is no device "{kind}": torch.{kind}.is_available() is False')
    if index is not None and index >= module.device_count():
        raise Error(f"there is no {kind}:{index}: torch sees {module.device_count()} of them")
    source = module if hasattr(module, "current_stream") else torch.accelerator
    return source.current_stream(index)


class TorchEvents(EventBackend):
    def __init__(self, torch: Any, stream: Any) -> None:
        self._torch = torch
        self._stream = stream
        self._device_module = getattr(torch, stream.device.type)
        self.label = f"{stream.device} stream {stream.stream_id} (torch.Event)"

    def _is_capturing(self) -> bool:
        """Torch has no relaxed mode, so during a graph capture even a query must not be made."""
        checks = (
            getattr(self._stream, "is_capturing", None),
            getattr(self._device_module, "is_current_stream_capturing", None),
        )
        return any(check() for check in checks if check is not None)

    def record(self, spare: Any) -> Any:
        if self._is_capturing():
            return None
        event = spare or self._torch.Event(self._stream.device, enable_timing=True)
        event.record(self._stream)
        return event

    def is_done(self, event: Any) -> bool:
        return not self._is_capturing() and bool(event.query())

    def wait(self, event: Any) -> bool:
        if self._is_capturing():
            return False
        awaited_events.add(id(event))
        try:
            event.synchronize()
        finally:
            awaited_events.discard(id(event))
        return True

    def elapsed_s(self, start: Any, end: Any) -> float:
        return float(start.elapsed_time(end)) / 1000

    def evict_cache(self) -> bool:
        torch = self._torch
        with self._stream:
            # Freed at once, so that torch's allocator can lend the memory to others.
            torch.zeros(_EVICTION_BYTES, dtype=torch.uint8, device=self._stream.device)
        return True
