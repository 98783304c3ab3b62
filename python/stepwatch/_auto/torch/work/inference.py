"""Counts the samples, tokens and FLOPs of passes that train nothing."""

from __future__ import annotations

from typing import Any

from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto.protocols import Pipeline
from stepwatch._auto.torch.models import KnownModel
from stepwatch._auto.torch.work import batches
from stepwatch._auto.torch.work.flops import Flops
from stepwatch._auto.torch.work.graph_work import GraphWork
from stepwatch._auto.torch.work.traits import KnownTraits, ModelTraits


class SharedCounts:
    """What all threads have learnt, since a server may start a thread for each request."""

    def __init__(self) -> None:
        self.traits = KnownTraits()
        self.unused: list[Flops] = []  # a pass has one to itself


class InferenceWork:
    def __init__(
        self, recorder: _core.Recorder, stages: _core.Stages, shared: SharedCounts
    ) -> None:
        self.flops: Flops | None = None  # during a pass
        self.pipeline: Pipeline | None = None
        self._recorder = recorder
        self._stages = stages
        self._shared = shared
        self._pass: tuple[ModelTraits, _core.Batch] | None = None
        self._unspent_rows: int | None = None  # fetched, and not yet counted as samples

    def fetched(self, rows: int | None) -> None:
        self._unspent_rows = None if rows is None else rows + (self._unspent_rows or 0)

    def leave_batch(self) -> None:
        self._unspent_rows = None

    def begin_pass(self, model: KnownModel, args: Any, kwargs: dict[str, Any]) -> None:
        """Or a later part of the open one."""
        with DisableTorchFunction():
            traits = self._shared.traits.of(model, self._recorder)
            flops = self.flops or self._take_flops(traits)
            if flops.pipeline is not self.pipeline:
                flops.follow(self.pipeline)
            if not traits.is_placed:
                flops.place(traits)
            if self._pass is None:
                batch = batches.describe(args, kwargs, traits.token_parameters, traits.has_decoder)
                self._pass = traits, batch
                flops.meter.watch.sequence_length = 0
        flops.meter.every_thread |= traits.uses_threads
        flops.begin_call(_core.Signature(traits.number, args, kwargs))

    def replayed(self, graph: GraphWork, is_part: bool) -> None:
        if self.flops is not None:
            self.flops.replayed(graph)
            if not is_part and self._pass is not None and graph.first_batch is not None:
                self._pass = self._pass[0], graph.first_batch

    def end_pass(self, succeeded: bool, has_samples: bool, has_tokens: bool) -> None:
        flops, this, self.flops, self._pass = self.flops, self._pass, None, None
        if flops is None:
            return
        if succeeded and this is not None:
            traits, batch = this
            if traits.may_be_time_first and flops.meter.watch.is_on:
                traits.learn_axes(batch.shape, flops.meter.watch.first_sequence_length())
            flops.add([this], is_one_call=False)
            tokens = (batch.tokens, batch.positions) if has_tokens else (None, None)
            flops.end_update(*tokens, self._samples_of(traits, batch) if has_samples else None)
        flops.meter.watch.stop()
        flops.start_over()
        self._shared.unused.append(flops)

    def _samples_of(self, traits: ModelTraits, batch: _core.Batch) -> int | None:
        shape, rows = batch.shape, batch.rows
        if traits.is_time_first and len(shape) > 1:
            return shape[1]
        if len(shape) == 1 and traits.token_parameters is None:
            rows = 1  # a lone vector
        if self._unspent_rows is None or rows is None:
            return rows
        rows = min(rows, self._unspent_rows)  # the rest are crops or views of those
        self._unspent_rows -= rows
        return rows

    def _take_flops(self, traits: ModelTraits) -> Flops:
        try:
            self.flops = self._shared.unused.pop()
        except IndexError:
            self.flops = Flops(self._recorder, self._stages, "prefill")
            self.flops.place(traits)
        return self.flops
