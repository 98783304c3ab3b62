"""Counts the samples, tokens and FLOPs of one thread's loop. See docs/reference/automatic.md."""

from __future__ import annotations

from typing import Any

from torch import is_grad_enabled
from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto.torch.models import KnownModel
from stepwatch._auto.torch.work import batches, host_values
from stepwatch._auto.torch.work.flops import Flops
from stepwatch._auto.torch.work.graph_work import GraphWork
from stepwatch._auto.torch.work.inference import InferenceWork, SharedCounts
from stepwatch._auto.torch.work.traits import KnownTraits, ModelTraits


class WorkCounter(_core.TrainingWork):
    """Tensors are read with torch functions off, so that no mode or subclass sees it."""

    def __init__(
        self, recorder: _core.Recorder, stages: _core.Stages, shared: SharedCounts
    ) -> None:
        self._recorder = recorder
        self._inference = InferenceWork(recorder, stages, shared)
        self.leave_batch = self._inference.leave_batch
        self.end_inference = self._inference.end_pass
        self._flops = Flops(recorder, stages)
        self._traits = KnownTraits()
        super().__init__(self._flops, self._inference, batches.rows_of)

    def begin_inference(self, model: KnownModel, args: Any, kwargs: dict[str, Any]) -> None:
        if self._is_open:  # since a batch that might have been trained on
            self._start_over()
        self._inference.begin_pass(model, args, kwargs)

    def generated(self) -> None:
        self._flops.leave_out("generation")

    def begin_capture(self, graph: GraphWork) -> None:
        host_values.forget_sources()  # a graph's masks will hold other values at each replay
        self.suspend()
        graph.begin()

    def capture_pass(
        self, graph: GraphWork, model: KnownModel, args: Any, kwargs: dict[str, Any]
    ) -> None:
        with DisableTorchFunction():
            traits = self._traits_of(model)
            if is_grad_enabled():
                graph.passes.append((traits, self._describe(traits, args, kwargs)))
            names = traits.token_parameters
            graph.first_batch = graph.first_batch or batches.describe(args, kwargs, names)

    def end_capture(self, graph: GraphWork) -> None:
        graph.end()
        self.resume()

    def close(self) -> None:
        self._inference.end_pass(False, False, False)
        self._start_over()

    def _traits_of(self, model: KnownModel) -> ModelTraits:
        traits = self._traits.of(model, self._recorder)
        self._flops.meter.every_thread |= traits.uses_threads
        return traits

    def _describe(self, traits: ModelTraits, args: Any, kwargs: dict[str, Any]) -> _core.Batch:
        if not traits.is_placed:
            self._flops.place(traits)
        return batches.describe(args, kwargs, traits.token_parameters, traits.has_decoder)
