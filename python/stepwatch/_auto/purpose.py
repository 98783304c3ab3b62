"""What a pass without gradients is for. Only what comes round it, step after step, can tell."""

from __future__ import annotations

import enum
import sys
from collections.abc import Sequence

from stepwatch._auto.program import Model, Program

_ENVIRONMENT_PACKAGES = ("gymnasium", "gym", "dm_env", "pettingzoo", "torchrl")
# Steps in a row that make a pass part of them. A trained model in evaluation mode needs more.
_LONG_STREAK, _STREAK = 4, 2


class Purpose(enum.Enum):
    FORWARD = "forward"  # a teacher's pass, or a generator's that makes fakes
    EVALUATION = "eval"
    ROLLOUT = "rollout"
    GENERATION = "generate"  # of sequences that are then trained on
    UNKNOWN = ""  # until the first training pass


class Purposes:
    """A shape is that of a pass's first input, and a step is known by its number."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.wants_training_shape = True
        self.trains_on_generations = False
        self._has_rolled_out = False
        self._trained_rows = 0
        self._early_rows = 0  # of the passes before the first training pass
        self._generated_length = 0
        # For a model's name and whether its step had begun: the last step, and how many in a row.
        self._streaks: dict[tuple[str, bool], tuple[int, int]] = {}
        self._early_models: set[str] = set()  # untrained, and run before the first update

    def of_pass_in_step(self, model: Model, step: int) -> Purpose:
        """After the step's batch or its first backward pass."""
        if model.is_in_training_mode() or not _is_trained(model):
            return Purpose.FORWARD
        is_regular = self._steps_in_a_row(model, step, True) >= _LONG_STREAK  # as for pseudo-labels
        return Purpose.FORWARD if is_regular else Purpose.EVALUATION

    def of_pass_between_steps(self, model: Model, step: int, *, is_first: bool) -> Purpose:
        """Before any batch or pass with gradients. `is_first` of such passes."""
        is_regular = self._steps_in_a_row(model, step, False) >= _STREAK
        if not _is_trained(model):
            if step == 0:
                self._early_models.add(model.name)
            is_part = is_regular or model.name in self._early_models
        elif step == 0:
            could_act = model.is_in_training_mode() or self._early_rows == 1
            if could_act and is_first:
                return Purpose.UNKNOWN
            is_part = could_act
        else:
            is_part = is_regular and model.is_in_training_mode()
        return Purpose.FORWARD if is_part else Purpose.EVALUATION

    def begins_rollout(self, model: Model, shape: Sequence[int]) -> bool:
        """A policy acts on fewer rows than it is trained on, and before it is first trained."""
        self.wants_training_shape = True
        rows = _rows(shape)
        if not self._trained_rows:
            self._early_rows = rows
        if not self._has_rolled_out:
            if self._program.loaders.feed_training:
                return False
            acts_alone = rows == 1 < self._trained_rows and model.is_in_training_mode()
            has_environments = any(package in sys.modules for package in _ENVIRONMENT_PACKAGES)
            self._has_rolled_out = acts_alone or has_environments
        return self._has_rolled_out and not self.ends_rollout(shape)

    def ends_rollout(self, shape: Sequence[int]) -> bool:
        """As a target network's pass on the training batch does."""
        return 1 < self._trained_rows == _rows(shape) != self._early_rows

    def generated(self, length: int) -> None:
        self.wants_training_shape = True
        self._generated_length = length

    def learn(self, training_shape: Sequence[int]) -> Purpose:
        """Return the purpose of what was unknown until this training pass."""
        self.wants_training_shape = False
        is_first, self._trained_rows = not self._trained_rows, _rows(training_shape)
        length, self._generated_length = self._generated_length, 0
        if length and len(training_shape) > 1 and length - training_shape[1] in (0, 1):
            self.trains_on_generations = True
            return Purpose.GENERATION
        if is_first and 0 < self._early_rows < self._trained_rows:
            self._has_rolled_out = True
            return Purpose.ROLLOUT
        return Purpose.EVALUATION

    def forget_early_passes(self) -> None:
        """A loader's batch has come after them, so they were not what is trained on."""
        if not self._has_rolled_out:
            self._early_rows = 0
        self._early_models.clear()

    def _steps_in_a_row(self, model: Model, step: int, is_in_step: bool) -> int:
        key = model.name, is_in_step
        last, count = self._streaks.get(key, (-2, 0))
        if step != last:
            count = count + 1 if step == last + 1 else 1
            self._streaks[key] = step, count
        return count


def _is_trained(model: Model) -> bool:
    return model.trained_mode is not None or model.is_optimized()


def _rows(shape: Sequence[int]) -> int:
    """A lone vector is one observation."""
    return shape[0] if len(shape) > 1 else len(shape)
