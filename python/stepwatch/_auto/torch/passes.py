"""Reports the passes of models, forward and backward."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _get_tracing_state
from torch.autograd.graph import GradientEdge
from torch.compiler import is_compiling

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.generation.costs import SharedCosts
from stepwatch._auto.generation.decode_loops import DecodeLoops
from stepwatch._auto.loop import Loop
from stepwatch._auto.protocols import End
from stepwatch._auto.session import Session
from stepwatch._auto.torch import collectives
from stepwatch._auto.torch.facts import note
from stepwatch._auto.torch.facts.autograd_graph import AutogradGraph
from stepwatch._auto.torch.facts.settings import Settings
from stepwatch._auto.torch.graphs import Graphs
from stepwatch._auto.torch.models import KnownModel, Models
from stepwatch._auto.torch.streams import streams_of
from stepwatch._auto.torch.transfers import follow_device
from stepwatch._auto.turns import InferredModel

_HOOKED_STEP = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_KEEP_GRAPH, _CREATE_GRAPH = 3, 4  # their places among the arguments of the engine's `run_backward`


class Passes:
    def __init__(self, session: Session, models: Models, graphs: Graphs) -> None:
        self.graphs = graphs
        # While a loop generates, its passes are reported to this instead.
        self.generations: dict[Loop, Callable[[Any, Any, dict[str, Any]], End]] = {}
        self.updated_in_backward = False
        self.settings = Settings(session)
        self.costs = SharedCosts(session.recorder)
        self._decode_loops = DecodeLoops(self.costs)
        self._autograd_graph = AutogradGraph(session.facts)
        self._session = session
        self._models = models
        self.reduces = False  # the next backward pass ends in DDP's reduction

    def adapt(self, session: Session, adapter: Adapter) -> None:
        """Module hooks would be the public way. But global ones make `torch.compile` warn and slow
        every submodule, and a module's own break `torch.jit.script` and end up in its pickle."""
        self._attempt = adapter.attempt
        adapter.wrap(torch.nn.Module, "__call__", self._begin_module, unless=session.thread)
        adapter.watch(torch._C._ImperativeEngine.run_backward, self._begin_backward)

    def _begin_module(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        session, module = self._session, args[0]
        model = self._models.by_id.get(id(module))
        if model is not None and not (model.has_weights or model.has_packed_weights):
            return None
        if (captured := self.graphs.capturing) and captured.is_idle and not is_compiling():
            model = model or self._models.register(module)
            return captured.begin_pass(model, args[1:], kwargs) if model.has_weights else None
        loop = session.idle_loop()
        if loop is None or session.in_pass or _is_traced_or_updating(loop):
            return None
        if model is None:
            collectives.learn_rank()
            model = self._models.register(module)
        if not (model.has_weights or (model.has_packed_weights and loop.infers)):
            return None
        follow_device(session, loop, model.streams())
        self.settings.passes_until_look -= 1
        if self.settings.passes_until_look < 0:
            note(session, self.settings.look, model)
        if self._autograd_graph.wants_inputs:
            note(session, self._autograd_graph.see_inputs, module, args[1:], kwargs)
        if self.generations and loop in self.generations:
            return self.generations[loop](module, args[1:], kwargs)
        has_grad = is_grad_enabled()
        may_decode = loop.only_infers(model, has_grad) and not model.uses_threads
        if may_decode and (end := self._decode_loops.begin_pass(loop, model, args[1:], kwargs)):
            return end
        end = loop.begin_pass(model, has_grad, args[1:], kwargs, _is_later_part(model))
        if not ((has_grad and loop.is_training) or (model.uses_threads and loop.infers)):
            return end
        if model.reducer is not None and model.reducer().require_backward_grad_sync:
            self.reduces = True
        session.in_pass = True

        def end_pass(output: Any) -> None:
            session.in_pass = False
            end(output)

        return end_pass

    def begin_compiled_call(
        self, inferred: InferredModel, modules: Iterable[Any], args: Any, kwargs: dict[str, Any]
    ) -> End | None:
        """Of a function that can reach these `modules`."""
        loop = self._session.idle_loop()
        if loop is None or not loop.infers or loop.inference.is_generating or is_compiling():
            return None
        known = (
            self._models.by_id.get(id(each)) or self._models.register(each) for each in modules
        )
        model = next((each for each in known if each.has_weights), None)
        if model is None or (is_grad_enabled() and model.is_in_training_mode()):
            return None
        follow_device(self._session, loop, model.streams())
        return loop.begin_inference(model, args, kwargs, inferred)

    def _begin_backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        session = self._session
        outputs = args[1] if len(args) > 1 else kwargs["tensors"]
        loss: Any = outputs[0] if outputs and isinstance(outputs[0], Tensor) else None
        if (captured := self.graphs.capturing) and captured.is_idle and not is_compiling():
            return captured.begin_backward(loss)
        loop = session.idle_loop()
        if loop is None or session.in_pass or _is_traced_or_updating(loop):
            return None
        create_graph = args[_CREATE_GRAPH] if len(args) > _CREATE_GRAPH else kwargs["create_graph"]
        if loss is not None and session.program.last_trained is None:
            follow_device(session, loop, streams_of(loss))
        reduces = self.reduces and not create_graph and _first_hook(outputs)
        keeps = args[_KEEP_GRAPH] if len(args) > _KEEP_GRAPH else kwargs.get("keep_graph")
        end_look = None
        if loop.steps_ended >= self._autograd_graph.next_step or self.settings.wants_backward():
            end_look = note(session, self._see_backward, loop, loss, keeps, create_graph)
        end = loop.begin_backward(bool(create_graph), "communication" if reduces else "")
        hook = None
        if reduces:
            self.reduces = False
            hook = _hand_over_at_the_end(self._attempt, loop, reduces)
        session.in_pass = True

        def end_backward(result: Any) -> None:
            session.in_pass = False
            if hook is not None:
                hook.remove()
            if end_look is not None:
                note(session, end_look, result)
            end(result)
            if self.updated_in_backward:
                self.updated_in_backward = False
                loop.updated_unseen()

        return end_backward

    def _see_backward(self, loop: Loop, loss: Any, keeps: bool, differentiates: bool) -> End | None:
        self.settings.see_backward()
        if loss is None or differentiates:
            return None
        return self._autograd_graph.see_backward(loop.steps_ended, loss, keeps)


def _is_later_part(model: KnownModel) -> bool:
    owner = model.owner
    return owner is not None and owner.first_part is not None and owner.first_part() is not model


def _is_traced_or_updating(loop: Loop) -> bool:
    if is_compiling() or _get_tracing_state():
        return True
    return loop.is_updating and _is_inside_optimizer_step()


def _is_inside_optimizer_step() -> bool:
    """One that is open may also have raised: torch then calls no hook."""
    return any(frame.f_code is _HOOKED_STEP for frame, _line in traceback.walk_stack(None))


def _first_hook(outputs: Any) -> Any:
    """What registers a hook that runs as the backward pass from these `outputs` begins."""
    root = outputs[0] if outputs else None
    if isinstance(root, GradientEdge):  # of a pipeline's stage, which has freed its output
        return root.node.register_prehook
    if not isinstance(root, Tensor) or not root.requires_grad:
        return None
    return root.grad_fn.register_prehook if root.grad_fn else root.register_hook


def _hand_over_at_the_end(attempt: Callable[..., Any], loop: Loop, register_hook: Any) -> Any:
    """DDP waits for its reduction in a callback that it queues late in the pass. One that is queued
    first runs just before it, and leaves the reduction and the user's own hook as they are."""

    def hand_over() -> None:
        loop.stages.hand_over(loop.stream())

    def queue(_gradients: Any) -> None:
        torch.autograd.Variable._execution_engine.queue_callback(lambda: attempt(hand_over))

    return register_hook(queue)
