"""Reports the optimizers' steps, and the calls that go with them."""

from __future__ import annotations

import functools
import gc
import weakref
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.torch.passes import Passes
from stepwatch._core import Optimizers


class KnownOptimizers:
    def __init__(self, keys: Optimizers) -> None:
        self._keys = keys
        self._alive: dict[int, weakref.ref[Any]] = {}

    def find_existing(self) -> None:
        kinds = [Optimizer]
        for kind in kinds:
            kinds += kind.__subclasses__()
        for each in gc.get_referrers(*kinds):  # an instance refers to its class
            if issubclass(type(each), Optimizer):
                self.key_of(each)

    def key_of(self, optimizer: Any) -> int:
        key = id(optimizer)
        if key not in self._alive:
            self._alive[key] = weakref.ref(optimizer, functools.partial(self._forget, key))
            self._keys.add(key)
        return key

    def hold_weights_of(self, module: Any) -> bool:
        own = {id(weight) for weight in module.parameters()}
        optimizers = [reference() for reference in list(self._alive.values())]
        groups = (group for each in optimizers for group in getattr(each, "param_groups", ()))
        return any(id(weight) in own for group in groups for weight in group["params"])

    def _forget(self, key: int, _gone: object) -> None:
        self._alive.pop(key, None)
        self._keys.forget(key)


def adapt(known: KnownOptimizers, passes: Passes, session: Session, adapter: Adapter) -> None:
    def note_new(args: tuple[Any, ...], _kwargs: object) -> None:
        known.key_of(args[0])

    def begin_part(name: str, _args: object, _kwargs: object) -> End | None:
        loop = session.idle_loop()
        return None if loop is None or session.in_pass else loop.begin_update_part(name)

    steps = _Steps(known, passes, session, adapter)
    known.find_existing()
    adapter.wrap(Optimizer, "__init__", note_new)
    adapter.on_removal(register_optimizer_step_pre_hook(steps.before_step).remove)
    adapter.on_removal(register_optimizer_step_post_hook(steps.after_step).remove)
    adapter.wrap(torch.amp.GradScaler, "step", steps.begin_scaled_step)
    for owner, name, part in (
        (Optimizer, "zero_grad", "zero_grad"),
        (torch.nn.Module, "zero_grad", "zero_grad"),
        (torch.nn.utils, "clip_grad_norm_", "clip"),
        (torch.nn.utils, "clip_grad_value_", "clip"),
        (torch.nn.utils, "get_total_norm", "clip"),
        (torch.nn.utils, "clip_grads_with_norm_", "clip"),
        (torch.amp.GradScaler, "unscale_", "unscale"),
    ):
        adapter.wrap(owner, name, functools.partial(begin_part, part))


def begin_outer_step(known: KnownOptimizers, session: Session, optimizer: Any) -> End | None:
    """Of a framework's optimizer, which steps any number of torch's inside."""
    loop = session.idle_loop()
    if loop is None or session.in_pass:
        return None
    key = known.key_of(optimizer)
    loop.begin_update(key)
    return lambda _result: loop.end_update(key)


class _Steps:
    def __init__(
        self, known: KnownOptimizers, passes: Passes, session: Session, adapter: Adapter
    ) -> None:
        self._known = known
        self._passes = passes
        self._session = session
        self._adapter = adapter
        self._updates = 0
        self._try_to_begin = adapter.guarded(self._begin_step)
        self._try_to_end = adapter.guarded(self._end_step)

    def before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_dynamo_compiling():
            return None
        return self._try_to_begin(optimizer, args, kwargs)

    def after_step(self, optimizer: Any, _args: object, _kwargs: object) -> None:
        if is_dynamo_compiling():
            self._session.updated_in_compiled_code = True  # which replays this with no graph break
        else:
            self._try_to_end(optimizer)

    def begin_scaled_step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End:
        """A step that is skipped for its gradients' overflow has still taken its time."""
        optimizer = args[1] if len(args) > 1 else kwargs["optimizer"]
        self._begin_step(optimizer, (), {})
        updates = self._updates

        def end(result: Any) -> None:
            if result is not FAILED and updates == self._updates:
                self._session.recorder.bump("skipped_steps")
            self._end_step(optimizer)

        return end

    def _begin_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._updates += 1
        if captured := self._passes.graphs.capturing:
            captured.begin_update(self._known.key_of(optimizer))
            return None
        if self._session.in_pass:
            self._passes.updated_in_backward = True
            return None
        loop = self._session.idle_loop()
        if loop is None:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        loop.begin_update(self._known.key_of(optimizer), callable(closure))
        if not callable(closure):
            return None
        recorded = self._adapter.recorded(closure, lambda *_: loop.begin_closure())
        closure = functools.update_wrapper(recorded, closure, updated=())
        if len(args) > 1:
            return (args[0], closure, *args[2:]), kwargs
        return args, {**kwargs, "closure": closure}

    def _end_step(self, optimizer: Any) -> None:
        if captured := self._passes.graphs.capturing:
            captured.end_update()
        elif not self._session.in_pass:
            self._session.thread.loop.end_update(id(optimizer))
