"""The stages `forward`, `backward` and `eval`, and the work that they do."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _get_tracing_state
from torch.compiler import is_compiling

from stepwatch._auto import _batches
from stepwatch._auto._models import KnownModel
from stepwatch._auto._patching import FAILED, Adapter, Leave
from stepwatch._auto._session import Session
from stepwatch._auto._tracker import Tracker

_HOOKED_STEP = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__


def adapt(session: Session, adapter: Adapter) -> None:
    """Module hooks would be the public way. But global ones make `torch.compile` warn and slow
    every submodule, and a module's own break `torch.jit.script` and end up in its pickle."""
    passes = _Passes(session)
    adapter.wrap(torch.nn.Module, "__call__", passes.enter_module, unless=session.gate)
    adapter.wrap(torch.autograd, "backward", passes.enter_backward)
    adapter.wrap(torch.autograd, "grad", passes.enter_backward)


class _Passes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._finish_counting: Callable[[bool], None] | None = None

    def enter_module(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leave | None:
        session, module = self._session, args[0]
        model = session.models.get(id(module))
        if model is not None and not model.has_weights and session.gate.tracker.device is None:
            return None
        tracker = session.idle_tracker()
        if tracker is None or session.in_pass or _is_traced_or_updating(tracker):
            return None
        model = model or session.recogniser.meet(module)
        if not model.has_weights:
            # A loss's time on the host is bridged anyway. On a device it needs events of its own.
            on_device = tracker.flow == "forward" and tracker.device is not None
            return _enter_piece(tracker) if on_device else None
        tracker.device = model.accelerator()
        if tracker.generation is not None:
            return tracker.generation.enter_module(module, args[1:], kwargs)
        has_grad = is_grad_enabled()
        if (tracker.aside or not (has_grad and tracker.in_step)) and self._is_eval(
            tracker, model, module
        ):
            return self._enter_eval(tracker)
        if has_grad and (tracker.has_trained or session.optimizers.alive):
            return self._enter_training(tracker, model, args, kwargs)
        if not (tracker.in_step and session.optimizers.alive):
            tracker.open("forward")
            return tracker.close
        return _enter_piece(tracker)  # of a teacher, or of a frozen encoder

    def _is_eval(self, tracker: Tracker, model: KnownModel, module: Any) -> bool:
        if tracker.aside:
            return True
        if is_grad_enabled():
            return model.has_left_training()
        if tracker.flow == "eval":
            return True
        if tracker.in_step and module.training:
            return False  # as when a GAN makes its fakes
        return model.trained_mode is not None or self._session.optimizers.hold_weights_of(module)

    def _enter_eval(self, tracker: Tracker) -> Leave:
        loaders = self._session.loaders
        if tracker.last_loader is not None:
            loaders.evaluated_on.add(tracker.last_loader)
            # Until one is known for training it may be this, as with pseudo-labels.
            if loaders.trained_on:
                tracker.last_loader = None
        tracker.open_in_eval("forward")
        return tracker.close_in_eval

    def _enter_training(
        self, tracker: Tracker, model: KnownModel, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Leave:
        session, module = self._session, args[0]
        if not tracker.in_step and not tracker.has_trained:
            tracker.start_over()
        tracker.in_step = True
        tracker.last_rows = None
        if tracker.flow:
            tracker.bridge()
        tracker.open("forward")
        model.trained_mode = module.training
        session.last_trained = model
        if model.reducer is not None and model.reducer().require_backward_grad_sync:
            tracker.reduces = True
        batch = _batches.describe(args[1:], kwargs, model.token_parameters)
        tracker.forwards.append((model, batch))
        if not model.examined:
            self._finish_counting = session.recogniser.examine(model, batch, args[1:], kwargs)
        session.in_pass = tracker
        return self._leave_training

    def _leave_training(self, output: Any) -> None:
        session = self._session
        session.in_pass = None
        if self._finish_counting is not None:
            finish, self._finish_counting = self._finish_counting, None
            finish(output is not FAILED)
        session.gate.tracker.pause("forward")

    def enter_backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leave | None:
        session = self._session
        tracker = session.idle_tracker()
        if tracker is None or session.in_pass or _is_traced_or_updating(tracker):
            return None
        loss: Any = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
        if isinstance(loss, (tuple, list)) and loss:
            loss = loss[0]
        if tracker.flow == "forward" or tracker.last_rows is not None:
            # With no module call in sight, as in a compiled step, all since the fetch is forward.
            tracker.stages.claim("forward")
            tracker.flow = "forward"
        if not tracker.forwards and isinstance(loss, Tensor):
            tracker.device = None if loss.is_cpu or loss.is_meta else loss.device
        if not tracker.in_step and not tracker.has_trained:
            tracker.start_over()
        tracker.in_step = tracker.has_trained = True
        if tracker.last_loader is not None:
            session.loaders.trained_on.add(tracker.last_loader)
            tracker.last_loader = None

        reduces, tracker.reduces = tracker.reduces and isinstance(loss, Tensor), False
        tracker.open("backward", then="communication" if reduces else "")
        hook = _hand_over_at_the_end(tracker, loss) if reduces and loss.requires_grad else None
        _count_work(tracker)
        session.in_pass = tracker

        def leave(_result: Any) -> None:
            session.in_pass = None
            if hook is not None:
                hook.remove()
            tracker.close()
            if kwargs.get("create_graph"):
                tracker.flow = "forward"  # a penalty on these gradients is part of the loss
            if session.stepped_in_backward:
                session.stepped_in_backward = False
                tracker.stages.commit_step()
                tracker.hold_step(complete=True)

        return leave


def _is_traced_or_updating(tracker: Tracker) -> bool:
    if is_compiling() or _get_tracing_state():
        return True
    return tracker.optimizer_open and _is_inside_optimizer_step()


def _is_inside_optimizer_step() -> bool:
    """One that is open may also have raised: torch then calls no hook."""
    return any(frame.f_code is _HOOKED_STEP for frame, _line in traceback.walk_stack(None))


def _enter_piece(tracker: Tracker) -> Leave:
    tracker.bridge()
    tracker.open("forward")
    return lambda _output: tracker.pause("forward")


def _hand_over_at_the_end(tracker: Tracker, loss: Any) -> Any:
    """DDP waits for its reduction in a callback that it queues late in the pass. One that is queued
    first runs just before it, and leaves the reduction and the user's own hook as they are."""

    def hand_over() -> None:
        tracker.stages.hand_over(tracker.stream())

    def queue(_gradient: Any) -> None:
        torch.autograd.Variable._execution_engine.queue_callback(hand_over)

    return loss.register_hook(queue)


def _count_work(tracker: Tracker) -> None:
    """Only now, because a forward pass with no backward pass has trained nothing."""
    stages = tracker.stages
    if tracker.last_rows is not None:
        stages.work("training", (), None, None, _samples(tracker, tracker.last_rows), None)
        tracker.last_rows = None
    while tracker.forwards:
        model, batch = tracker.forwards.popleft()
        lengths, flops = model.cost_of(batch)
        if tracker.lead is None:
            tracker.lead = model
        if model is not tracker.lead:
            stages.work("training", lengths, None, None, None, flops)
            continue
        samples = _samples(tracker, batch.rows)
        stages.work("training", lengths, batch.tokens, batch.positions, samples, flops)


def _samples(tracker: Tracker, rows: int | None) -> int | None:
    """A batch that goes through the model twice still has only its own samples."""
    if rows is None or tracker.unspent_rows is None:
        return rows
    rows = min(rows, tracker.unspent_rows)
    tracker.unspent_rows -= rows
    return rows
