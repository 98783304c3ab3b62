"""Which guard failed for each recompilation, as torch.compile has noted it."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable
from types import CodeType

import torch

from stepwatch import _core
from stepwatch._auto.user_code import Line, frames, line_of, own_frame, source_of_arguments

_TORCH = os.path.dirname(torch.__file__) + os.sep
_ENTRY = os.path.join(_TORCH, "_dynamo", "eval_frame.py")  # of a call into compiled code


class Recompilations:
    def __init__(self, facts: _core.Facts) -> None:
        self._facts = facts
        self._failures_seen: dict[int, int] = {}  # by a function's id
        # Of the last compilation, if it was one again. Its backward pass may be compiled later.
        self._report: Callable[[int, float], None] | None = None
        self._count = 0
        self._began = 0.0

    def begin(self, trigger: str) -> None:
        self._facts.compilation()
        self._began, self._count = self._facts.now(), 0
        if failure := self._new_failure():
            code, guard = failure
            function = f"{code.co_name}:{code.co_firstlineno}"
            self._report = functools.partial(self._facts.recompilation, function, guard, *_caller())
            self._count = 1
        elif trigger != "LAZY_BACKWARD":
            self._report = None

    def end(self) -> None:
        if self._report is not None:
            self._report(self._count, self._facts.now() - self._began)

    def _new_failure(self) -> tuple[CodeType, str] | None:
        """Of the version that was used last, whose guards are tried first."""
        failures = list(torch._dynamo.utils.guard_failures.items())
        seen, self._failures_seen = self._failures_seen, {id(c): len(all) for c, all in failures}
        for code, reasons in failures:
            if isinstance(code, CodeType) and len(reasons) > seen.get(id(code), 0):
                return code, str(reasons[seen.get(id(code), 0)]).encode(errors="replace").decode()
        return None


def _caller() -> tuple[Line | None, Line | None]:
    """The line that called the compiled code, and where its arguments came from."""
    stack = list(frames())
    entry = max((at for at, f in enumerate(stack) if f.f_code.co_filename == _ENTRY), default=0)
    caller = own_frame(iter(stack[entry:]))
    if caller is None:
        return None, None
    between = itertools.takewhile(lambda frame: frame is not caller, stack[entry:])
    is_direct = all(frame.f_code.co_filename.startswith(_TORCH) for frame in between)
    return line_of(caller), source_of_arguments(caller) if is_direct else None
