"""What is known of each module that the program calls: where it runs, and what a batch costs."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from stepwatch._auto import _distributed, _huggingface
from stepwatch._auto._batches import Batch
from stepwatch._auto._wrappers import DDP, unwrapped
from stepwatch._peaks import device_name, dtype_name

if TYPE_CHECKING:
    from stepwatch._auto._session import Session


class KnownModel:
    def __init__(self, module: Any, forget: Callable[[Any], object]) -> None:
        self.module = weakref.ref(module, forget)
        weight = next(module.parameters(), None)
        self.has_weights = weight is not None
        self.weight: Any = weight
        reducers = (part for part in module.modules() if isinstance(part, DDP))
        self.reducer: Any = next(map(weakref.ref, reducers), None)
        self.token_parameters = _token_parameters(module) if self.has_weights else None
        self.trained_mode: bool | None = None  # its `training` in its last training pass
        self.examined = False
        self.is_configured = False  # the recorder counts its FLOPs from lengths
        self.flops_per_element: float | None = None

    def accelerator(self) -> Any:
        weight = self.weight
        return None if weight.is_cpu or weight.is_meta else weight.device

    def has_left_training(self) -> bool:
        module = self.module()
        return bool(self.trained_mode) and module is not None and not module.training

    def cost_of(self, batch: Batch) -> tuple[Sequence[int], float | None]:
        """Return the lengths that the recorder is to count, or else the FLOPs."""
        if batch.positions is not None and batch.lengths is None:
            return (), None
        if self.is_configured:
            return batch.lengths or (), None
        if self.flops_per_element is None:
            return (), None
        return (), self.flops_per_element * (batch.tokens or batch.size)


def _token_parameters(module: Any) -> list[str] | None:
    """The names of its forward's parameters, if it may take tokens."""
    if not any(isinstance(part, torch.nn.Embedding) for part in module.modules()):
        return None
    try:
        return list(inspect.signature(unwrapped(module).forward).parameters)
    except (TypeError, ValueError):
        return []


class Recogniser:
    """A failure here costs the MFU, and not the times."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._adapter = session.adapter("FLOPs", records=False)
        self._configured: KnownModel | None = None

    def meet(self, module: Any) -> KnownModel:
        models, key = self._session.models, id(module)

        def forget(_gone: object) -> None:
            if known := models.pop(key, None):
                known.weight = None  # a tracker may still hold the rest

        models[key] = KnownModel(module, forget)
        return models[key]

    def examine(
        self, model: KnownModel, batch: Batch, args: Any, kwargs: dict[str, Any]
    ) -> Callable[[bool], None] | None:
        """At a model's first training pass. What it returns is to be called after that pass."""
        model.examined = True
        self._session.learn_rank()
        return self._adapter.attempt(self._examine, model, batch, args, kwargs)  # type: ignore[no-any-return]

    def examine_generator(self, model: KnownModel) -> None:
        if self._configured is not model:
            self._adapter.attempt(self._configure, model, False)

    def _examine(
        self, model: KnownModel, batch: Batch, args: Any, kwargs: dict[str, Any]
    ) -> Callable[[bool], None] | None:
        recorder = self._session.recorder
        ranks = _distributed.ranks_to_a_batch(model.module(), model.reducer and model.reducer())
        if ranks > 1:
            recorder._suggest({"model_parallel": ranks})
        if batch.positions is not None and self._configure(model, True):
            return None
        recorder._suggest(_place(model, None))
        if batch.size == 0 or recorder._has_own_flops():
            return None
        from stepwatch._auto import _flops  # which is slow to import

        count = _flops.Count(model.module(), args, kwargs, lambda: self._session.has_compiled)
        # A rank with its own part of the weights has counted only its own part of the FLOPs.
        scale = 1 if _distributed.mesh_of(model.weight) is not None else ranks

        def record() -> None:
            flops, dtype = count.result()
            if flops:
                model.flops_per_element = flops * scale / batch.size
                recorder._suggest(_place(model, dtype))

        def finish(succeeded: bool) -> None:
            count.stop()
            model.examined = succeeded
            if succeeded:
                self._adapter.attempt(record)

        return finish

    def _configure(self, model: KnownModel, training: bool) -> bool:
        """The recorder holds one model. Any other is counted."""
        recorder, earlier = self._session.recorder, self._configured
        if recorder._has_own_flops():
            model.is_configured = earlier is None or earlier is model
        elif training and earlier is not None and earlier is not model and earlier.module():
            return False
        elif (shape := _huggingface.recognise(model.module(), training=training)) is not None:
            recorder._suggest({"model": shape})
            model.is_configured = True
        if model.is_configured:
            self._configured = model
            recorder._suggest(_place(model, None))
        return model.is_configured


def _place(model: KnownModel, counted_dtype: Any) -> dict[str, Any]:
    """The device and the dtype of its matrix products, as settings."""
    device = model.weight.device
    dtype = _mixed_dtype(device.type) or counted_dtype or _weight_dtype(model.module())
    if dtype == torch.float32 and device.type == "cuda" and _allows_tf32():
        dtype = "tf32"
    settings: dict[str, Any] = {"device": device_name(device)}
    try:
        settings["dtype"] = dtype_name(dtype) or None
    except ValueError:
        settings["device"] = f"{device.type} in {dtype}"  # for which there is no peak
    if isinstance(module := model.module(), torch.nn.DataParallel) and module.device_ids:
        settings["devices"] = len(module.device_ids)
    return settings


def _weight_dtype(module: Any) -> Any:
    floats = (each for each in module.parameters() if each.ndim > 1 and each.is_floating_point())
    return getattr(max(floats, key=lambda each: each.numel(), default=None), "dtype", None)


def _mixed_dtype(kind: str) -> Any:
    if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    # Accelerate, and so Trainer, turns autocast on inside the model's forward.
    state = sys.modules.get("accelerate.state")
    if state is not None and state.is_initialized():
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(
            state.AcceleratorState().mixed_precision
        )
    return None


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32) if precision is None else bool(precision == "tf32")
