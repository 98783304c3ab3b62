"""Tells a loop that has ended from one that hangs, by where its thread now stands.

No call says that a loop is over. It is when no frame of the thread can reach a step again.
"""

from __future__ import annotations

import _thread
import bisect
import dis
import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType

_POLL_S = 1.0
_NO_NEXT = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_ABSOLUTE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class AtThreadEnd:
    """To be kept in a thread's locals, which Python drops on that thread as it ends."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._thread = _thread.get_ident()
        self._this_thread = _thread.get_ident  # the module may be gone by then

    def __del__(self) -> None:
        if self._this_thread() == self._thread:
            self._action()


class LoopEnd:
    def __init__(
        self,
        is_busy: Callable[[], bool],
        on_end: Callable[[], object],
        on_silence: Callable[[], object] = lambda: None,
    ) -> None:
        self.has_ended = False
        self._is_busy = is_busy
        self._on_end = on_end
        self._on_silence = on_silence  # of a thread that is still in its loop
        self._thread = _thread.get_ident()
        self._calls: set[tuple[int, int]] = set()
        # By a code's id, which hashes faster: the code, and its offsets that can lead to a step.
        self._before_a_step: dict[int, tuple[CodeType, set[int]]] = {}
        self._is_in_bytecode = False  # or else the loop cannot be seen to end
        self._has_stepped = False  # since the last look
        self._running: _thread.LockType | None = None
        self._watching = _thread.allocate_lock()

    def step(self) -> None:
        if self._has_stepped:
            return
        self._has_stepped, self.has_ended = True, False
        # Here, so that the watching thread allocates too little to set off a collection.
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            self._note_call(frame.f_code, frame.f_lasti)
            # Beyond a module's own code are the endless loops of a notebook or a launcher.
            frame = None if frame.f_code.co_name == "<module>" else frame.f_back
        if self._running is None:
            self._running = _thread.allocate_lock()
            self._running.acquire()
            self._watching = _thread.allocate_lock()
            self._watching.acquire()
            # Not a `threading.Thread`, which the program would find among its own.
            _thread.start_new_thread(self._watch, (self._running, self._watching))

    def stop(self) -> None:
        running, self._running, self._has_stepped = self._running, None, False
        if running is not None:
            running.release()

    def join(self) -> None:
        """Python kills the threads that are left at its exit, even inside native code."""
        if self._running is not None:
            self.stop()
            self._watching.acquire(timeout=_POLL_S)

    def look(self) -> None:
        if self._has_stepped:
            self._has_stepped = False
        elif self._is_busy():
            return
        elif self.is_past_the_loop(sys._current_frames().get(self._thread)):
            self.declare()  # each time, since a later section resumes the loop
        else:
            self._on_silence()

    def is_past_the_loop(self, frame: FrameType | None) -> bool:
        """`frame` is the thread's innermost."""
        while frame is not None and self._is_in_bytecode:
            known = self._before_a_step.get(id(frame.f_code))
            if known is not None and frame.f_lasti in known[1]:
                return False
            frame = frame.f_back
        return self._is_in_bytecode

    def declare(self) -> None:
        if self._running is not None:
            self.has_ended = True
            self._on_end()

    def end_with_thread(self) -> None:
        self.declare()
        self.stop()

    def _watch(self, running: _thread.LockType, watching: _thread.LockType) -> None:
        while not running.acquire(timeout=_POLL_S):
            self.look()
        watching.release()

    def _note_call(self, code: CodeType, offset: int) -> None:
        if (id(code), offset) not in self._calls:
            self._calls.add((id(code), offset))
            before = _offsets_before(code, offset)
            self._before_a_step.setdefault(id(code), (code, set()))[1].update(before)
            self._is_in_bytecode |= offset in before


def _offsets_before(code: CodeType, goal: int) -> set[int]:
    """Of the instructions after which that at `goal` can run."""
    instructions = list(dis.get_instructions(code))
    starts = [each.offset for each in instructions]
    ends = dict(zip(starts, [*starts[1:], len(code.co_code)], strict=True))
    sources = defaultdict(list)
    for each in instructions:
        if each.opname not in _NO_NEXT:
            sources[ends[each.offset]].append(each.offset)
        if each.opcode in _JUMPS:
            sources[each.argval].append(each.offset)
    found: set[int] = set()
    pending = [starts[bisect.bisect_right(starts, goal) - 1]]
    while pending:
        new = set(sources[pending.pop()]) - found
        found |= new
        pending += new
    return {offset for start in found for offset in range(start, ends[start], 2)}
