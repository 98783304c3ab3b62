"""Timers on a device's own events."""

from __future__ import annotations

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    Reporter = Callable[..., object]


def _stream_source(stream: Any) -> Callable[[], _core.Stream]:
    """Follow a device's current stream, or keep to one stream. A missing device raises now."""
    from stepwatch._streams import is_device, resolve

    resolved = resolve(stream)
    if is_device(stream):
        return lambda: resolve(stream)
    # The object is held too: a raw handle lives only as long as its owner.
    return lambda owner=stream: resolved  # type: ignore[misc]


class _ReportingTimer:
    _measures_gaps: bool

    def __init__(
        self,
        reporter: Reporter | None = None,
        stream: Any = None,
        *,
        max_pending: int = _core.DEFAULT_MAX_PENDING,
    ) -> None:
        self._stream = _stream_source(stream)
        self._timer = _core.IntervalTimer(self._measures_gaps, max(max_pending, 0))
        self._reporters: list[Reporter] = []  # the core only borrows them
        if reporter is not None:
            self.add_reporter(reporter)

    def add_reporter(self, reporter: Reporter) -> None:
        """Have `reporter(t=seconds, **metadata)` called for each interval from now on."""
        if not callable(reporter):
            raise TypeError(f"a reporter must be callable, not {type(reporter).__name__}")
        self._reporters.append(reporter)
        self._timer.add_reporter(reporter)

    def wrap(self, metadata: Mapping[str, Any] | None = None, *, stream: Any = None) -> Block:
        """Put events round a `with` block, on `stream` or else the timer's own. It never waits."""
        if metadata is not None and not hasattr(metadata, "keys"):
            raise TypeError(f"metadata must be a mapping, not {type(metadata).__name__}")
        copied = {} if metadata is None else dict(metadata)
        for key in copied:
            if not isinstance(key, str):
                raise TypeError(f"a key of the metadata must be a str, not {key!r}")
        if "t" in copied:
            raise ValueError('the metadata cannot have the key "t", which is for the time')
        return Block(self, self._stream if stream is None else _stream_source(stream), copied)

    def poll(self) -> int:
        """Deliver the intervals that are ready, and return their number."""
        return self._timer.deliver(False)

    def flush(self) -> int:
        """Wait for the pending intervals, deliver them, and return their number."""
        return self._timer.deliver(True)

    @property
    def counts(self) -> _core.TimerCounts:
        """What became of the intervals so far."""
        return self._timer.counts()


class Block:
    """What `wrap` returns."""

    __slots__ = ("_metadata", "_open", "_stream", "_timer")

    def __init__(
        self, timer: _ReportingTimer, stream: Callable[[], _core.Stream], metadata: dict[str, Any]
    ) -> None:
        self._open: list[_core.TimedBlock] = []
        self._timer = timer
        self._stream = stream
        self._metadata = metadata

    def __enter__(self) -> None:
        self._open.append(self._timer._timer.begin(self._stream(), self._metadata))

    def __exit__(self, *exception: object) -> None:
        self._open.pop().end()


class DeviceTimer(_ReportingTimer):
    """Reports the time on a stream from the start of each block to its end, with no stall.

    `stream` is a stream or a device. By default it is torch's current stream while torch is using
    an accelerator, and else the host clock.
    """

    _measures_gaps = False


class GapTimer(_ReportingTimer):
    """Reports the time on a stream from the end of one block to the start of the next.

    The metadata is that of the later block.
    """

    _measures_gaps = True

    def cancel(self) -> None:
        """Discard the open gap, as when a server goes idle."""
        self._timer.cancel_gaps()


class EventTimer(_core.EventTimer):
    """The timer that waits: for its own end event, and not for the whole device."""

    def __init__(self, stream: Any = None) -> None:
        self._stream = _stream_source(stream)
        super().__init__(self._stream())

    def record_start(self) -> None:
        self._record_start(self._stream())

    def __repr__(self) -> str:
        elapsed_s = self.elapsed_s
        return f"<EventTimer: {'no time' if elapsed_s is None else _core.format_time(elapsed_s)}>"

    def __enter__(self) -> EventTimer:
        self.record_start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.record_end()
