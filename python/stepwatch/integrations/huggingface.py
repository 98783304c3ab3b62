"""Sends step time, its split, tokens a second and MFU to a transformers Trainer's loggers.

Trainer(..., callbacks=[StepwatchCallback()])
"""

from __future__ import annotations

import functools
from typing import Any

from transformers import Trainer, TrainerCallback

from stepwatch.integrations._figures import FigureFeed

__all__ = ["StepwatchCallback"]


class StepwatchCallback(TrainerCallback):  # type: ignore[misc]
    """Turns `stepwatch.auto()` on, which sees the batch fetch that comes before `on_step_begin`.

    Each training log gains the figures of the steps since the last, under `prefix`.
    """

    def __init__(self, prefix: str = "stepwatch/") -> None:
        self._feed = FigureFeed(prefix)
        self._feed.start()
        _add_figures_to_logs()

    def on_train_begin(self, *_args: Any, **_kwargs: Any) -> None:
        self._feed.start()

    def on_step_end(self, *_args: Any, **_kwargs: Any) -> None:
        self._feed.end_step()


@functools.cache
def _add_figures_to_logs() -> None:
    """`on_log` is too late: a Trainer calls its loggers before the callbacks that it was given."""
    original = Trainer.log

    @functools.wraps(original)
    def log(self: Any, logs: dict[str, float], *args: Any, **kwargs: Any) -> Any:
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, StepwatchCallback) and ("loss" in logs or "train_loss" in logs):
                logs.update(callback._feed.take())
        return original(self, logs, *args, **kwargs)

    Trainer.log = log
