"""Tells a loop that has ended from one that hangs, by where its thread now stands.

No event says that a loop is over. It is when no frame of the thread can reach its call again.
"""

from __future__ import annotations

import _thread
import bisect
import dis
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType

_POLL_S = 1.0
_NO_NEXT = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_ABSOLUTE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class LoopEnd:
    def __init__(self, is_busy: Callable[[], bool], on_end: Callable[[], object]) -> None:
        self.has_ended = False
        self._is_busy = is_busy
        self._on_end = on_end
        self._thread = _thread.get_ident()
        self._calls: set[tuple[CodeType, int]] = set()
        self._has_stepped = False  # since the last look
        self._running: _thread.LockType | None = None

    def step(self) -> None:
        if self._has_stepped:
            return
        self._has_stepped, self.has_ended = True, False
        self._calls = self._calls | set(_calls_from(sys._getframe(1)))
        if self._running is None:
            self._running = _thread.allocate_lock()
            self._running.acquire()
            # Not a `threading.Thread`, which the program would find among its own.
            _thread.start_new_thread(self._watch, (self._running,))

    def stop(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.release()

    def look(self) -> None:
        if self._has_stepped:
            self._has_stepped = False
        elif not self.has_ended and not self._is_busy() and self._has_left_the_loop():
            self.has_ended = True
            self._on_end()

    def _watch(self, running: _thread.LockType) -> None:
        while not running.acquire(timeout=_POLL_S):
            self.look()

    def _has_left_the_loop(self) -> bool:
        calls = self._calls
        stack = list(_calls_from(sys._current_frames().get(self._thread), beyond_module=True))
        if any(_reaches(code, at, to) for code, at in stack for own, to in calls if own is code):
            return False
        # A loop that is not in Python's bytecode cannot be seen to end.
        return any(_reaches(code, call, call) for code, call in calls)


def _calls_from(
    frame: FrameType | None, *, beyond_module: bool = False
) -> Iterator[tuple[CodeType, int]]:
    """Beyond a module's own code are the loops of a notebook or a launcher, which never end."""
    while frame is not None:
        yield frame.f_code, frame.f_lasti
        if frame.f_code.co_name == "<module>" and not beyond_module:
            return
        frame = frame.f_back


def _reaches(code: CodeType, start: int, goal: int) -> bool:
    """Whether the instruction at `goal` can run after that at `start`."""
    instructions = list(dis.get_instructions(code))
    offsets = [each.offset for each in instructions]

    def index(offset: int) -> int:
        return max(bisect.bisect_right(offsets, offset) - 1, 0)

    reached: set[int] = set()
    pending = [index(start)]
    while pending:
        at = pending.pop()
        following = set() if instructions[at].opname in _NO_NEXT else {at + 1}
        if instructions[at].opcode in _JUMPS:
            following.add(index(instructions[at].argval))
        pending += (each for each in following - reached if each < len(instructions))
        reached |= following
    return index(goal) in reached
