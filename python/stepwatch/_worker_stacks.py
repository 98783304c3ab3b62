"""Has each DataLoader worker sample its own stack, from the start of its process.

A forked worker learns that it is one from the thread that forked it. A spawned one learns it from
the first thing that it unpickles, which comes before it imports the program.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from multiprocessing import spawn
from multiprocessing.process import BaseProcess
from types import FunctionType
from typing import Any

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import End

# The child does not have its parent's sys.path yet, and must start even if this fails.
_IN_SPAWNED_WORKER = """
import importlib.util, sys
try:
    if "stepwatch" not in sys.modules:
        spec = importlib.util.spec_from_file_location("stepwatch", package)
        sys.modules["stepwatch"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["stepwatch"])
except Exception:
    sys.modules.pop("stepwatch", None)
try:
    sys.modules["stepwatch"]._core.sample_as_worker(slots, number)
except Exception:
    pass
"""


class _Worker:
    def __init__(self, slots: int, number: int) -> None:
        self.slots = slots
        self.number = number

    def __reduce__(self) -> tuple[Any, ...]:
        package = os.path.join(os.path.dirname(__file__), "__init__.py")
        return exec, (_IN_SPAWNED_WORKER, {"package": package, **vars(self)})


class _Starting(threading.local):
    worker: _Worker | None = None


_starting = _Starting()


def install() -> Callable[[], None]:
    """Return what removes the hooks."""
    adapter = Adapter("workers' stacks", _end_start, lambda: False)
    adapter.wrap(BaseProcess, "start", _begin_start)
    adapter.wrap(spawn, "get_preparation_data", _begin_preparation)
    return adapter.remove


def _worker_number(process: BaseProcess) -> int | None:
    """For torch's workers, and those of loaders that copy its loop, as torchdata's does."""
    target = vars(process).get("_target")
    while type(target) is FunctionType and "__wrapped__" in vars(target):
        target = vars(target)["__wrapped__"]
    if type(target) is not FunctionType or target.__name__ != "_worker_loop":
        return None
    arguments = dict(zip(target.__code__.co_varnames, vars(process)["_args"], strict=False))
    number = arguments.get("worker_id")
    return number if type(number) is int and number >= 0 else None


def _begin_start(args: tuple[Any, ...], _kwargs: object) -> End | None:
    number = _worker_number(args[0])
    if number is None or (slots := _core.worker_slots_id()) is None:
        return None
    _starting.worker = _Worker(slots, number)
    return _end_start


def _end_start(_result: object = None) -> None:
    _starting.worker = None


def _begin_preparation(_args: object, _kwargs: object) -> End | None:
    def add_worker(data: Any) -> None:
        if isinstance(data, dict):
            data["stepwatch"] = _starting.worker

    return None if _starting.worker is None else add_worker


def _after_fork() -> None:
    worker, _starting.worker = _starting.worker, None
    if worker is not None:
        try:
            _core.sample_as_worker(worker.slots, worker.number)
        except (RuntimeError, MemoryError):
            return  # no thread could be started


os.register_at_fork(after_in_child=_after_fork)
