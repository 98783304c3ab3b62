"""What the loops of one process share."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Protocol

from stepwatch import _core
from stepwatch._auto.turns import InferredModel


class Model(Protocol):
    """What a loop asks of a model."""

    name: str
    trained_mode: bool | None  # whether its last training pass was in training mode

    def is_in_training_mode(self) -> bool: ...
    def is_optimized(self) -> bool: ...
    def note_gradients(self) -> None: ...
    def has_cleared_gradients(self) -> bool: ...
    def inferred(self) -> tuple[InferredModel, bool | None]:
        """What it runs as, and if it is only a part of that, whether it is the first."""


class Program(_core.Program):
    def __init__(self) -> None:
        super().__init__()
        self.has_generated = False
        self.inferences: weakref.WeakSet[Any] = weakref.WeakSet()  # each thread's
        # These are told of each thread's `Inference` as it starts, and that training has ended all.
        self.on_inference: Callable[[Any], object] = lambda _inference: None
        self.on_training: Callable[[], object] = lambda: None

    def end_inference(self) -> None:
        """A loop calls this when the program turns out to train."""
        for inference in list(self.inferences):
            inference.is_under_way = False
            inference.unseen_waits.cancel()
        self.on_training()
