"""Puts code round a framework's functions, so that a fault in it never reaches the program."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

from stepwatch import _core
from stepwatch._auto.protocols import FAILED, End
from stepwatch._import_hook import warn_off

# Called with the arguments. Without an End, the call is not recorded.
Begin: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], End | None]

_INHERITED = object()
_NEVER_BUSY = SimpleNamespace(loop=SimpleNamespace(busy=False))


class Adapter:
    """Hooks that are removed together, and turned off together by the first error in any."""

    def __init__(
        self, name: str, recover: Callable[[], None], is_tracing: Callable[[], bool]
    ) -> None:
        """While a compiler `is_tracing`, the hooks must be as if they were not there."""
        self.on = True
        self.on_failure: Callable[[], object] = lambda: None
        self._name = name
        self._recover = recover
        self._is_tracing = is_tracing
        self._undo: list[Callable[[], object]] = []

    def attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments) if self.on else None
        except BaseException as error:
            self._handle(error)
            return None

    def guarded(self, action: Callable[..., Any]) -> Callable[..., Any]:
        """Return what attempts `action` with its arguments, at less cost."""
        return _core.guarded(self, self._handle, action)

    def _handle(self, error: BaseException) -> None:
        if not isinstance(error, Exception):  # Ctrl-C, with a section half begun
            self._recover()
            raise error
        self.fail(error)

    def fail(self, error: Exception) -> None:
        if self.on:
            self.on = False
            warn_off(f"automatic recording of {self._name}", error)
            with contextlib.suppress(Exception):
                self.on_failure()
        self._recover()

    def on_removal(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        self.on = False
        while self._undo:
            self._undo.pop()()

    def wrap(self, owner: Any, name: str, begin: Begin, unless: Any = _NEVER_BUSY) -> None:
        """`unless.loop` is each thread's `CallGate`. While it is busy, no call is seen."""
        original = getattr(owner, name)
        wrapper = _named_as(original, self.recorded(original, begin, unless), owner)
        self.replace(owner, name, wrapper)
        if unless is not _NEVER_BUSY:
            self.on_removal(_core.gate_function(wrapper, original, unless))

    def recorded(
        self, original: Callable[..., Any], begin: Begin, unless: Any = _NEVER_BUSY
    ) -> Callable[..., Any]:
        is_tracing = self._is_tracing

        def call(*args: Any, **kwargs: Any) -> Any:
            if is_tracing() or unless.loop.busy:
                return original(*args, **kwargs)
            try:
                end = begin(args, kwargs) if self.on else None
            except BaseException as error:
                end = None
                self._handle(error)
            if end is None:
                return original(*args, **kwargs)
            result = FAILED
            try:
                result = original(*args, **kwargs)
                return result
            finally:
                del args  # an error's traceback keeps this frame, and a task keeps its error
                try:
                    end(result)
                except BaseException as error:
                    self._handle(error)

        return call

    def watch(
        self,
        method: Any,
        begin: Begin,
        *,
        ignored: set[Any] | None = None,
        skips_host_tensors: bool = False,
    ) -> None:
        """For a method that is written in C, and that others know by its identity, which stays.

        A call is not seen while its first argument is among the `ignored`.
        """
        ignored = set() if ignored is None else ignored
        self.on_removal(
            _core.watch_method(
                method, self.guarded(begin), self._handle, ignored, skips_host_tensors
            )
        )

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        before = vars(owner).get(name, _INHERITED)

        def restore() -> None:
            if vars(owner).get(name) is not replacement:
                return  # another tool has wrapped it since, and keeps calling it
            if before is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        setattr(owner, name, replacement)
        self.on_removal(restore)


def _named_as(original: Any, wrapper: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    functools.update_wrapper(wrapper, original)
    if isinstance(owner, ModuleType):
        wrapper.__module__ = owner.__name__  # where pickle will find this very function
    return wrapper
