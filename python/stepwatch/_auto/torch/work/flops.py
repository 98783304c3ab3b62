"""Chooses between a model's formula and the count, and gives an update's work to the recorder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto.protocols import Pipeline
from stepwatch._auto.torch.work import settings
from stepwatch._auto.torch.work.batches import Batch
from stepwatch._auto.torch.work.graph_work import GraphWork
from stepwatch._auto.torch.work.meter import FlopsMeter
from stepwatch._auto.torch.work.operators import NOTHING, Count, Dtypes, has_generated_products
from stepwatch._auto.torch.work.sharing import Sharing, Split, declared_ranks, split_of
from stepwatch._auto.torch.work.signatures import Shapes
from stepwatch._auto.torch.work.traits import ModelTraits

# Between the formula and the count. With padding the count is further from the truth than that.
_TOLERANCE, _PADDED_TOLERANCE = 0.02, 0.05
_MAX_NAMED = 3


class Flops:
    def __init__(
        self,
        recorder: _core.Recorder,
        stages: _core.Stages,
        kind: Literal["training", "prefill"] = "training",
    ) -> None:
        self._kind = kind
        self.meter = FlopsMeter()
        self.has_missed_forward = False
        self._recorder = recorder
        self._stages = stages
        self._is_given: bool | None = None  # by the program; asked once in each update
        self._lengths: list[int] = []  # of this update's sequences that the formula counts
        self._count: Count | None = NOTHING  # of the rest
        self._added = NOTHING  # the part of the meter's total that is in one of those
        self._formula: _core.Model | None = None  # that the recorder has
        # The one that the program's own formula is taken to be of.
        self._given_model: ModelTraits | None = None
        self._placed: Callable[[], Any] = lambda: None  # the last model that was
        self._dtypes: Dtypes = defaultdict(
            float
        )  # of the updates that were watched, the later ones most
        self._settings: dict[str, Any] = {}  # that follow from them
        self._wants_dtypes = True
        self._replayed: Count | None = NOTHING  # by graphs, whose operators no watch sees again
        self.pipeline: Pipeline | None = None
        self._split = Split()
        self._sharing: Sharing | None = None  # while other ranks work on this one's batch
        self._note = ""
        self._left_out: set[str] = set()
        self._was_absent = self._has_unseen_graph = False

    def place(self, traits: ModelTraits) -> None:
        """At a model's first training pass, where autocast is as the model has it."""
        model: Any = traits.model()
        split = split_of(model, self.pipeline)
        # Of the models that begin in one update, such as a rank's stages, some may not be split.
        self._split = max(self._split, split) if self._wants_dtypes else split
        traits.is_placed, self._placed, self._wants_dtypes = True, traits.model, True
        self._share()
        self._dtypes.clear()
        self._suggest_place()

    def follow(self, pipeline: Pipeline | None) -> None:
        if pipeline != self.pipeline:
            before, self.pipeline = self.pipeline, pipeline
            if (model := self._placed()) and None in (before, pipeline):
                self._split = split_of(model, pipeline)
            self._share()

    def begin_call(self, kind: object, shapes: Shapes, detail: int) -> None:
        if self._is_given is None:
            self._is_given = self._recorder._has_own_flops()
        if not self._is_given:
            self.meter.begin_call(kind, shapes, detail)
        elif self._wants_dtypes and not self.meter.watch.is_on:  # which no formula tells
            self.meter.watch.start(self.meter.every_thread)

    def replayed(self, graph: GraphWork) -> None:
        if graph.count is None:
            self._replayed = None
        elif self._replayed is not None:
            self._replayed = self._replayed.plus(graph.count)
        if graph.watch.calls:  # its first replay
            graph.watch.calls, self._was_absent = 0, True
            self.meter.watch.hidden |= graph.watch.hidden
            self.meter.watch.has_dtensors |= graph.watch.has_dtensors
            for kind, flops in graph.watch.dtypes.items():
                self.meter.watch.dtypes[kind] += flops

    def missed_forward(self) -> None:
        self._count, self.has_missed_forward = None, True

    def leave_out(self, part: str) -> None:
        if part not in self._left_out:
            self._left_out.add(part)
            self._was_absent = True  # so that the note is written again

    def start_over(self) -> None:
        self.meter.start_over()
        self._added = self._replayed = NOTHING

    def add(self, passes: list[tuple[ModelTraits, Batch]], *, is_one_call: bool) -> None:
        """What has run since the last time, which ends in the backward pass of `passes`."""
        replayed, self._replayed = self._replayed, NOTHING
        if self._is_given:
            self.meter.watch.stop()
            self._add_for_given_model(passes)
            return
        self.meter.pause()
        count = total = self.meter.total
        if total is not None:
            if self._added is not NOTHING:
                count = total.plus(self._added, -1)
            self._added = total
        if replayed is None:
            count, self._has_unseen_graph = None, True
        elif count is not None and replayed is not NOTHING:
            count = count.plus(replayed)
        if count is not None and self._sharing is not None:
            count = self._sharing.flops(count, self.meter.watch.has_dtensors)
        if is_one_call and len(passes) == 1 and self._suits_formula(*passes[0], count):
            self._lengths += passes[0][1].lengths
        elif count is None or self._count is None:
            self._count = None
        else:
            self._count = count if self._count is NOTHING else self._count.plus(count)

    def end_update(
        self, tokens: float | None, positions: float | None, samples: float | None
    ) -> None:
        count, lengths, meter = self._count, self._lengths, self.meter
        if count is NOTHING and not lengths and samples is None and self._is_given is None:
            return  # a second optimizer's
        nothing = None
        if (sharing := self._sharing) is not None:
            tokens, positions = sharing.tokens(tokens), sharing.tokens(positions)
            samples, lengths = sharing.samples(samples), sharing.lengths(lengths)
            if self.pipeline is not None and count is not None and not self._is_given:
                nothing = 0  # a stage that only embeds still holds a device, which an MFU needs
        if count is None or not count.model:
            self._stages.work(
                self._kind, lengths if count else (), tokens, positions, samples, nothing
            )
        elif lengths:
            self._stages.work(self._kind, lengths, tokens, positions, samples, None)
            self._stages.work(self._kind, (), None, None, None, count.model)
        else:
            hardware = count.model + count.recomputed if count.recomputed else None
            self._stages.work(self._kind, (), tokens, positions, samples, count.model, hardware)
        if not self._is_given:
            if meter.watch.calls or count is None or self._was_absent:
                self._explain(count, bool(lengths))
            if meter.end_update():
                self._stages.exclude_step()
        self._wants_dtypes = False
        if meter.watch.dtypes:
            self._follow_dtypes()
        self._count, self._lengths, self._is_given = NOTHING, [], None

    def _add_for_given_model(self, passes: list[tuple[ModelTraits, Batch]]) -> None:
        for traits, batch in passes:
            if batch.lengths and (self._given_model is None or self._given_model.model() is None):
                self._given_model = traits
            if traits is self._given_model:
                self._lengths += batch.lengths

    def _share(self) -> None:
        given = self._recorder._own_model_parallel() or declared_ranks()
        sharing = Sharing(self._split, self.pipeline, given)
        is_shared = sharing.ranks > 1 or self._split != Split() or self._has_other_stages()
        if is_shared or self._sharing is not None:
            self._recorder._suggest({"model_parallel": sharing.ranks})
        self._sharing = sharing if is_shared else None

    def _has_other_stages(self) -> bool:
        return self.pipeline is not None and self.pipeline.stages > 1

    def _suits_formula(self, traits: ModelTraits, batch: Batch, count: Count | None) -> bool:
        """It leaves padding out, and sees into fused kernels. But a wrapper may call its model
        twice, or a model take images too, so it must agree with the count at the padded shape."""
        if (
            not batch.lengths
            or len(batch.ids) != 1
            or traits.has_decoder
            or self._has_other_stages()
        ):
            return False
        with DisableTorchFunction():
            formula = traits.formula()
        if formula is None:
            return False
        if count is not None:
            expected = formula.train_flops([batch.shape[1]]) * batch.shape[0]
            tolerance = _TOLERANCE if batch.tokens == batch.positions else _PADDED_TOLERANCE
            least = 0 if self._hidden(count) else 1 - tolerance
            if not least * expected <= count.model <= (1 + tolerance) * expected:
                return False
        if formula is not self._formula:
            if self._lengths:
                return False  # the recorder holds one model
            self._formula = formula
            self._recorder._suggest({"model": formula})
        return True

    def _hidden(self, count: Count) -> list[str]:
        watch = self.meter.watch
        if count.compiled and watch.calls and has_generated_products():
            watch.hidden.add("the kernels that Inductor generated")
        return sorted(watch.hidden)

    def _explain(self, count: Count | None, has_formula: bool) -> None:
        note, hidden, self._was_absent = "", [], count is None
        if count is None:
            note = self.meter.watch.why_unavailable or (
                "the forward pass could not be seen"
                if self.has_missed_forward
                else "a graph was captured before recording began"
                if self._has_unseen_graph
                else "the inputs vary in too many ways to watch them all"
            )
        else:
            is_counted = count.model or not has_formula
            if hidden := [*self._left_out, *(self._hidden(count) if is_counted else ())]:
                more = " and others" if len(hidden) > _MAX_NAMED else ""
                note = f"it leaves out any matmuls in {', '.join(hidden[:_MAX_NAMED])}{more}"
            elif is_counted and not count.model:
                note = "no matrix multiplication or convolution ran"
        if note != self._note:
            self._note = note
            self._stages.note_flops(note, bool(hidden))

    def _follow_dtypes(self) -> None:
        """A watch may see only part of an update, so earlier ones still count."""
        watch = self.meter.watch
        for kind, flops in self._dtypes.items():
            watch.dtypes[kind] += flops / 2
        self._dtypes, watch.dtypes = watch.dtypes, defaultdict(float)
        with DisableTorchFunction():
            self._suggest_place()

    def _suggest_place(self) -> None:
        found = settings.place(self._placed(), self._dtypes)
        if found != self._settings:
            self._settings = found
            self._recorder._suggest(found)
