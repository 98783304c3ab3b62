"""What counting needs to know of a model, found once or kept up to date at a fixed cost."""

from __future__ import annotations

import inspect
import itertools
import weakref
from typing import Any

from torch import nn

from stepwatch._auto.torch.models import KnownModel, full_size, is_kind, unwrapped
from stepwatch._auto.torch.work import huggingface, settings
from stepwatch._core import Model, ModelFacts, Recorder

_MOST_FORMULAS = 4
_numbers = itertools.count()


class KnownTraits:
    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[KnownModel, ModelTraits] = (
            weakref.WeakKeyDictionary()
        )

    def of(self, model: KnownModel, recorder: Recorder) -> ModelTraits:
        traits = self._known.get(model)
        if traits is None:
            traits = self._known[model] = ModelTraits(model)
            # A copy of the keys, since another thread may add one.
            alive = (self._known[key] for each in self._known.keyrefs() if (key := each()))
            if used := set().union(*(each.accelerators for each in alive)):
                recorder._suggest({"devices": len(used)})
        return traits


class ModelTraits(ModelFacts):
    def __init__(self, model: KnownModel) -> None:
        super().__init__()
        module: Any = model.module()
        parts = list(module.modules())
        self.model = weakref.ref(model)
        self.number = next(_numbers)
        has_table = any(map(_is_table, parts))
        self.token_parameters = _parameter_names(module) if has_table else None
        self._takes_tokens = has_table
        self.is_table = isinstance(module, nn.Embedding)
        self.has_decoder = has_table and huggingface.is_encoder_decoder(module)
        self.uses_threads = model.uses_threads
        self.may_be_time_first = any(vars(part).get("batch_first") is False for part in parts)
        self.is_time_first = vars(unwrapped(module)).get("batch_first") is False
        self.accelerators = settings.accelerators_of(module)
        self._formulas: dict[int, Model | None] = {}
        self.read_weights()

    def learn_axes(self, shape: Any, sequence_length: int) -> None:
        """A model with a time-first layer may still take batches first, and transpose them."""
        if len(shape) > 1 and shape[0] != shape[1] and sequence_length in shape[:2]:
            self.is_time_first = shape[0] == sequence_length

    def read_weights(self) -> None:
        module = self._module()
        layers = [] if module is None else [part for part in module.modules() if part._parameters]
        sizes = [_size(weight) for layer in layers for weight in layer._parameters.values()]
        self.trainable = hash((*sizes, self._read_flags(layers)))

    def formula(self) -> Model | None:
        if self.trainable not in self._formulas:
            if len(self._formulas) > _MOST_FORMULAS:
                self._formulas.clear()
            module = self._module()
            shape = None if module is None else huggingface.recognise(module, training=True)
            self._formulas[self.trainable] = shape
        return self._formulas[self.trainable]

    def _module(self) -> Any:
        model = self.model()
        return None if model is None else model.module()


def _is_table(module: Any) -> bool:
    if is_kind(module, "InterpreterModule"):  # as in the stages of a pipeline that was traced
        return any("aten.embedding." in str(node.target) for node in module.graph.nodes)
    return isinstance(module, nn.Embedding) or is_kind(module, "VocabParallelEmbedding")


def _size(weight: Any) -> int:
    return 0 if weight is None or nn.parameter.is_lazy(weight) else full_size(weight)


def _parameter_names(module: Any) -> list[str]:
    try:
        return list(inspect.signature(unwrapped(module).forward).parameters)
    except (AttributeError, TypeError, ValueError):
        return []
