"""Reports the capture and the replays of CUDA graphs, and of other accelerators' graphs.

A capture runs the program's Python and no kernel. A replay runs the kernels and no Python, so it
stands for the calls that were seen in its capture.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import is_grad_enabled
from torch._C import _current_graph_task_id

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.loop import Loop
from stepwatch._auto.protocols import FAILED, End, Streams, no_stream
from stepwatch._auto.session import Session
from stepwatch._auto.torch import transfers
from stepwatch._auto.torch.models import KnownModel
from stepwatch._auto.torch.streams import streams_of
from stepwatch._auto.torch.work.graph_work import GraphWork
from stepwatch._core import MANUAL_UPDATE

_KINDS = (("cuda", "CUDAGraph"), ("xpu", "XPUGraph"), ("accelerator", "Graph"))
_FRAMES_SEARCHED = 8  # from a graph's method up to Inductor's call of it


class Captured:
    """What one graph holds."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.work = GraphWork()
        self.streams: Streams = loop.stream
        self.model: KnownModel | None = None  # the first with gradients, or else the first
        self.has_grad = self.has_backward = False
        self.optimizers: list[int] = []
        self._thread = threading.get_ident()
        self._is_in_call = False
        self._update_depth = 0

    @property
    def is_idle(self) -> bool:
        """Whether a call that begins now is one of the program's own, and no part of another."""
        return (
            not (self._is_in_call or self._update_depth) and self._thread == threading.get_ident()
        )

    def begin_pass(self, model: KnownModel, args: Any, kwargs: dict[str, Any]) -> End:
        if self.model is None or (is_grad_enabled() and not self.has_grad):
            self.model, self.has_grad, self.streams = model, is_grad_enabled(), model.streams()
        self.loop.work.capture_pass(self.work, model, args, kwargs)
        self._is_in_call = True
        return self._end_call

    def begin_backward(self, loss: Any) -> End:
        if self.streams is no_stream and loss is not None:
            self.streams = streams_of(loss)
        self.has_backward = self._is_in_call = True
        return self._end_call

    def begin_update(self, optimizer: int) -> None:
        if self._is_in_call:  # from a hook of the backward pass
            self.updated_unseen()
        elif self._update_depth == 0:
            self.optimizers.append(optimizer)
        self._update_depth += 1

    def end_update(self) -> None:
        self._update_depth = max(self._update_depth - 1, 0)

    def updated_unseen(self) -> None:
        self.optimizers = [MANUAL_UPDATE]

    def _end_call(self, _result: object) -> None:
        self._is_in_call = False


class Graphs:
    def __init__(self, session: Session) -> None:
        self.capturing: Captured | None = None
        self.has_any = False
        self.before_capture: Callable[[], object] = lambda: None
        self._session = session
        # None for Inductor's, which are parts of a compiled pass.
        self._known: weakref.WeakKeyDictionary[Any, Captured | None] = weakref.WeakKeyDictionary()
        self._open: tuple[int, End] | None = None  # the graph that is being captured

    @property
    def is_capturing(self) -> bool:
        return self._open is not None

    def adapt(self, _session: Session, adapter: Adapter) -> None:
        for package, name in _KINDS:
            if kind := getattr(getattr(torch, package, None), name, None):
                adapter.wrap(kind, "capture_begin", self._begin_capture)
                for end in ("capture_end", "capture_end_post"):
                    if hasattr(kind, end):
                        adapter.wrap(kind, end, self._end_capture)
                adapter.wrap(kind, "replay", self._begin_replay)

    def _begin_capture(self, args: tuple[Any, ...], _kwargs: object) -> End | None:
        session, graph = self._session, args[0]
        self._known.pop(graph, None)
        self.has_any = True
        self.before_capture()
        loop = session.idle_loop() or session.loop()
        if loop is None or self._open is not None:
            return None
        captured = self._known[graph] = None if _is_inductors() else Captured(loop)
        if captured is None and _current_graph_task_id() != -1:
            return None  # its forward pass was captured in this step too
        was_in_pass, session.in_pass = session.in_pass, True
        end_section = loop.begin_capture()
        if captured is not None:
            loop.work.begin_capture(captured.work)
        self.capturing = captured

        def end(_result: object) -> None:
            self._open = self.capturing = None
            session.in_pass = was_in_pass
            if captured is not None:
                loop.work.end_capture(captured.work)
                if session.updated_in_compiled_code:
                    session.updated_in_compiled_code = False
                    captured.updated_unseen()
            end_section(None)

        self._open = id(graph), end
        return lambda result: end(result) if result is FAILED else None

    def _end_capture(self, args: tuple[Any, ...], _kwargs: object) -> End:
        def end(result: Any) -> None:
            if self._open is not None and self._open[0] == id(args[0]):
                self._open[1](result)

        return end

    def _begin_replay(self, args: tuple[Any, ...], _kwargs: object) -> End | None:
        session, graph = self._session, args[0]
        loop = session.idle_loop() or session.loop()
        if loop is None:
            return None
        if graph not in self._known:  # it was captured before recording began
            self.has_any = True
            self._known[graph] = None if _is_inductors() else Captured(loop)
        captured = self._known[graph]
        if captured is None:
            return None
        if loop.busy or loop.is_updating or session.in_pass:
            on_autograds_thread = _current_graph_task_id() != -1 and not loop.busy
            (captured.loop if on_autograds_thread else loop).work.replayed(captured.work, True)
            return None
        if captured.streams is not no_stream:
            transfers.follow_device(session, loop, captured.streams)
        end = loop.begin_replay(
            captured.model, captured.has_grad, captured.has_backward, captured.optimizers
        )
        if loop.is_training or (loop.infers and captured.model):
            loop.work.replayed(captured.work, not (captured.model or captured.has_backward))
        return end


def _is_inductors() -> bool:
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_FRAMES_SEARCHED):
        if frame is None:
            break
        if frame.f_globals.get("__name__", "").startswith("torch._inductor."):
            return True
        frame = frame.f_back
    return False
