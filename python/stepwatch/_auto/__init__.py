"""Records a PyTorch program that has no sections of its own. docs/auto.md says what it finds."""

from __future__ import annotations

from stepwatch import _core, _stacks
from stepwatch._import_hook import call_after

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from stepwatch._auto.session import Session

_running: AutoRecording | None = None


class AutoRecording:
    """What `auto` returns. As a context manager, it removes itself at the end."""

    def __init__(self, recorder: _core.Recorder) -> None:
        self._recorder = recorder
        self._session: Session | None = None
        self._stop_waiting: Callable[[], object] = lambda: None

    def remove(self) -> None:
        """Stop recording, and put back everything that was hooked. What was recorded stays."""
        global _running
        if _running is self:
            _running = None
            self._stop_waiting()
            _stacks.set_automatic(self._recorder, False)
            if self._session is not None:
                self._session.close()

    def __enter__(self) -> AutoRecording:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def _install(self) -> None:
        if _running is self and self._session is None and self._recorder.enabled():
            from stepwatch._auto.torch.install import install

            self._session = install(self._recorder)
            _stacks.set_automatic(self._recorder, True)


def auto(*, recorder: _core.Recorder | None = None) -> AutoRecording:
    """Find the steps of this PyTorch program, split them, and count their tokens and FLOPs.

    It may come before or after `import torch`, and a second call changes nothing.
    """
    global _running
    if recorder is not None and not isinstance(recorder, _core.Recorder):
        raise TypeError(f"recorder must be a Recorder, not {type(recorder).__name__}")
    if _running is None:
        _running = AutoRecording(recorder or _core.process_recorder)
        _running._stop_waiting = call_after("torch", _running._install, "automatic recording")
    elif recorder is not None and recorder is not _running._recorder:
        raise ValueError("auto() already records into another recorder: remove() that first")
    return _running


def running_session() -> Session | None:
    return None if _running is None else _running._session
