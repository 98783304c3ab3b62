"""Sends step time, its split, tokens a second and MFU to a transformers Trainer's loggers.

Trainer(..., callbacks=[StepwatchCallback()])
"""

from __future__ import annotations

from typing import Any

from transformers import Trainer, TrainerCallback

from stepwatch._auto import running_session
from stepwatch._auto.adapter import Adapter
from stepwatch.integrations._figures import FigureFeed

__all__ = ["StepwatchCallback"]


class StepwatchCallback(TrainerCallback):  # type: ignore[misc]
    """Turns `stepwatch.auto()` on, which sees the batch fetch that comes before `on_step_begin`.

    Each training log gains the figures of the steps since the last, under `prefix`.
    """

    def __init__(self, prefix: str = "stepwatch/") -> None:
        self._feed = FigureFeed(prefix)
        self.on_train_begin()

    def on_train_begin(self, *_args: Any, **_kwargs: Any) -> None:
        self._feed.start()
        if session := running_session():
            session.adapt("a Trainer's logs", _add_figures_to_logs)

    def on_step_end(self, *_args: Any, **_kwargs: Any) -> None:
        self._feed.end_step()


def _add_figures_to_logs(_session: object, adapter: Adapter) -> None:
    """`on_log` is too late: a Trainer calls its loggers before the callbacks that it was given."""

    def add(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        logs = args[1] if len(args) > 1 else kwargs["logs"]
        for callback in args[0].callback_handler.callbacks:
            if isinstance(callback, StepwatchCallback) and ("loss" in logs or "train_loss" in logs):
                logs.update(callback._feed.take())

    adapter.wrap(Trainer, "log", add)
