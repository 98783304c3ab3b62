"""Each DataLoader's workers, and what it takes to start and stop them."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import dataloader

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.user_code import Line, definition_of, own_line


@dataclass
class _Loader:
    made_at: Line | None
    starts: int = 0


@dataclass
class _Workers:
    """From their start to their stop."""

    report: Callable[[_core.WorkerStarts], None]
    is_of_new_loader: bool
    start_s: float
    first_batch_s: float = 0.0
    first_batch_at: float | None = None


class _ByIdentity:
    """A weak mapping that calls no `__hash__` or `__eq__` of the program's."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def get(self, key: object) -> Any:
        return self._entries.get(id(key), (None, None))[1]

    def set(self, key: object, value: Any) -> Any:
        forget = functools.partial(self._entries.pop, id(key))
        self._entries[id(key)] = weakref.ref(key, forget), value
        return value


def adapt(session: Session, adapter: Adapter) -> None:
    facts, loaders = session.facts, _ByIdentity()
    # By an iterator's id. Its `__del__` stops its workers, after weak references have gone.
    running: dict[int, _Workers] = {}

    def make(args: tuple[Any, ...], _kwargs: object) -> None:
        loaders.set(args[0], _Loader(own_line()))

    def begin_epoch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        if not session.active:
            return None
        loader = args[0]
        known = loaders.get(loader) or loaders.set(loader, _Loader(None))
        report = functools.partial(
            facts.loader,
            known.made_at,
            int(loader.num_workers),
            bool(loader.persistent_workers),
            session.thread.loop.is_evaluating,
            definition_of(loader.worker_init_fn),
        )
        report(None)
        if loader.num_workers == 0:
            return None
        began = facts.now()

        def end(iterator: Any) -> None:
            if iterator is not FAILED:
                running[id(iterator)] = _Workers(report, known.starts == 0, facts.now() - began)
                known.starts += 1

        return end

    def begin_fetch(args: tuple[Any, ...], _kwargs: object) -> End | None:
        workers = running.get(id(args[0]))
        if workers is None or workers.first_batch_at is not None:
            return None
        began = facts.now()

        def end(_batch: object) -> None:
            workers.first_batch_at = facts.now()
            workers.first_batch_s = workers.first_batch_at - began

        return end

    def begin_stop(args: tuple[Any, ...], _kwargs: object) -> End | None:
        workers = running.pop(id(args[0]), None)
        if workers is None or workers.first_batch_at is None or not session.active:
            return None
        began, batches = facts.now(), args[0]._num_yielded
        rest_s = began - workers.first_batch_at

        def end(_result: object) -> None:
            certain_s = workers.start_s + facts.now() - began
            is_new = int(workers.is_of_new_loader)
            workers.report(
                _core.WorkerStarts(1, is_new, batches, certain_s, workers.first_batch_s, rest_s)
            )

        return end

    with_workers = dataloader._MultiProcessingDataLoaderIter
    adapter.wrap(dataloader.DataLoader, "__init__", make)
    # Inside `__iter__`, which calls it unless its workers are still there.
    adapter.wrap(dataloader.DataLoader, "_get_iterator", begin_epoch)
    adapter.wrap(with_workers, "_next_data", begin_fetch)
    adapter.wrap(with_workers, "_shutdown_workers", begin_stop)
