"""The optimizers of the process, and which of them a step waits for."""

from __future__ import annotations

import gc
import weakref
from typing import Any

from torch.optim import Optimizer


class Optimizers:
    def __init__(self) -> None:
        self.alive: dict[int, weakref.ref[Any]] = {}
        # One that has yet to step may be the last of the first round.
        self._expected: set[int] = set()
        self._stepped: set[int] = set()

    def find_existing(self) -> None:
        kinds = [Optimizer]
        for kind in kinds:
            kinds += kind.__subclasses__()
        for each in gc.get_referrers(*kinds):  # an instance refers to its class
            if issubclass(type(each), Optimizer):
                self.add(each)

    def add(self, optimizer: Any) -> None:
        key = id(optimizer)

        def forget(_gone: object) -> None:
            self.alive.pop(key, None)
            self._expected.discard(key)
            self._stepped.discard(key)

        self.alive[key] = weakref.ref(optimizer, forget)
        self._expected.add(key)

    def completes(self, stepped: set[int], last: Any) -> bool:
        if id(last) not in self._stepped:
            self.add(last)
            self._stepped.add(id(last))
        return stepped >= self._expected

    def forget_idle(self) -> None:
        """A round has ended without them."""
        self._expected &= self._stepped

    def hold_weights_of(self, module: Any) -> bool:
        if not self.alive:
            return False
        own = {id(weight) for weight in module.parameters()}
        optimizers = [reference() for reference in list(self.alive.values())]
        groups = (group for each in optimizers for group in getattr(each, "param_groups", ()))
        return any(id(weight) in own for group in groups for weight in group["params"])
