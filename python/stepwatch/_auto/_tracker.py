"""One thread's way through a training loop: which stage it is in, and where steps begin."""

from __future__ import annotations

import threading
from collections import deque
from typing import TYPE_CHECKING, Any

from stepwatch import _core
from stepwatch._streams import resolve

if TYPE_CHECKING:
    from stepwatch._auto._batches import Batch
    from stepwatch._auto._generate import Generation
    from stepwatch._auto._models import KnownModel
    from stepwatch._auto._rounds import Optimizers

_MOST_FORWARDS = 256  # before a backward pass


class Tracker:
    def __init__(self, recorder: _core.Recorder | None, gate: Gate, optimizers: Optimizers) -> None:
        self._optimizers = optimizers
        self.stages = _core.Stages(recorder)
        self.gate = gate
        self.device: Any = None  # of the last model, unless that is the CPU
        self.has_trained = False
        self.in_step = False  # a training batch or forward pass has begun the open step
        self.flow = ""  # the stage whose next piece may follow: "data", "forward" or "eval"
        self.aside = 0  # evaluations that a framework has announced

        self.last_loader: int | None = None  # fetched from, for a purpose not yet known
        self.unspent_rows: int | None = None  # fetched, and not yet counted as samples
        self.last_rows: int | None = None  # of a batch that no model has been seen to take
        self.forwards: deque[tuple[KnownModel, Batch]] = deque(maxlen=_MOST_FORWARDS)
        self.lead: KnownModel | None = None  # the step's first model, whose batches are counted
        self.reduces = False  # the next backward pass ends in DDP's reduction

        self.optimizer_depth = 0
        self.optimizer_open = False
        self.round: set[int] = set()  # the optimizers that have stepped in this step
        self._has_completed_a_round = False
        self.generation: Generation | None = None

    def stream(self) -> _core.Stream | None:
        return None if self.device is None else resolve(self.device)

    def open(self, name: str, *, on_device: bool = True, then: str = "") -> None:
        """Begin a stage in which module calls are no forward passes of their own."""
        if self.optimizer_open:  # its step raised, and torch then calls no hook
            self.optimizer_open, self.optimizer_depth = False, 0
            self.stages.end()
        if self.flow and self.flow != name:
            self.flow = ""
            self.stages.settle()
        device = self.device
        self.stages.begin(name, resolve(device) if device is not None and on_device else None, then)
        self.gate.busy = True

    def close(self, _result: object = None) -> None:
        self.gate.busy = False
        self.stages.end()

    def pause(self, flow: str) -> None:
        self.gate.busy = False
        self.stages.pause(False)
        self.flow = flow

    def end_flow(self) -> None:
        if self.flow:
            self.flow = ""
            self.stages.settle()

    def bridge(self) -> None:
        """Give the time since the forward pass's last piece to it: the loss is computed there."""
        if self.flow == "forward":
            self.stages.claim("forward")

    def open_in_eval(self, name: str, *, on_device: bool = True) -> None:
        if self.aside:
            self.open(name, on_device=on_device)
            return
        if self.flow == "eval":
            self.stages.claim("eval")
        self.open("eval", on_device=False)
        self.stages.begin(name, self.stream() if on_device else None, "")

    def close_in_eval(self, _result: object = None, *, cancel: bool = False) -> None:
        if cancel:
            self.stages.cancel()
        else:
            self.stages.end()
        if self.aside:
            self.gate.busy = False
            return
        self.pause("eval")
        self.leave_out_of_steps()

    def begin_eval(self) -> None:
        """For a framework that says when it evaluates."""
        self.open("eval", on_device=False)
        self.gate.busy = False
        self.aside += 1

    def end_eval(self, _result: object = None) -> None:
        if self.aside:
            self.aside -= 1
            self.close_aside()

    def close_aside(self, _result: object = None) -> None:
        self.close()
        self.leave_out_of_steps()

    def leave_out_of_steps(self) -> None:
        if not self.has_trained:
            self.in_step = False
        elif not self.in_step:
            self.stages.skip_time()
            self.round.clear()

    def start_over(self) -> None:
        """What came before was set-up."""
        self.end_flow()
        self.stages.skip_time()
        self.in_step = False
        self.lead = self.unspent_rows = None
        self.forwards.clear()

    def hold_step(self, *, complete: bool) -> None:
        self.stages.hold_step(complete)
        self.flow = ""
        self.in_step = False
        if complete:
            self.lead = None

    def end_update(self, optimizer: Any) -> None:
        self.has_trained = True
        self.round.add(id(optimizer))
        complete = self._optimizers.completes(self.round, optimizer)
        self.hold_step(complete=complete)
        if complete:
            if self._has_completed_a_round:  # so the step is closed, and nothing waits for a batch
                self.round.clear()
            self._has_completed_a_round = True

    def commit_step(self) -> None:
        if self.round:
            self.round.clear()
            self._optimizers.forget_idle()
            self.stages.commit_step()
            if not self.in_step:
                self.lead = None

    def recover(self) -> None:
        """After an error in an adapter."""
        while self.stages.depth():
            self.stages.cancel()
        self.gate.busy = self.optimizer_open = False
        self.optimizer_depth = self.aside = 0
        self.generation = None


class Gate(threading.local):
    """Gives each thread its tracker. `busy` is apart, because every module call reads it."""

    def __init__(self, recorder: _core.Recorder | None, optimizers: Optimizers) -> None:
        self.busy = False
        self.tracker = Tracker(recorder, self, optimizers)
