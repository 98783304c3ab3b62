"""Records a program that has no sections of its own. See docs/reference/automatic.md."""

from __future__ import annotations

from stepwatch import _core, _stacks
from stepwatch._import_hook import RECORDED_PACKAGES, call_after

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
        self._installed: set[str] = set()
        self._profiles_modules = self._profiles_operators = False
        self._stop_waiting: list[Callable[[], object]] = []

    def remove(self) -> None:
        """Stop recording, and put back everything that was hooked. What was recorded stays."""
        global _running
        if _running is self:
            _running = None
            while self._stop_waiting:
                self._stop_waiting.pop()()
            _stacks.set_automatic(self._recorder, False)
            if self._session is not None:
                self._session.close()

    def __enter__(self) -> AutoRecording:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def _wait_for(self, package: str) -> None:
        stop = call_after(package, lambda: self._install(package), "automatic recording")
        self._stop_waiting.append(stop)

    def _install(self, package: str) -> None:
        if _running is self and package not in self._installed and self._recorder.enabled():
            from importlib import import_module

            from stepwatch._auto.serving import Serving
            from stepwatch._auto.session import Session

            self._installed.add(package)
            install = import_module(f"{__name__}.{package}.install").install
            if self._session is None:
                self._session = Session(self._recorder)
                self._session.adapt("servers", Serving(self._session).adapt)
            install(self._session)
            _stacks.set_automatic(self._recorder, True)
            self._profile(modules=False, operators=False)

    def _profile(self, *, modules: bool, operators: bool) -> None:
        self._profiles_modules |= modules
        self._profiles_operators |= operators
        if self._profiles_modules and self._session is not None:
            self._session.profile_modules()
        if self._profiles_operators and self._session is not None:
            self._session.profile_operators()


def auto(
    *, recorder: _core.Recorder | None = None, modules: bool = False, profile: bool = False
) -> AutoRecording:
    """Find the steps of this PyTorch or ONNX Runtime program, split them, and count their work.

    It may come before or after their import. With `modules`, or STEPWATCH_MODULES=1, some passes of
    each torch model are broken down by submodule and layer. With `profile`, or STEPWATCH_PROFILE=1,
    the operators of a few steps are profiled. A second call can only turn these on.
    """
    global _running
    if recorder is not None and not isinstance(recorder, _core.Recorder):
        raise TypeError(f"recorder must be a Recorder, not {type(recorder).__name__}")
    if _running is None:
        _running = AutoRecording(recorder or _core.process_recorder)
        for package in RECORDED_PACKAGES:
            _running._wait_for(package)
    elif recorder is not None and recorder is not _running._recorder:
        raise ValueError("auto() already records into another recorder: remove() that first")
    _running._profile(
        modules=bool(modules) or _core.modules_setting(),
        operators=bool(profile) or _core.profile_setting(),
    )
    return _running


def running_session() -> Session | None:
    return None if _running is None else _running._session
