"""JAX has no events, so a program's outputs stand in: an event finishes once they are ready."""

from __future__ import annotations

import atexit
import contextlib
import threading
import weakref
from collections import deque
from time import perf_counter, sleep
from typing import Any

from stepwatch._backend import EventBackend
from stepwatch._core import Error

_SMALL_ARRAY_BYTES = 4096
_MAX_PENDING = 4096
_POLL_SHARE = 0.02  # of the time for which an output has been waited for
_MIN_POLL_S, _MAX_POLL_S = 0.00025, 0.005
_IDLE_THREAD_S = 1.0

_DONATED = (
    "an output was donated or deleted before it was ready. Give track() one that the next step "
    "does not take, such as the loss"
)

_pollers: weakref.WeakKeyDictionary[threading.Thread, threading.Event] = weakref.WeakKeyDictionary()
_exiting = False


def _readiness(array: Any) -> bool | None:
    """None for an array that is gone. One whose computation failed is ready."""
    try:
        return None if array is None else bool(array.is_ready())
    except RuntimeError:
        return None


class _Output:
    """The arrays of one call of `track` that are not ready yet."""

    def __init__(self, arrays: list[Any]) -> None:
        self.handed_s = perf_counter()
        self.ready_s: float | None = None
        states = [_readiness(array) for array in arrays]
        waiting = [array for array, state in zip(arrays, states, strict=True) if state is False]
        waiting.sort(key=lambda array: array.nbytes)
        # Holding the weights of each step in flight could run the device out of memory.
        self._kept = waiting[:1] + [each for each in waiting if each.nbytes <= _SMALL_ARRAY_BYTES]
        self._waiting = [weakref.ref(array) for array in waiting]
        self._seen_ready = not waiting and None not in states
        self.was_ready = self._seen_ready
        self.lost: str | None = None

    def poll(self) -> bool:
        """Tell whether there is nothing left to wait for."""
        while self._waiting:
            state = _readiness(self._waiting[-1]())
            if state is False:
                return False
            self._seen_ready |= state is True
            self._waiting.pop()
        if not self._seen_ready:
            self.lost = self.lost or _DONATED
        return True

    def give_up(self, reason: str) -> None:
        self.lost, self._waiting = reason, []

    def finish(self, ready_s: float) -> None:
        self.ready_s, self._kept = ready_s, []


class JaxEvents(EventBackend):
    """An event is the time of its recording, and the last output that was handed over by then.

    A thread polls the outputs. It must not block on them: `block_until_ready` takes the GIL now and
    then, which aborts a process that is exiting, and only the device can end that call.
    """

    label = "jax outputs"

    def __init__(self) -> None:
        self.has_run_behind = False
        self._pending: deque[_Output] = deque()
        self._last: _Output | None = None
        self._polled_s = self._finished_s = 0.0
        self._polling = threading.Lock()
        self._has_poller = threading.Lock()
        self._wake = threading.Event()

    def hand_over(self, arrays: list[Any]) -> None:
        self._poll()
        output = _Output(arrays)
        self.has_run_behind |= not output.was_ready
        self._pending.append(output)
        self._last = output
        self._poll()
        if self._pending:
            self._wake.set()
            self._start_poller()

    def record(self, spare: Any) -> tuple[float, _Output | None]:
        self._poll()
        return perf_counter(), self._last

    def is_done(self, event: tuple[float, _Output | None]) -> bool:
        output = event[1]
        if output is not None and output.ready_s is None:
            self._poll()
        if output is not None and output.lost:
            raise Error(output.lost)
        return output is None or output.ready_s is not None

    def wait(self, event: tuple[float, _Output | None]) -> None:
        while not self.is_done(event):
            sleep(_MIN_POLL_S)

    def elapsed_s(self, start: Any, end: Any) -> float:
        return _time_of(end) - _time_of(start)

    def _poll(self) -> None:
        if not self._pending or not self._polling.acquire(blocking=False):
            return
        try:
            if len(self._pending) > _MAX_PENDING:
                self._pending[0].give_up(f"more than {_MAX_PENDING:,} outputs were not ready")
            asked_s = perf_counter()
            finished = []
            while self._pending and self._pending[0].poll():
                finished.append(self._pending.popleft())
            now_s = perf_counter()
            # They finished since the last poll, which is long ago if another thread held the GIL.
            # Spreading them over that time halves the worst error, and leaves no step empty.
            for done, output in enumerate(finished):
                since_s = max(self._polled_s, self._finished_s, output.handed_s)
                self._finished_s = since_s + (now_s - since_s) / (len(finished) - done + 1)
                output.finish(self._finished_s)
            self._polled_s = asked_s
        finally:
            self._polling.release()

    def _start_poller(self) -> None:
        if _exiting or not self._has_poller.acquire(blocking=False):
            return
        thread = threading.Thread(target=self._keep_polling, name="stepwatch-jax", daemon=True)
        _pollers[thread] = self._wake
        try:
            thread.start()
        except RuntimeError:  # no thread is to be had: the program's own calls still poll
            self._has_poller.release()

    def _keep_polling(self) -> None:
        while not _exiting and self._wake.wait(_IDLE_THREAD_S):
            self._wake.clear()
            while not _exiting and (pause_s := self._pause_s()):
                sleep(pause_s)
                self._poll()
        self._has_poller.release()
        if self._pending:  # handed over while this thread was ending
            self._start_poller()

    def _pause_s(self) -> float | None:
        with contextlib.suppress(IndexError):
            waited_s = perf_counter() - max(self._finished_s, self._pending[0].handed_s)
            return min(max(_POLL_SHARE * waited_s, _MIN_POLL_S), _MAX_POLL_S)
        return None


def _time_of(event: tuple[float, _Output | None]) -> float:
    recorded_s, output = event
    if output is not None and output.lost:
        raise Error(output.lost)
    return max(recorded_s, output.ready_s or 0.0) if output else recorded_s


@atexit.register
def _end_pollers() -> None:
    """Freeing an array lets go of the GIL, and a thread that wants it back later aborts Python."""
    global _exiting
    _exiting = True
    for thread, wake in list(_pollers.items()):
        if thread.is_alive():
            wake.set()
            thread.join()
