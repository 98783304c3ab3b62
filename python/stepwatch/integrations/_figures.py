"""What the frameworks' callbacks share."""

from __future__ import annotations

from stepwatch import _auto, _core


class FigureFeed:
    """Turns automatic recording on, and gives the figures of the steps since it was last asked."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._next_step = 0

    def start(self) -> None:
        recorder = _auto.auto()._recorder
        self._next_step, _earlier = recorder._figures_since(self._next_step)

    def end_step(self) -> None:
        """For an optimizer that is not torch's, and a framework that knows its steps better."""
        if session := _auto.running_session():
            session.thread.loop.updated_unseen()

    def take(self) -> dict[str, float]:
        session = _auto.running_session()
        recorder = _core.process_recorder if session is None else session.recorder
        self._next_step, figures = recorder._figures_since(self._next_step)
        return {self._prefix + name: value for name, value in figures.items()}
