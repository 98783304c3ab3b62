"""Times the wait for each item of a loader."""

from __future__ import annotations

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
    from typing import Any, TypeVar
    from typing import Generic as _Base

    T = TypeVar("T")
else:
    # Stand-ins that spare every job the import of typing.
    T = None
    _Base = {None: object}


def iterate(items: Iterable[T] | AsyncIterable[T], name: str = "data") -> TimedIterable[T]:
    """Yield `items`, timing the wait for each as the section `name`.

    What comes before the first such loop, or between two, belongs to no step.
    """
    return TimedIterable(_core.process_recorder, items, name)


class TimedIterable(_Base[T]):
    """Can be looped over as often as its items can, and has their length."""

    def __init__(
        self, recorder: _core.Recorder, items: Iterable[T] | AsyncIterable[T], name: str
    ) -> None:
        recorder.section(name)  # a wrong type is reported here, not at the first item
        self._recorder = recorder
        self._items: Any = items
        self._name = name
        self._pass: Any = None  # the generator that `next` draws from

    def __len__(self) -> int:
        return len(self._items)

    def __bool__(self) -> bool:
        return bool(self._items)

    def __next__(self) -> T:
        if self._pass is None:
            self._pass = _timed_pass(self._recorder, self._items, self._name)
        item: T = next(self._pass)
        return item

    def __iter__(self) -> Iterator[T]:
        """Go on from where `next` has got to, or else begin a new pass."""
        unfinished = self._pass is not None and self._pass.gi_frame is not None
        return self._pass if unfinished else _timed_pass(self._recorder, self._items, self._name)

    async def __aiter__(self) -> AsyncIterator[T]:
        loop = self._recorder._begin_loop()
        try:
            source = aiter(self._items)
            while True:
                with self._recorder.section(self._name) as wait:
                    try:
                        item = [await anext(source)]
                    except StopAsyncIteration:
                        wait.cancel()
                        return
                yield item.pop()
        finally:
            self._recorder._end_loop(loop)


def _timed_pass(recorder: _core.Recorder, items: Iterable[T], name: str) -> Iterator[T]:
    loop = recorder._begin_loop()
    source = None
    try:
        while True:
            with recorder.section(name) as wait:
                try:
                    if source is None:
                        source = iter(items)  # a DataLoader starts its workers here
                    # In a list, so that no reference here keeps a batch alive through the step.
                    item = [next(source)]
                except StopIteration:
                    wait.cancel()
                    return
            yield item.pop()
    finally:
        recorder._end_loop(loop)
