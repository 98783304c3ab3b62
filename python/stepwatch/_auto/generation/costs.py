"""The FLOPs and bytes of the passes in a step of generation: by formula, or else by watching."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto.generation.forward_pass import CACHES, INPUTS, ForwardPass, shape_of
from stepwatch._auto.torch.models import KnownModel
from stepwatch._auto.torch.work import batches, huggingface, settings
from stepwatch._auto.torch.work.operators import OperatorWatch

_COST_NOTHING = frozenset((*CACHES, "position_ids", "cache_position", "token_type_ids"))
_IN_THE_FORMULA = _COST_NOTHING | {*INPUTS, "attention_mask", "use_cache", "return_dict"}
_TOLERANCE = 0.01  # between the parameters of a model and those of its config


class _Watched(threading.local):
    watch: OperatorWatch | None = None


watched_pass = _Watched()  # this thread's, which a compilation inside it suspends


class Counted:
    """A model as it is now. Early exit changes its layers, and the program its dtype."""

    def __init__(self, model: KnownModel, has_formula: bool) -> None:
        self.model = weakref.ref(model)
        self.settings: dict[str, Any] | None = None  # once a pass has shown its dtype
        self.formula = _formula_of(model.module()) if has_formula else None
        self.has_encoder = self.formula is not None and self.formula.shape["encoder_layers"] != 0
        self._after_encoder: tuple[int, _core.Model | None] = 0, None  # the last length, and that

    def formula_for(self, shape: ForwardPass, kwargs: dict[str, Any]) -> _core.Model | None:
        if self.formula is None or not _has_only_text(kwargs):
            return None
        if not self.has_encoder:
            return self.formula
        # Without a cache the formula includes the encoder, which `generate` runs apart.
        with DisableTorchFunction():
            encoded = shape_of(batches.first_tensor(kwargs.get("encoder_outputs")))
        if not shape.cached or len(encoded) != 3:
            return None
        length, formula = self._after_encoder
        if length != encoded[1]:
            formula = self.formula.replace(encoder_length=encoded[1])
            self._after_encoder = encoded[1], formula
        return formula


class SharedCosts:
    """What all threads have learnt, since a program that streams has a thread for each call."""

    def __init__(self, recorder: _core.Recorder) -> None:
        self.recorder = recorder
        self.known: weakref.WeakKeyDictionary[KnownModel, dict[object, Counted]] = (
            weakref.WeakKeyDictionary()
        )
        self._unused: list[Costs] = []

    def take(self, stages: _core.Stages) -> Costs:
        try:
            costs = self._unused.pop()
        except IndexError:
            return Costs(self, stages)
        costs.stages = stages
        return costs

    def give_back(self, costs: Costs) -> None:
        self._unused.append(costs)


class Costs:
    """For one generation at a time."""

    def __init__(self, shared: SharedCosts, stages: _core.Stages) -> None:
        self.stages = stages
        self._recorder, self._known = shared.recorder, shared.known
        self._meter = _core.FlopsMeter(OperatorWatch())
        self._generating: Counted | None = None  # whose device and dtype the recorder has
        self._is_given = False  # by the program
        self._by_formula: list[tuple[_core.Model | None, ForwardPass]] = []
        self._watched: float | None = 0
        self._note = ""

    def counted(self, model: KnownModel, *, decodes: bool = True) -> Counted:
        """Only a model that `decodes` can have a formula."""
        config, weight = vars(model.module()).get("config"), model.weight()
        with DisableTorchFunction():
            state = None if weight is None else (weight.dtype, weight.device)
            key = decodes, state, getattr(config, "__dict__", {}).get("num_hidden_layers")
            states = self._known.setdefault(model, {})
            if key not in states:
                states[key] = Counted(model, decodes)
        return states[key]

    def follow(self, generating: Counted) -> None:
        self._is_given = self._recorder._has_own_flops()
        if generating is not self._generating:
            self._generating = generating
            if generating.settings is not None:
                self._recorder._suggest(generating.settings)

    def begin_pass(
        self, counted: Counted, shape: ForwardPass | None, args: Any, kwargs: dict[str, Any]
    ) -> Callable[[], None] | None:
        """Return what to call at its end, if it is watched. `shape` is read as the step ends."""
        is_generating = counted is self._generating
        wants_dtype = is_generating and counted.settings is None
        if self._is_given:
            if is_generating and shape is not None:
                self._by_formula.append((None, shape))
        elif shape is not None and (formula := counted.formula_for(shape, kwargs)) is not None:
            self._by_formula.append((formula, shape))
        else:
            return self._watch(counted, shape, args, kwargs, wants_dtype)
        if not wants_dtype:
            return None
        watch = self._meter.watch
        watch.dtypes.clear()
        watch.start(False)

        def end() -> None:
            watch.stop()
            watch.hidden.clear()  # the formula has their products
            self._place(counted)

        return end

    def miss_pass(self) -> None:
        self._watched = None

    def end_step(self) -> None:
        if self._watched is not None:
            for formula, shape in self._by_formula:
                self.stages.model_pass(formula, *shape.lengths())
        if self._watched != 0 and not self._is_given:
            self.stages.work("decode", (), None, None, None, self._watched)
            self._explain()
            if self._meter.end_update():
                self.stages.exclude_step()
        self.drop()

    def drop(self) -> None:
        self._by_formula.clear()
        self._watched = 0

    def _watch(
        self, counted: Counted, shape: ForwardPass | None, args: Any, kwargs: Any, places: bool
    ) -> Callable[[], None]:
        meter = self._meter
        inputs = {name: value for name, value in kwargs.items() if name not in _COST_NOTHING}
        if shape is None:
            call = _core.Signature(counted, args, inputs)
        else:  # with an empty cache, cross-attention computes its keys too
            context = shape.rows, shape.cached + shape.tokens
            call = _core.Signature((counted, shape.cached == 0), args, inputs, context)
        if places:
            meter.watch.dtypes.clear()
        meter.begin_call(call)
        watched_pass.watch = meter.watch

        def end() -> None:
            watched_pass.watch = None
            meter.pause()
            if meter.total is None or self._watched is None:
                self._watched = None
            else:
                self._watched += meter.total.model
            meter.start_over()
            if places:
                self._place(counted)

        return end

    def _place(self, counted: Counted) -> None:
        """The weights do not tell the dtype, if the model casts them or turns autocast on."""
        model: Any = counted.model()
        with DisableTorchFunction():
            devices = max(len(settings.accelerators_of(model.module())), 1)
            found = settings.place(model, self._meter.watch.dtypes) | {"devices": devices}
        if counted.formula is not None and not (self._is_given or counted.has_encoder):
            found["model"] = counted.formula
        counted.settings = found
        self._recorder._suggest(found)

    def _explain(self) -> None:
        watch, note = self._meter.watch, ""
        if self._watched is None:
            note = watch.why_unavailable or "a pass of generation could not be watched"
        elif watch.hidden:
            note = f"it leaves out any matmuls in {', '.join(sorted(watch.hidden))}"
        if note != self._note:
            self._note = note
            self.stages.note_flops(note, self._watched is not None and bool(note))


def _formula_of(module: Any) -> _core.Model | None:
    formula = huggingface.recognise(module, training=False)
    if formula is None or not formula.shape["causal"]:
        return None
    config = getattr(getattr(module, "config", None), "__dict__", {})
    if config.get("quantization_config") or formula.shape["language_model_only"]:
        return formula  # its weights are packed, or are also those of other encoders
    # A config says nothing of adapters, or of layers that the program has removed.
    parameters = sum(weight.numel() for weight in module.parameters())
    return formula if abs(parameters - formula.parameters) <= _TOLERANCE * parameters else None


def _has_only_text(kwargs: dict[str, Any]) -> bool:
    """And no images, or states of an encoder to attend to."""
    for name in kwargs.keys() - _IN_THE_FORMULA:
        if isinstance(value := kwargs[name], torch.Tensor):
            with DisableTorchFunction():
                if value.is_floating_point():
                    return False
    return True
