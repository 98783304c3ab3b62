"""Tells the sampler the names of Python's threads, which the kernel knows only from Python 3.14."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import End


def install() -> Callable[[], None]:
    """Return what removes the hook."""
    adapter = Adapter("threads' names", lambda: None, lambda: False)
    # A new thread calls this once, before any of the program's code.
    adapter.attempt(adapter.wrap, threading.Thread, "_set_native_id", _begin_thread)
    for thread in threading.enumerate():
        adapter.attempt(_tell_name, thread)
    return adapter.remove


def _begin_thread(args: tuple[Any, ...], _kwargs: object) -> End:
    return lambda _result: _tell_name(args[0])


def _tell_name(thread: threading.Thread) -> None:
    native_id, name = vars(thread).get("_native_id"), vars(thread).get("_name")
    # Python makes up a name for a native thread, whose own says more.
    if native_id and type(name) is str and not name.startswith("Dummy-"):
        _core.name_thread(native_id, name.encode(errors="replace").decode())
