"""What is known of each module that the program calls. No module or tensor is kept alive."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DisableTorchFunction

from stepwatch._auto import user_code
from stepwatch._auto.protocols import Streams, no_stream
from stepwatch._auto.torch.inferred import InferredModels
from stepwatch._auto.torch.streams import streams_of
from stepwatch._auto.turns import InferredModel

DDP = torch.nn.parallel.DistributedDataParallel
_FRAMES_SEARCHED = 3  # from a module's call up to the `forward` that made it
_MAX_NAMES = 16


def unwrapped(module: Any) -> Any:
    while isinstance(module, DDP | torch.nn.DataParallel) or _is_wrapper(module):
        module = next(module.children())
    return module


def is_kind(value: Any, *names: str) -> bool:
    """By the name of its class or a base, which needs no import of their package."""
    return any(kind.__name__ in names for kind in type(value).__mro__)


def _is_wrapper(module: Any) -> bool:
    children = module._modules
    if "module" in children:
        return is_kind(module, "DeepSpeedEngine", "Float16Module", "_BaseDataParallel")
    return "_orig_mod" in children or "_forward_module" in children


def full_shape(weight: Any) -> Sequence[int]:
    """Under ZeRO-3 a weight is empty between its uses."""
    shape: Sequence[int] = vars(weight).get("ds_shape") or weight.size()
    return shape


def full_size(weight: Any) -> int:
    return math.prod(full_shape(weight))


def _has_packed_weights(module: Any) -> bool:
    """As a quantized model has, or one that TorchScript has frozen. Neither can be trained."""
    if isinstance(module, torch.jit.RecursiveScriptModule) and not module._c.hasattr("training"):
        return True
    return any(".quantized." in type(part).__module__ for part in module.modules())


class KnownModel:
    def __init__(self, module: Any, models: Models) -> None:
        self.module = weakref.ref(module, functools.partial(models.forget, id(module)))
        self.name = ""
        self.trained_mode: bool | None = None
        # The model whose `forward` the program calls itself, so that only its parts are seen.
        self.owner: KnownModel | None = None
        self.first_part: weakref.ref[KnownModel] | None = None
        reducers = (part for part in module.modules() if isinstance(part, DDP))
        self.reducer: Any = next(map(weakref.ref, reducers), None)
        parallel = (part for part in module.modules() if isinstance(part, torch.nn.DataParallel))
        self.uses_threads = any(len(part.device_ids) > 1 for part in parallel)
        # The `train` and `eval` of DeepSpeed's engine set only its model's mode.
        is_engine = is_kind(module, "DeepSpeedEngine")
        self._with_mode = weakref.ref(unwrapped(module) if is_engine else module)
        self._is_optimized = models.is_optimized
        # Its holder, because a weak reference to a weight would break `torch.utils.swap_tensors`.
        self._holder: Callable[[], Any] = lambda: None
        self._weight_name = ""
        self._gradient: tuple[int, int] | None = None
        self.has_weights = self.weight() is not None
        self.has_packed_weights = not self.has_weights and _has_packed_weights(module)
        self._all_inferred = models.inferred
        self._inferred: tuple[InferredModel, bool | None] | None = None

    def inferred(self) -> tuple[InferredModel, bool | None]:
        if self._inferred is None:
            module = self.module()
            self._inferred = self._all_inferred.find(module, unwrapped(module))
        return self._inferred

    def weight(self) -> Any:
        holder, name = self._holder(), self._weight_name
        weights: Any = () if holder is None else holder._parameters  # in TorchScript, no dict
        weight = weights[name] if name in weights else None  # noqa: SIM401
        return self._find_weight() if weight is None else weight

    def streams(self) -> Streams:
        weight = None if self.has_packed_weights else self.weight()
        return no_stream if weight is None else streams_of(weight)

    def is_in_training_mode(self) -> bool:
        module = self._with_mode()
        return not self.has_packed_weights and (module is None or module.training)

    def is_optimized(self) -> bool:
        return self._is_optimized(self.module())

    def note_gradients(self) -> None:
        self._gradient = self._gradient_state()

    def has_cleared_gradients(self) -> bool:
        return self._gradient is None or self._gradient != self._gradient_state()

    def _gradient_state(self) -> tuple[int, int] | None:
        module = self.module()
        weights = () if module is None else module.parameters()
        with DisableTorchFunction():
            gradient = next((w.grad for w in weights if w.is_leaf and w.grad is not None), None)
            return None if gradient is None else (id(gradient), gradient._version)

    def _find_weight(self) -> Any:
        module = self.module()
        for part in () if module is None else module.modules():
            for name, weight in part._parameters.items():
                if weight is not None:
                    self._holder, self._weight_name = weakref.ref(part), name
                    return weight
        return None


class Models:
    def __init__(self, is_optimized: Callable[[Any], bool]) -> None:
        self.by_id: dict[int, KnownModel] = {}
        self.is_optimized = is_optimized
        self.inferred = InferredModels()

    def register(self, module: Any) -> KnownModel:
        model = self.by_id[id(module)] = KnownModel(module, self)
        if model.has_weights:
            whole = _enclosing_model(module)
            if whole is not None:
                model.owner = self.by_id.get(id(whole)) or self._register_enclosing(whole)
                model.owner.first_part = model.owner.first_part or weakref.ref(model)
            model.name = model.owner.name if model.owner else self._name(module)
        return model

    def forget(self, key: int, _gone: object) -> None:
        self.by_id.pop(key, None)

    def _register_enclosing(self, module: Any) -> KnownModel:
        model = self.by_id[id(module)] = KnownModel(module, self)
        model.name = self._name(module)
        return model

    def _name(self, module: Any) -> str:
        """Its class, after its variable if that is a global. A wrapper shares its model's name."""
        inner, others = unwrapped(module), list(self.by_id.values())
        for other in others:
            if other.name and (known := other.module()) is not None and unwrapped(known) is inner:
                return other.name
        name = type(inner).__name__
        for frame in user_code.frames():
            names = frame.f_globals
            if frame.f_code.co_name == "training_step":  # Lightning's module holds the models
                names = getattr(user_code.locals_of(frame).get("self"), "_modules", names)
            variables = (key for key, value in list(names.items()) if value is module)
            if variable := next(variables, None):
                name = f"{variable} ({name})"
                break
        taken = {other.name for other in others}
        numbered = (f"{name} {number}" for number in range(2, _MAX_NAMES))
        return next((each for each in (name, *numbered) if each not in taken), name)


def _enclosing_model(module: Any) -> Any:
    """The outermost module that holds this one and is running its `forward`."""
    whole, since_forward = None, 0
    for frame in user_code.frames():
        code = frame.f_code
        if code.co_name == "forward" and code.co_argcount:
            caller = user_code.locals_of(frame).get(code.co_varnames[0])
            if isinstance(caller, torch.nn.Module) and any(p is module for p in caller.modules()):
                whole, since_forward = caller, 0
        elif (since_forward := since_forward + 1) > _FRAMES_SEARCHED:
            break
    return whole
