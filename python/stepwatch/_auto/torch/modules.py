"""Breaks some of each model's passes down by submodule and layer, and puts nothing on a module."""

from __future__ import annotations

import threading
import weakref
from typing import Any, NamedTuple

import torch
from torch._C import DisableTorchFunction, _current_graph_task_id, _get_tracing_state
from torch.compiler import is_compiling

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import FAILED, End, Streams, no_stream
from stepwatch._auto.session import Session
from stepwatch._auto.torch.graphs import Graphs
from stepwatch._auto.torch.models import KnownModel, Models
from stepwatch._auto.torch.streams import streams_of
from stepwatch._profiler import Profiler
from stepwatch._torch._names import declare_parts, parts_of
from stepwatch._torch._passes import kind_and_tokens

_SAMPLE_EVERY = 20
_MOST_OVERHEAD = 0.05  # none of which is in the steady steps
# A step with a sampled pass is not steady, and a step may have any number of passes.
_STEPS_TO_A_SAMPLED_ONE = 10
_SPARE_SAMPLED_STEPS = 6


class _Operation(NamedTuple):
    module: weakref.ref[Any]
    name: str
    layer: int | None
    streams: Streams


class _Profiled:
    """A model has a profiler of its own, so that models that take turns are each sampled."""

    def __init__(self, recorder: _core.Recorder, prefix: str) -> None:
        self.profiler = Profiler(
            recorder=recorder,
            sample_every=_SAMPLE_EVERY,
            thresholds=_core.Thresholds(max_overhead=_MOST_OVERHEAD),
            print_violations=False,
        )
        self.operations: dict[int, _Operation] = {}  # by a module's id
        self._prefix = prefix
        self._streams: Streams | None = None

    def describe(self, module: Any, streams: Streams) -> None:
        """Once, and again when the model has moved to another device."""
        if streams is self._streams:
            return
        self._streams = streams
        parts = parts_of(module)
        for part in parts[1:]:
            part.name = self._prefix + part.name
        declare_parts(self.profiler, parts)
        self.operations = {
            id(part.module): _Operation(
                weakref.ref(part.module),
                part.name,
                part.layer,
                no_stream if part.weight is None else streams_of(part.weight),
            )
            for part in parts
        }


class _Thread(threading.local):
    sampled: _Profiled | None = None

    def __init__(self) -> None:
        self.loop = _core.CallGate()  # busy in a pass that is not sampled


class Modules:
    def __init__(self, session: Session, models: Models, graphs: Graphs) -> None:
        self._session = session
        self._models = models
        self._graphs = graphs
        self._profiled: weakref.WeakKeyDictionary[KnownModel, _Profiled] = (
            weakref.WeakKeyDictionary()
        )
        self._first_name: str | None = None
        self._last_sampled_step: int | None = None
        self._sampled_steps = 0
        self._thread = _Thread()

    def adapt(self, _session: Session, adapter: Adapter) -> None:
        """Inside the wrapper that reports passes, so that a model is known and its section open."""
        adapter.wrap(torch.nn.Module, "__call__", self._begin_call, unless=self._thread)

    def _begin_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        module, profiled = args[0], self._thread.sampled
        if profiled is not None:
            return _begin_operation(profiled, module)
        model = self._models.by_id.get(id(module))
        if model is None or not model.has_weights or not self._runs_kernels():
            return None
        return self._begin_pass(model, args, kwargs)

    def _runs_kernels(self) -> bool:
        """In a process that is recorded, and not to recompute what a backward pass needs."""
        if not self._session.active or self._graphs.capturing or _current_graph_task_id() != -1:
            return False
        return not (is_compiling() or _get_tracing_state())

    def _begin_pass(self, model: KnownModel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End:
        module, thread, streams = args[0], self._thread, model.streams()
        profiled = self._profiled.get(model) or self._add(model)
        profiler = profiled.profiler
        with DisableTorchFunction():
            kind, tokens = kind_and_tokens(module, args[1:], kwargs)
            profiled.describe(module, streams)
        if profiler._samples_next(kind, tokens) and not self._take_step():
            thread.loop.busy = True
            return lambda _output: setattr(thread.loop, "busy", False)
        current = profiler._begin_pass(kind, streams(), tokens, None, None)
        end_root = _begin_operation(profiled, module) if current.sampled else None
        thread.sampled = profiled if current.sampled else None
        thread.loop.busy = not current.sampled

        def end(output: Any) -> None:
            thread.sampled, thread.loop.busy = None, False
            if end_root is not None:
                end_root(output)
            if output is FAILED:
                current._fail()
            else:
                current._end()

        return end

    def _add(self, model: KnownModel) -> _Profiled:
        self._first_name = self._first_name or model.name
        prefix = "" if model.name == self._first_name else f"{model.name.partition(' (')[0]}: "
        self._profiled[model] = _Profiled(self._session.recorder, prefix)
        return self._profiled[model]

    def _take_step(self) -> bool:
        """Return whether the open step may have a sampled pass, and if so leave it out."""
        stages = self._session.thread.loop.stages
        step = stages.closed_steps()
        if step != self._last_sampled_step:
            if self._sampled_steps >= _SPARE_SAMPLED_STEPS + step // _STEPS_TO_A_SAMPLED_ONE:
                return False
            self._last_sampled_step = step
            self._sampled_steps += 1
        stages.exclude_step()
        return True


def _begin_operation(profiled: _Profiled, module: Any) -> End | None:
    known = profiled.operations.get(id(module))
    if known is None or known.module() is not module or is_compiling():
        return None
    operation = profiled.profiler._begin(known.name, known.layer, known.streams())
    return lambda _output: operation._end()
