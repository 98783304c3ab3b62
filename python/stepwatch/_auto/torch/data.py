"""Reports DataLoaders' batches, and copies between devices."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import DisableTorchFunction
from torch.utils.data import dataloader

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.torch.work.host_values import remember_source
from stepwatch._streams import resolve

_PLACES = (str, torch.device)
_CPU = ("cpu", torch.device("cpu"))


def adapt_loaders(session: Session, adapter: Adapter) -> None:
    alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def begin_epoch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.idle_loop()
        if loop is None:
            return None
        key = _key_of(args[0])
        if alive.get(key) is not args[0]:
            alive[key] = args[0]
            session.program.loaders.add(key)
        return loop.begin_epoch(key, is_grad_enabled(), args[0].num_workers > 0)

    def begin_fetch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.idle_loop()
        if loop is None:
            return None
        iterator = args[0]
        stops_workers = iterator._num_workers > 0 and not iterator._persistent_workers
        size = getattr(iterator._index_sampler, "batch_size", None)
        return loop.begin_fetch(_key_of(iterator), is_grad_enabled(), stops_workers, size)

    def begin_shutdown(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.thread.loop
        if getattr(args[0], "_shutdown", True) or not session.active or loop.busy:
            return None
        return loop.begin_stopping_workers()

    adapter.wrap(dataloader.DataLoader, "__iter__", begin_epoch)
    # The public way, an iterator round the loader's, would change its type.
    adapter.wrap(dataloader._BaseDataLoaderIter, "__next__", begin_fetch)
    adapter.wrap(dataloader._MultiProcessingDataLoaderIter, "_shutdown_workers", begin_shutdown)


def _key_of(loader_or_iterator: Any) -> int:
    """An iterator does not know its loader, and two loaders can share a dataset."""
    return id(loader_or_iterator._index_sampler)


def adapt_transfers(session: Session, adapter: Adapter) -> None:
    thread = session.thread

    def begin_move(tensor: Any, target: Any) -> End | None:
        with DisableTorchFunction():
            if not _leaves_its_device(tensor, target):
                return None
        loop = session.idle_loop()
        if loop is None or loop.is_updating or session.in_pass or torch.compiler.is_compiling():
            return None
        if session.program.last_trained is None and _is_running_gpu(target):
            loop.stream = functools.partial(resolve, target)  # no model has shown its device yet
        end = loop.begin_nested("transfer")

        def end_move(moved: Any) -> None:
            end(moved)
            if moved is not FAILED:
                remember_source(moved, tensor)

        return end_move

    def begin_to(args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        tensor, target = args[0], args[1] if len(args) > 1 else kwargs.get("device")
        if type(tensor) is not Tensor or thread.loop.busy:
            return None
        if type(target) in _PLACES and target in _CPU and tensor.is_cpu:
            return None
        return begin_move(tensor, target)

    adapter.watch(torch._C.TensorBase.to, begin_to)
    adapter.watch(torch._C.TensorBase.cuda, lambda args, _: begin_to((args[0], "cuda"), {}))


def _leaves_its_device(tensor: Any, target: Any) -> bool:
    if isinstance(target, str):
        return bool(target.partition(":")[0] != tensor.device.type)
    if isinstance(target, torch.device):
        return not (tensor.is_cpu and target.type == "cpu") and (
            target.type != tensor.device.type or target.index not in (None, tensor.device.index)
        )
    if isinstance(target, torch.Tensor):
        return bool(target.device != tensor.device)
    return isinstance(target, int) and tensor.device.index != target


def _is_running_gpu(target: Any) -> bool:
    is_gpu = isinstance(target, (str, torch.device)) and str(target).startswith("cuda")
    return is_gpu and torch.cuda.is_initialized()
