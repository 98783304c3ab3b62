"""Which DataLoaders the program has been seen to train on, and which to evaluate on."""

from __future__ import annotations

import weakref
from typing import Any

_MOST_REMEMBERED = 1024


def key_of(loader_or_iterator: Any) -> int:
    """An iterator does not know its loader, and two loaders can share a dataset."""
    return id(loader_or_iterator._index_sampler)


class Loaders:
    def __init__(self) -> None:
        self.trained_on: set[int] = set()
        self.evaluated_on: set[int] = set()
        self._alive: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def meet(self, loader: Any) -> int:
        """Return its key, which may have been that of a loader that is gone."""
        key = key_of(loader)
        if self._alive.get(key) is not loader:
            self._alive[key] = loader
            for keys in (self.trained_on, self.evaluated_on):
                keys.discard(key)
                if len(keys) >= _MOST_REMEMBERED:
                    keys.clear()
        return key
