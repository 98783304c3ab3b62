"""Turns the sampling of Python stacks on and off. docs/reference/profiling.md says what it does."""

from __future__ import annotations

import atexit

from stepwatch import _core
from stepwatch._import_hook import call_after

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

STACKS_VARIABLE = "STEPWATCH_STACKS"

_undo_hooks: list[Callable[[], object]] = []


def sample_stacks(self: _core.Recorder, on: bool = True) -> bool:
    """Sample the stacks of Python threads and DataLoader workers, so that findings name lines.

    `False` stops it. Returns whether they are sampled, which STEPWATCH_STACKS=0 forbids.
    """
    return _switch(self, bool(on), is_default=False)


def set_automatic(recorder: _core.Recorder, on: bool) -> None:
    """What `auto` does, unless the program has said otherwise."""
    _switch(recorder, on or _is_asked_for(recorder), is_default=True)


def follow_environment() -> None:
    if _is_asked_for(_core.process_recorder):
        _switch(_core.process_recorder, True, is_default=True)


def _is_asked_for(recorder: _core.Recorder) -> bool:
    return recorder is _core.process_recorder and bool(_core.stacks_setting())


def _switch(recorder: _core.Recorder, on: bool, *, is_default: bool) -> bool:
    is_on = _core.sample_stacks(recorder, on, is_default)
    if not _core.any_recorder_samples_stacks():
        while _undo_hooks:
            _undo_hooks.pop()()
    elif not _undo_hooks:
        _undo_hooks.append(call_after("torch", _hook_workers, "sampling of workers"))
        _undo_hooks.append(call_after("threading", _hook_threads, "naming of threads"))
    return is_on


def _hook_workers() -> None:
    from stepwatch import _worker_stacks

    _undo_hooks.append(_worker_stacks.install())


def _hook_threads() -> None:
    from stepwatch import _thread_names

    _undo_hooks.append(_thread_names.install())


atexit.register(_core.stop_all_samplers)
