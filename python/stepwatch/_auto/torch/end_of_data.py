"""Counts the training batches and notes when they run out, which leaves other ranks waiting."""

from __future__ import annotations

import os
import sys
from typing import Any

from torch import distributed
from torch.utils.data import dataloader

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.torch.data import key_of
from stepwatch._auto.user_code import Line, line_of, own_frame, source_of_arguments

_MOST_PLACES = 64  # at which loaders are made
_MOST_LOADERS = 1024


class EndOfData:
    def __init__(self, session: Session, collectives: _core.Collectives) -> None:
        self._loaders = session.program.loaders
        self._collectives = collectives
        self._by_place: dict[Line | None, Line | None] = {}
        self._sources: dict[int, Line | None] = {}  # by a loader's key

    def follow_making(self, adapter: Adapter) -> None:
        """A program may make its loaders before it joins a group."""
        adapter.wrap(dataloader.DataLoader, "__init__", self._begin_making)

    def adapt(self, _session: Session, adapter: Adapter) -> None:
        adapter.wrap(dataloader.DataLoader, "__iter__", self._begin_epoch)
        adapter.wrap(dataloader._BaseDataLoaderIter, "__next__", self._begin_fetch)

    def _begin_making(self, args: tuple[Any, ...], _kwargs: object) -> End | None:
        if not (distributed.is_initialized() or "WORLD_SIZE" in os.environ):
            return None
        frame = own_frame()
        place = line_of(frame)
        if frame and place not in self._by_place and len(self._by_place) < _MOST_PLACES:
            self._by_place[place] = source_of_arguments(frame) or place
        loader, source = args[0], self._by_place.get(place, place)

        def end(result: Any) -> None:
            if result is not FAILED:
                # It outlives the loader, which its iterator does not keep.
                self._sources.pop(key_of(loader), None)
                self._sources[key_of(loader)] = source
                if len(self._sources) > _MOST_LOADERS:
                    del self._sources[next(iter(self._sources))]

        return end

    def _begin_epoch(self, args: tuple[Any, ...], _kwargs: object) -> None:
        if self._loaders.is_trained_on(key_of(args[0])):
            self._collectives.epoch_start()

    def _begin_fetch(self, args: tuple[Any, ...], _kwargs: object) -> End | None:
        key = key_of(args[0])
        if not self._loaders.is_trained_on(key):
            return None

        def end(batch: Any) -> None:
            if batch is not FAILED:
                self._collectives.batch()
            elif isinstance(sys.exc_info()[1], StopIteration):
                self._collectives.end_of_data(self._sources.get(key))

        return end
