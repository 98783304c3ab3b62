"""Reports copies from the host to a device, which are input, and the calls that wait for one."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, TensorBase
from torch.compiler import is_compiling

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.loop import Loop
from stepwatch._auto.protocols import FAILED, End, Streams, no_stream
from stepwatch._auto.session import Session
from stepwatch._auto.torch.facts import copies, note
from stepwatch._auto.torch.streams import streams_of, streams_towards
from stepwatch._auto.torch.work.host_values import remember_source
from stepwatch._torch._events import awaited_events

_HOST = (torch.device("cpu"), torch.device("cpu", 0))
_PLACES = (str, int, torch.device, Tensor)
_READS = ("item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__index__")
# These are in `torch._C`. What programs call leads here, and torch.compile knows it by identity.
_DEVICE_WAITS = (
    "_accelerator_synchronizeDevice",
    "_cuda_synchronize",
    "_xpu_synchronize",
    "_mps_deviceSynchronize",
)
_STREAMS_AND_EVENTS = (
    *("Stream", "_CudaStreamBase", "_XpuStreamBase"),
    *("Event", "_CudaEventBase", "_XpuEventBase"),
)

_ignored_targets: set[Any] = set()  # of `Tensor.to`


def adapt(session: Session, adapter: Adapter) -> None:
    thread = session.thread

    def begin_to(args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        tensor, target = args[0], args[1] if len(args) > 1 else kwargs.get("device")
        loop = thread.loop
        may_be_input = type(tensor) is Tensor and not loop.busy
        if type(target) is torch.dtype or not (may_be_input or loop.stream is not no_stream):
            return None
        if _is_host(target):
            waits = loop.stream is not no_stream and not _is_host(tensor) and _blocks(args, kwargs)
            return _begin_sync(session) if waits else None
        is_input = may_be_input and isinstance(target, _PLACES) and _is_host(tensor)
        return _begin_transfer(session, tensor, target) if is_input else None

    def begin_cuda(args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        target = args[1] if len(args) > 1 else kwargs.get("device")
        return begin_to((args[0], "cuda" if target is None else target), {})

    # Until a pass runs on an accelerator, a copy to the host waits for nothing.
    dtypes = (each for each in vars(torch).values() if type(each) is torch.dtype)
    _ignored_targets.update(dtypes, (*_HOST, "cpu"))
    adapter.watch(TensorBase.to, begin_to, ignored=_ignored_targets)
    adapter.watch(TensorBase.cuda, begin_cuda)


def follow_device(session: Session, loop: Loop, streams: Streams) -> None:
    """Before a pass. The calls that may wait are watched only once one runs on an accelerator."""
    loop.follow(streams)
    if streams is not no_stream:
        session.adapt("synchronizing calls", _adapt_waits)


def _adapt_waits(session: Session, adapter: Adapter) -> None:
    def begin_read(args: tuple[Any, ...], _kwargs: object) -> End | None:
        if is_compiling():
            return None
        with DisableTorchFunction():
            if args[0].is_cpu or args[0].is_meta:
                return None
        return _begin_sync(session)

    def begin_wait(args: tuple[Any, ...], _kwargs: object) -> End | None:
        return None if args and id(args[0]) in awaited_events else _begin_sync(session)

    _ignored_targets.difference_update((*_HOST, "cpu"))
    _core.describe_host_tensors(Tensor, torch._C._is_torch_function_mode_enabled)
    for name in _READS:
        adapter.watch(getattr(TensorBase, name), begin_read, skips_host_tensors=True)
    adapter.watch(TensorBase.copy_, functools.partial(_begin_copy, session))
    for name in _DEVICE_WAITS:
        if hasattr(torch._C, name):
            adapter.wrap(torch._C, name, begin_wait)
    for name in _STREAMS_AND_EVENTS:
        if method := vars(getattr(torch._C, name, object)).get("synchronize"):
            adapter.watch(method, begin_wait)


def _begin_copy(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
    if len(args) < 2 or type(args[1]) is not Tensor or is_compiling():
        return None
    target, source = args[:2]
    with DisableTorchFunction():
        if target.is_cpu == source.is_cpu:
            return None
        to_host = target.is_cpu
    if to_host:
        return _begin_sync(session) if _blocks(args, kwargs) else None
    return _begin_transfer(session, source, target)


def _begin_sync(session: Session) -> End | None:
    loop: Loop = session.thread.loop
    if loop.stream is no_stream or not session.active or is_compiling():
        return None
    if session.updated_in_compiled_code:
        session.idle_loop()  # which ends the step
    return loop.begin_sync()


def _begin_transfer(session: Session, tensor: Any, target: Any) -> End | None:
    loop = session.idle_loop()
    if loop is None or loop.is_updating or session.in_pass or is_compiling():
        return None
    # A thread that only loads data stays off the device's timeline.
    is_timed = loop.stream is not no_stream or session.program.last_trained is None
    end = loop.begin_nested("transfer", streams_towards(target) if is_timed else no_stream)

    def end_transfer(moved: Any) -> None:
        end(moved)
        if moved is not FAILED and isinstance(moved, Tensor):
            streams_of(moved)  # the program has started this device by now
            remember_source(moved, tensor)
            if copies.is_next_sampled():
                note(session, copies.report, session.facts, tensor, moved)

    return end_transfer


def _blocks(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    flags = (each for each in args[2:] if type(each) is bool)
    return next(flags, kwargs.get("non_blocking")) is not True


def _is_host(place: Any) -> bool:
    if type(place) is torch.device:
        return place in _HOST
    if isinstance(place, str):
        return place.partition(":")[0] == "cpu"
    with DisableTorchFunction():
        return isinstance(place, Tensor) and place.is_cpu
