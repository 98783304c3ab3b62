"""Turns whatever names a device or a stream into the core's stream."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

from stepwatch import _core
from stepwatch._backend import EventBackend
from stepwatch._peaks import started_kind

_HOST = _core.host_stream()
_MAX_REMEMBERED = 256

# The core keeps intervals in order for each stream object, so each back end gets just one.
_python_streams: dict[Hashable, _core.Stream] = {}
_python_streams_lock = threading.RLock()


def resolve(device: Any) -> _core.Stream:
    """Return the stream that work for `device` goes to now."""
    if isinstance(device, _core.Stream):
        return device
    if isinstance(device, EventBackend):
        return _python_stream(id(device), lambda: device)
    if isinstance(device, int) and not isinstance(device, bool):
        return _raw_cuda_stream(device)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(device, torch.Stream | torch.cpu.Stream):
        return _torch_stream(torch, device)
    if hasattr(device, "__cuda_stream__"):
        protocol = device.__cuda_stream__
        return _raw_cuda_stream((protocol() if callable(protocol) else protocol)[1])
    opencl = sys.modules.get("pyopencl")
    if opencl is not None and isinstance(device, opencl.CommandQueue):
        return _core.opencl_queue(device.int_ptr)
    return _current_stream(*device_of(device))


def is_device(device: Any) -> bool:
    """Tell a device, whose current stream can change, from a stream."""
    torch = sys.modules.get("torch")
    is_torch_device = torch is not None and isinstance(device, torch.device)
    return device is None or isinstance(device, str) or is_torch_device


def device_of(device: Any) -> tuple[str, int | None]:
    """Return the kind and index of a device: None, "cuda:1" or a torch.device."""
    if not is_device(device):
        raise TypeError(
            f'{type(device).__name__} is no device or stream. Give "cpu", "cuda:0", a torch device '
            "or stream, a raw CUDA stream, a pyopencl queue or a stepwatch.EventBackend"
        )
    if device is None:
        return started_kind() or "cpu", None
    kind, colon, index = str(device).partition(":")
    if not kind or (colon and not index.isdecimal()) or len(index) > 4:
        raise ValueError(f'{device!r} is no device: expected a name such as "cpu" or "cuda:0"')
    return kind, int(index) if colon else None


def _current_stream(kind: str, index: int | None) -> _core.Stream:
    if kind == "cpu":
        return _HOST
    torch = sys.modules.get("torch")
    if kind == "cuda" and (torch is None or not torch.cuda.is_available()):
        return _core.cuda_stream(0, index)
    if torch is None:
        raise _core.Error(f'the device "{kind}" is timed through torch, which is not imported')
    from stepwatch._torch._events import current_stream

    return _torch_stream(torch, current_stream(torch, kind, index))


def _torch_stream(torch: Any, stream: Any) -> _core.Stream:
    if isinstance(stream, torch.cpu.Stream) or stream.device.type == "cpu":
        return _HOST
    device = stream.device
    # ROCm calls itself "cuda" too.
    if device.type == "cuda" and not torch.version.hip:
        if not hasattr(stream, "cuda_stream"):
            stream = torch.cuda.Stream(
                stream_id=stream.stream_id,
                device_index=stream.device_index,
                device_type=stream.device_type,
            )
        return _core.cuda_stream(stream.cuda_stream, device.index)
    from stepwatch._torch._events import TorchEvents

    key = (device.type, device.index, stream.stream_id)
    return _python_stream(key, lambda: TorchEvents(torch, stream))


def _raw_cuda_stream(handle: int) -> _core.Stream:
    per_thread_stream, lowest_address = 2, 4096
    # The driver would read through such a handle; it is far more likely a device's index.
    if handle < 0 or per_thread_stream < handle < lowest_address or handle >= 2**64:
        raise ValueError(f'{handle} is no raw CUDA stream. For a device, write "cuda:{handle}"')
    return _core.cuda_stream(handle)


def _python_stream(key: Hashable, backend: Callable[[], EventBackend]) -> _core.Stream:
    with _python_streams_lock:
        # The stream holds its back end, so an `id` is not reused while it is a key.
        stream = _python_streams.pop(key, None) or _core.python_stream(backend())
        _python_streams[key] = stream
        if len(_python_streams) > _MAX_REMEMBERED:
            del _python_streams[next(iter(_python_streams))]
        return stream


def _renew_lock() -> None:
    global _python_streams_lock
    _python_streams_lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
# The last flush may not call a driver, so what is ready is taken in while Python still runs.
atexit.register(_core.poll_devices)
