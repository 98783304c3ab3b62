"""Reports DataLoaders' batches."""

from __future__ import annotations

import weakref
from typing import Any

from torch import is_grad_enabled
from torch.utils.data import dataloader

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session


def adapt(session: Session, adapter: Adapter) -> None:
    alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def begin_epoch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.idle_loop()
        if loop is None:
            return None
        key = key_of(args[0])
        if alive.get(key) is not args[0]:
            alive[key] = args[0]
            session.program.loaders.add(key)
        return loop.begin_epoch(key, is_grad_enabled(), bool(args[0].num_workers))

    def begin_fetch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.idle_loop()
        if loop is None:
            return None
        iterator = args[0]
        stops_workers = bool(iterator._num_workers) and not iterator._persistent_workers
        size = getattr(iterator._index_sampler, "batch_size", None)
        end = loop.begin_fetch(key_of(iterator), is_grad_enabled(), stops_workers, size)
        if not loop.infers:
            return end

        def end_and_tell(batch: Any) -> None:
            end(batch)
            loop.inference.fetched(None if batch is FAILED else weakref.ref(iterator))

        return end_and_tell

    def begin_shutdown(args: tuple[Any, ...], _kwargs: object) -> End | None:
        loop = session.thread.loop
        if getattr(args[0], "_shutdown", True) or not session.active or loop.busy:
            return None
        return loop.begin_stopping_workers()

    adapter.wrap(dataloader.DataLoader, "__iter__", begin_epoch)
    # The public way, an iterator round the loader's, would change its type.
    adapter.wrap(dataloader._BaseDataLoaderIter, "__next__", begin_fetch)
    adapter.wrap(dataloader._MultiProcessingDataLoaderIter, "_shutdown_workers", begin_shutdown)


def key_of(loader_or_iterator: Any) -> int:
    """An iterator does not know its loader, and two loaders can share a dataset."""
    return id(loader_or_iterator._index_sampler)
