"""The interface of an event back end written in Python."""

from __future__ import annotations

import abc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class EventBackend(abc.ABC):
    """The events of one in-order stream. Pass an instance wherever a device or stream is taken.

    Only the application's own threads call it. A method that raises costs one interval.
    """

    label: str = "device"
    """Names the stream in reports."""

    @abc.abstractmethod
    def record(self, spare: Any) -> Any:
        """Return an event that marks the point after the work queued so far. Never wait.

        `spare` is None, or a finished event that may be reused. While the stream is being captured
        into a graph, record nothing and return None.
        """

    @abc.abstractmethod
    def is_done(self, event: Any) -> bool:
        """Tell whether the stream has reached the event. Never wait."""

    @abc.abstractmethod
    def wait(self, event: Any) -> bool | None:
        """Wait for this event alone. Return False when waiting is not allowed now."""

    @abc.abstractmethod
    def elapsed_s(self, start: Any, end: Any) -> float:
        """Return the seconds between two finished events."""

    def evict_cache(self) -> bool:
        """Queue work that empties the device's cache, for benchmarks. False if there is no way."""
        return False
