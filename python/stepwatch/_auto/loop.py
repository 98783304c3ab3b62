"""One thread's loop. Its training is followed in C++, in bindings/auto/loop/."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stepwatch import _core
from stepwatch._auto.inference import Inference
from stepwatch._auto.program import Program
from stepwatch._auto.protocols import WorkCounter


class Loop(_core.ThreadLoop):
    def __init__(
        self,
        stages: _core.Stages,
        program: Program,
        work: WorkCounter,
        shape_of: Callable[[Any, Any], Sequence[int]],
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        """`shape_of` gives that of a pass's first input, from its arguments."""
        super().__init__(stages, program, work, shape_of, on_step)
        self.inference = Inference(self, stages, program, work, on_step)
