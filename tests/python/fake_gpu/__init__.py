"""A test double: the torch device "fake_gpu", which runs behind its host as a GPU does.

It is no evidence about hardware. Results are computed on the CPU at once, so they are right, and
each operator's cost goes to a queue that drains in real time. There are two devices, with streams
and events. `.item()` and a copy to or from the host wait for the stream, unless the copy is
`non_blocking`, and a launch waits while the queue is full.

Importing this changes torch's accelerator for good, so only a test's own process may. Run it with
`env=doubles.with_fake_gpu()`:

    import fake_gpu

    fake_gpu.settings.operator_s = 0.001
    start = fake_gpu.mark()
    torch.ones(8, device="fake_gpu").sum()  # two operators
    fake_gpu.spin(0.05)
    truth = fake_gpu.since(start)  # busy_s is 0.052, and elapsed_s at least that

This module is also `torch.fake_gpu`. Hugging Face's Trainer chooses the device by itself. It needs
a recent torch, so the tests that `make test-oldest` runs cannot use it.
"""

import contextlib
import ctypes
import os
import sys
from typing import NamedTuple

import torch

from fake_gpu import _autocast
from fake_gpu._build import library

NAME = "fake_gpu"


class _Shared(ctypes.Structure):
    __slots__ = ()
    _fields_ = (
        ("operator_s", ctypes.c_double),  # what each operator costs; at first 20 µs
        ("copy_bytes_per_s", ctypes.c_double),  # to or from the host or the other device; 10 GB/s
        ("queue_depth", ctypes.c_int64),  # unfinished launches that a stream holds; 1,024
        ("_launches", ctypes.c_int64),
        ("_waits", ctypes.c_int64),
    )


_library = ctypes.CDLL(library())
_library.shared_state.restype = ctypes.POINTER(_Shared)
_library.spin.argtypes = (ctypes.c_int, ctypes.c_double)
_library.spin.restype = None
for _function in (_library.stream_reached_s, _library.stream_busy_s, _library.all_busy_s):
    _function.restype = ctypes.c_double

settings = _library.shared_state().contents


def spin(seconds, device=None):
    """Launch one operator that keeps the device's current stream busy for so long."""
    _library.spin(current_stream(device).device_index, seconds)


def busy_s():
    """The cost of all that has been launched, on every stream."""
    return _library.all_busy_s()


def launches():
    return settings._launches


def waits():
    """How many synchronising calls the host has made. A wait for room in the queue is none."""
    return settings._waits


class Mark(NamedTuple):
    reached_s: float  # on the clock of time.monotonic(), and in the future if the stream is behind
    busy_s: float


class Span(NamedTuple):
    elapsed_s: float
    busy_s: float

    @property
    def idle_s(self):
        return self.elapsed_s - self.busy_s


def mark(stream=None):
    """The point after all that a stream has been given, by default the current one. No wait."""
    stream = current_stream() if stream is None else stream
    place = stream.device_index, stream.stream_id
    return Mark(_library.stream_reached_s(*place), _library.stream_busy_s(*place))


def between(start, end):
    return Span(end.reached_s - start.reached_s, end.busy_s - start.busy_s)


def since(start, stream=None):
    return between(start, mark(stream))


# What torch asks of a device's module.

Stream, Event = torch.Stream, torch.Event
current_stream = torch.accelerator.current_stream
set_stream = torch.accelerator.set_stream
synchronize = torch.accelerator.synchronize
current_device = torch._C._accelerator_getDeviceIndex


def is_available():
    return True


def is_initialized():
    return True


def device_count():
    return 2


def set_device(device):
    torch._C._accelerator_setDeviceIndex(current_stream(device).device_index)


@contextlib.contextmanager
def device(which):
    before = current_device()
    set_device(which)
    try:
        yield
    finally:
        set_device(before)


def stream(which):
    return contextlib.nullcontext() if which is None else which


def get_amp_supported_dtype():
    return [torch.bfloat16, torch.float16]


def _lazy_init():
    """Without this, torch 2.11 never counts the device as started, and skips `synchronize`."""


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    """Random numbers come from the CPU's generator, which torch seeds itself."""


def get_rng_state(device=None):
    return torch.get_rng_state()


def set_rng_state(state, device=None):
    torch.set_rng_state(state)


torch.utils.rename_privateuse1_backend(NAME)
torch._register_device_module(NAME, sys.modules[__name__])
_autocast.register(NAME)
os.environ.setdefault("ACCELERATE_TORCH_DEVICE", f"{NAME}:0")
