"""The work that was captured into a graph, and that each of its replays does."""

from __future__ import annotations

from stepwatch._auto.torch.work.operators import OperatorWatch
from stepwatch._auto.torch.work.traits import ModelTraits
from stepwatch._core import Batch, Count


class GraphWork:
    def __init__(self) -> None:
        self.passes: list[tuple[ModelTraits, Batch]] = []  # those with gradients
        self.first_batch: Batch | None = None  # with or without
        self.count: Count | None = None  # until its capture has been watched
        self.watch = OperatorWatch()

    def begin(self) -> None:
        self.watch.start(False)

    def end(self) -> None:
        if self.watch.is_on:
            self.count = self.watch.take()
            self.watch.stop()
