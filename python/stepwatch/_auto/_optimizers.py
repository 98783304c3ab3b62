"""The stage `optimizer`, and the end of a step: a round in which no optimizer steps twice."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from stepwatch._auto._patching import FAILED, Adapter, Enter, Leave
from stepwatch._auto._session import Session
from stepwatch._auto._tracker import Tracker


def adapt(session: Session, adapter: Adapter) -> None:
    steps = _Steps(session, adapter)
    session.optimizers.find_existing()
    adapter.wrap(Optimizer, "__init__", lambda args, _: session.optimizers.add(args[0]))
    adapter.on_removal(register_optimizer_step_pre_hook(steps.before_step).remove)
    adapter.on_removal(register_optimizer_step_post_hook(steps.after_step).remove)
    adapter.wrap(torch.amp.GradScaler, "step", steps.enter_scaled_step)
    for owner, name, part in (
        (Optimizer, "zero_grad", "zero_grad"),
        (torch.nn.Module, "zero_grad", "zero_grad"),
        (torch.nn.utils, "clip_grad_norm_", "clip"),
        (torch.nn.utils, "clip_grad_value_", "clip"),
        (torch.nn.utils, "get_total_norm", "clip"),
        (torch.nn.utils, "clip_grads_with_norm_", "clip"),
        (torch.amp.GradScaler, "unscale_", "unscale"),
    ):
        adapter.wrap(owner, name, steps.part(part))


class _Steps:
    def __init__(self, session: Session, adapter: Adapter) -> None:
        self._session = session
        self._adapter = adapter
        self._updates = 0

    def before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_dynamo_compiling():
            return None
        return self._adapter.attempt(self._enter_step, optimizer, args, kwargs)

    def after_step(self, optimizer: Any, _args: object, _kwargs: object) -> None:
        if is_dynamo_compiling():
            self._session.stepped_in_compiled_code = True  # which replays this with no graph break
        else:
            self._adapter.attempt(self._leave_step, optimizer)

    def enter_scaled_step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leave:
        """A step that is skipped for its gradients' overflow has still taken its time."""
        optimizer = args[1] if len(args) > 1 else kwargs["optimizer"]
        self._enter_step(optimizer, (), {})
        updates = self._updates

        def leave(result: Any) -> None:
            if result is not FAILED and updates == self._updates:
                self._session.recorder.bump("skipped_steps")
            self._leave_step(optimizer)

        return leave

    def part(self, name: str) -> Enter:
        gate = self._session.gate

        def enter(_args: object, _kwargs: object) -> Leave | None:
            tracker = self._session.idle_tracker()
            if tracker is None or not tracker.has_trained or tracker.optimizer_open:
                return None
            if tracker.flow:
                tracker.bridge()
            stages = tracker.stages
            stages.begin("optimizer", tracker.stream(), "")
            stages.begin(name, None, "")
            gate.busy = True
            return leave

        def leave(_result: object) -> None:
            gate.busy = False
            stages = gate.tracker.stages
            stages.end()
            stages.pause(True)

        return enter

    def _enter_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        session = self._session
        self._updates += 1
        if session.in_pass:
            session.stepped_in_backward = True
            return None
        tracker = session.idle_tracker()
        if tracker is None:
            return None
        tracker.optimizer_depth += 1
        if tracker.optimizer_depth == 1 and id(optimizer) in tracker.round:
            tracker.commit_step()
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            _open(tracker)
            return None
        closure = self._outside_the_optimizer(tracker, closure)
        if len(args) > 1:
            return (args[0], closure, *args[2:]), kwargs
        return args, {**kwargs, "closure": closure}

    def _outside_the_optimizer(self, tracker: Tracker, closure: Callable[..., Any]) -> Any:
        """A closure runs the forward and backward passes."""

        @functools.wraps(closure, updated=())
        def run(*args: Any, **kwargs: Any) -> Any:
            _pause(tracker)
            depth, tracker.optimizer_depth = tracker.optimizer_depth, 0
            result = closure(*args, **kwargs)  # if it raises, so does the step
            tracker.optimizer_depth = depth
            self._adapter.attempt(_open, tracker)
            return result

        return run

    def _leave_step(self, optimizer: Any) -> None:
        session = self._session
        tracker = session.gate.tracker
        if tracker.optimizer_depth == 0 or session.in_pass:
            return
        tracker.optimizer_depth -= 1
        if tracker.optimizer_depth > 0:
            return
        _pause(tracker)
        tracker.end_update(optimizer)


def _open(tracker: Tracker) -> None:
    if not tracker.optimizer_open:
        if tracker.flow:
            tracker.end_flow()
        tracker.stages.begin("optimizer", tracker.stream(), "")
        tracker.optimizer_open = True


def _pause(tracker: Tracker) -> None:
    if tracker.optimizer_open:
        tracker.optimizer_open = False
        tracker.stages.pause(True)
