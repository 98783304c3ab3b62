"""What the sum of an update's FLOPs needs to know of the models: formulas, shares and dtypes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto.protocols import Pipeline
from stepwatch._auto.torch.work import settings
from stepwatch._auto.torch.work.graph_work import GraphWork
from stepwatch._auto.torch.work.operators import Dtypes, OperatorWatch, has_generated_products
from stepwatch._auto.torch.work.sharing import Sharing, Split, declared_ranks, split_of
from stepwatch._auto.torch.work.traits import ModelTraits
from stepwatch._core import Batch, Count

_Amount: TypeAlias = float | None

# Between the formula and the count. With padding the count is further from the truth than that.
_TOLERANCE, _PADDED_TOLERANCE = 0.02, 0.05
_MAX_NAMED = 3


class Flops(_core.UpdateFlops):
    def __init__(
        self,
        recorder: _core.Recorder,
        stages: _core.Stages,
        kind: Literal["training", "prefill"] = "training",
    ) -> None:
        super().__init__(recorder, stages, kind, OperatorWatch())
        self.pipeline: Pipeline | None = None
        self._recorder = recorder
        self._stages = stages
        self._formula: _core.Model | None = None  # that the recorder has
        # The one that the program's own formula is taken to be of.
        self._given_model: ModelTraits | None = None
        self._placed: Callable[[], Any] = lambda: None  # the last model that was
        # Of the updates that were watched, the later ones most.
        self._dtypes: Dtypes = defaultdict(float)
        self._settings: dict[str, Any] = {}  # that follow from them
        self._split = Split()
        self._sharing = Sharing(self._split, None, None)
        self._note = ""
        self._left_out: set[str] = set()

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

    def replayed(self, graph: GraphWork) -> None:
        self._add_replayed(graph.count)
        if graph.watch.calls:  # its first replay
            graph.watch.calls, self._wants_note = 0, True
            self.meter.watch.hidden |= graph.watch.hidden
            self.meter.watch.has_dtensors |= graph.watch.has_dtensors
            for kind, flops in graph.watch.dtypes.items():
                self.meter.watch.dtypes[kind] += flops

    def leave_out(self, part: str) -> None:
        if part not in self._left_out:
            self._left_out.add(part)
            self._wants_note = True

    def _share(self) -> None:
        given = self._recorder._own_model_parallel() or declared_ranks()
        self._sharing = sharing = Sharing(self._split, self.pipeline, given)
        is_shared = sharing.ranks > 1 or self._split != Split() or self._has_other_stages()
        if is_shared or self._is_shared:
            self._recorder._suggest({"model_parallel": sharing.ranks})
        self._is_shared = is_shared

    def _has_other_stages(self) -> bool:
        return self.pipeline is not None and self.pipeline.stages > 1

    # What the base class asks

    def _is_given_model(self, traits: ModelTraits) -> bool:
        if self._given_model is None or self._given_model.model() is None:
            self._given_model = traits
        return traits is self._given_model

    def _own_flops(self, count: Count) -> Count:
        return self._sharing.flops(count, self.meter.watch.has_dtensors)

    def _own_amounts(
        self, tokens: _Amount, positions: _Amount, samples: _Amount, lengths: list[int]
    ) -> tuple[_Amount, _Amount, _Amount, list[int]]:
        own = self._sharing
        return own.tokens(tokens), own.tokens(positions), own.samples(samples), own.lengths(lengths)

    def _suits_formula(
        self, traits: ModelTraits, batch: Batch, count: Count | None, has_lengths: bool
    ) -> bool:
        """It leaves padding out, and sees into fused kernels. But a wrapper may call its model
        twice, or a model take images too, so it must agree with the count at the padded shape."""
        if len(batch.ids) != 1 or traits.has_decoder or self._has_other_stages():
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
            if has_lengths:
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
        note, hidden = "", []
        if count is None:
            note = self.meter.watch.why_unavailable or (
                "the forward pass could not be seen"
                if self._has_missed_forward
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
        self._dtypes = watch.dtypes.copy()
        watch.dtypes.clear()
        with DisableTorchFunction():
            self._suggest_place()

    def _suggest_place(self) -> None:
        found = settings.place(self._placed(), self._dtypes)
        if found != self._settings:
            self._settings = found
            self._recorder._suggest(found)
