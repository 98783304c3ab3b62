"""A Lightning callback that logs step time, its split, tokens a second and MFU; and a profiler.

Trainer(callbacks=[StepwatchCallback()], profiler=StepwatchProfiler())
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stepwatch import _auto
from stepwatch._auto.protocols import FAILED
from stepwatch.integrations._figures import FigureFeed

# The two packages have the same classes, and neither takes the other's.
if "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    import pytorch_lightning as lightning
else:
    try:
        import lightning.pytorch as lightning
    except ModuleNotFoundError:
        import pytorch_lightning as lightning

__all__ = ["StepwatchCallback", "StepwatchProfiler"]


class StepwatchCallback(lightning.Callback):  # type: ignore[misc]
    """Turns `stepwatch.auto()` on. Every `log_every_n_steps`, the Trainer's loggers get the figures
    of the steps since the last time, under `prefix`."""

    def __init__(self, prefix: str = "stepwatch/") -> None:
        self._feed = FigureFeed(prefix)
        self._feed.start()
        self._logged_at = self._global_step = 0

    def on_train_start(self, trainer: Any, _module: Any) -> None:
        self._feed.start()  # a spawned rank has only a copy of this callback
        self._logged_at = self._global_step = trainer.global_step

    def on_train_batch_end(self, trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        if trainer.global_step != self._global_step:
            self._global_step = trainer.global_step
            self._feed.end_step()
        if 0 < trainer.log_every_n_steps <= self._global_step - self._logged_at:
            self._log(trainer)

    def on_train_end(self, trainer: Any, _module: Any) -> None:
        self._log(trainer)

    def on_validation_start(self, _trainer: Any, _module: Any) -> None:
        if (session := _auto.running_session()) and (loop := session.idle_loop()):
            loop.begin_evaluation()

    def on_validation_end(self, _trainer: Any, _module: Any) -> None:
        if session := _auto.running_session():
            session.thread.loop.end_evaluation()

    on_test_start = on_validation_start
    on_test_end = on_validation_end

    def on_exception(self, trainer: Any, module: Any, _error: BaseException) -> None:
        self.on_validation_end(trainer, module)

    def _log(self, trainer: Any) -> None:
        self._logged_at = self._global_step
        if figures := self._feed.take():
            for logger in trainer.loggers:
                logger.log_metrics(figures, step=trainer.global_step - 1)


class StepwatchProfiler(lightning.profilers.Profiler):  # type: ignore[misc]
    """Turns `stepwatch.auto()` on, and adds the wait for any iterable's batches, the time of each
    callback, and your own `profiler.profile(...)` blocks. Its summary is stepwatch's table."""

    def __init__(self, dirpath: str | Path | None = None, filename: str | None = None) -> None:
        super().__init__(dirpath=dirpath, filename=filename)
        self._open: dict[str, Callable[[], object]] = {}
        _auto.auto()

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        _auto.auto()

    def start(self, action_name: str) -> None:
        session = _auto.running_session()
        if session is None or action_name in _COVERED or action_name in self._open:
            return
        kind, _, hook = action_name.partition("]")
        if hook.endswith(".train_dataloader_next"):
            self._begin_fetch(action_name)
        elif kind == "[Callback" and hook.endswith(("_batch_start", "_batch_end")):
            self._begin(action_name, session.recorder, "callbacks", _callback_name(hook))
        elif not kind.startswith("["):
            self._begin(action_name, session.recorder, action_name)

    def stop(self, action_name: str) -> None:
        if end := self._open.pop(action_name, None):
            end()

    def summary(self) -> str:
        return _auto.auto()._recorder.snapshot().format_table("stepwatch")

    def _begin(self, action_name: str, recorder: Any, *path: str) -> None:
        sections = [recorder.section(name).__enter__() for name in path]
        self._open[action_name] = lambda: [each.__exit__() for each in reversed(sections)]

    def _begin_fetch(self, action_name: str) -> None:
        session = _auto.running_session()
        if session is not None and (loop := session.idle_loop()):
            end = loop.begin_announced_fetch()
            self._open[action_name] = lambda: end(FAILED if sys.exc_info()[0] else None)


# Automatic recording has these, or they span the steps.
_COVERED = ("run_training_epoch", "run_training_batch", "optimizer_step", "save_checkpoint")


def _callback_name(hook: str) -> str:
    """A callback's key can hold its settings, as in "ModelCheckpoint{'monitor': ...}.on_x"."""
    return hook.rpartition(".")[0].partition("{")[0]
