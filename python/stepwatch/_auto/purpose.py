"""What a pass that trains nothing is for. Only the passes round it can tell."""

from __future__ import annotations

import enum
import sys
from collections.abc import Sequence

from stepwatch._auto.program import Model, Program

_ENVIRONMENT_PACKAGES = ("gymnasium", "gym", "dm_env", "pettingzoo", "torchrl")


class Purpose(enum.Enum):
    FORWARD = "forward"  # a teacher's pass, or a generator's that makes fakes
    EVALUATION = "eval"
    ROLLOUT = "rollout"
    GENERATION = "generate"  # of sequences that are then trained on
    UNKNOWN = ""  # until the first training pass


class Purposes:
    """For the passes between two steps that no loader feeds. A shape is the first input's."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.wants_training_shape = True
        self.trains_on_generations = False
        self._has_rolled_out = False
        self._trained_rows = 0
        self._early_rows = 0
        self._generated_length = 0
        self._last_step = -2  # that such passes came before

    def of_first_pass(self, model: Model, shape: Sequence[int], step: int) -> Purpose:
        self.wants_training_shape = True
        if self._is_rollout(shape):
            self._has_rolled_out = True
            return Purpose.ROLLOUT
        if model.trained_mode is None and not model.is_optimized():
            return Purpose.FORWARD
        if not self._trained_rows:
            self._early_rows = _rows(shape)
            could_act = model.is_in_training_mode() or self._early_rows == 1
            return Purpose.UNKNOWN if could_act else Purpose.EVALUATION
        is_in_each_step, self._last_step = step - self._last_step <= 1, step
        if is_in_each_step and model.is_in_training_mode():
            return Purpose.FORWARD
        return Purpose.EVALUATION

    def ends_rollout(self, shape: Sequence[int]) -> bool:
        """As a target network's pass on the training batch does."""
        return 1 < self._trained_rows == _rows(shape) != self._early_rows

    def generated(self, length: int) -> None:
        self.wants_training_shape = True
        self._generated_length = length

    def learn(self, training_shape: Sequence[int]) -> Purpose:
        """Return the purpose of what was unknown until this training pass."""
        self.wants_training_shape = False
        self._trained_rows = _rows(training_shape)
        length, self._generated_length = self._generated_length, 0
        if length and len(training_shape) > 1 and length - training_shape[1] in (0, 1):
            self.trains_on_generations = True
            return Purpose.GENERATION
        if 0 < self._early_rows < self._trained_rows and not self._program.loaders.feed_training:
            return Purpose.ROLLOUT
        return Purpose.EVALUATION

    def _is_rollout(self, shape: Sequence[int]) -> bool:
        """A policy acts on fewer rows than it is trained on, and before any loader feeds it."""
        if self._program.loaders.feed_training and not self._has_rolled_out:
            return False
        if 0 < _rows(shape) < self._trained_rows:
            return True
        if not any(package in sys.modules for package in _ENVIRONMENT_PACKAGES):
            return False
        self._early_rows = self._early_rows or _rows(shape)
        return not self.ends_rollout(shape)


def _rows(shape: Sequence[int]) -> int:
    """A lone vector is one observation."""
    return shape[0] if len(shape) > 1 else len(shape)
