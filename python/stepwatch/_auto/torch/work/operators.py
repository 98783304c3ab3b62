"""Watches the operators that torch runs. Their arguments are read, and their path stays."""

from __future__ import annotations

import functools
import re
import sys
import threading
from collections import defaultdict
from typing import TypeAlias

import torch
from torch._C import _current_graph_task_id

from stepwatch._core import Count, OperatorCounter, WatchState

# The kernels that multiply matrices, and those that cannot, by the usual words in their names.
_MULTIPLIES = re.compile(r"att(n|ention)|flash|matmul|gemm|mm$|linear|conv(?!ert)|mamba|scan", re.I)
_DOES_NOT = re.compile(
    r"norm|rope|rotary|glu|elu|activ|dropout|softmax|entropy|loss|pool|embed|roi|nms|quant|cast"
    r"|gather|scatter|reduce|broadcast|all_?to_?all|comm|c10d|fsdp|wait|barrier|send|recv|hook"
    r"|checkpoint|pad|permut|index|copy|^detach|^Python|^prims?::|^inductor::|^_?To|^_?From"
    r"|Torch-?(Dynamo|Compiled)|redistribute",
    re.I,
)
DTYPES = {1: "int8", 5: "fp16", 6: "fp32", 7: "fp64", 15: "bf16"} | dict.fromkeys(
    range(23, 27), "fp8"
)

# FLOPs by the name of their dtype, and by whether cuDNN would run them.
Dtypes: TypeAlias = defaultdict[tuple[str, bool], float]

# What a watch adds to each of torch's operators, and to each reading of the count.
_CALL_S, _READING_S = 0.6e-6, 100e-6
_NEGLIGIBLE = 0.02  # of an update's time

_running: dict[OperatorCounter, threading.Thread] = {}


class OperatorWatch(WatchState):
    """For one thread, with the threads on which autograd works for it."""

    def __init__(self) -> None:
        super().__init__(defaultdict(float), _running)
        self.why_unavailable = why_unwatchable()
        self.hidden: set[str] = set()  # kernels whose products, if any, were not counted
        self.has_dtensors = False  # a product has run on shards of the tensors that it was given
        self._counter = OperatorCounter()
        self._thread = threading.get_ident()
        self._every_thread = False
        self._count = Count()

    def start(self, every_thread: bool) -> bool:
        if self.why_unavailable:
            return False
        self.is_on, self._every_thread = True, every_thread
        if self._counter not in _running:
            self._thread = threading.get_ident()
        self._count = Count()
        if not (self._suspensions or self._attach()):
            self.is_on = False
        return self.is_on

    def stop(self) -> None:
        self.is_on = False
        self._detach()

    def take(self) -> Count:
        """Return what has run since the last call."""
        self._collect()
        count, self._count = self._count, Count()
        return count

    def was_cheap(self, readings: int, update_s: float) -> bool:
        """At the end of an update that was watched."""
        calls, self.calls = self.calls, 0
        return calls * _CALL_S + readings * _READING_S < _NEGLIGIBLE * update_s

    def first_sequence_length(self) -> int:
        self._collect()
        return self.sequence_length

    def suspend(self) -> None:
        self._suspensions += 1
        if _running and self._suspensions == 1:
            self._detach()
            _let_others_count(False)

    def resume(self) -> None:
        self._suspensions = max(self._suspensions - 1, 0)
        if (self.is_on or _running) and not self._suspensions:
            _let_others_count(True)
            if self.is_on:
                self._attach()

    def _attach(self) -> bool:
        if self._counter not in _running:
            _stop_counters_of_ended_threads()
            if _current_graph_task_id() != -1 or not self._counter.start(self._every_thread):
                return False
            _running[self._counter] = threading.current_thread()
        self._counter.set_counting(True)
        return True

    def _detach(self) -> None:
        if self._counter in _running:
            self._counter.set_counting(False)
            self._collect()
            # Elsewhere torch would put the callbacks back, so they stay until the next time.
            if _current_graph_task_id() == -1 and threading.get_ident() == self._thread:
                _running.pop(self._counter, None)
                self._counter.stop()

    def _collect(self) -> None:
        if self._counter not in _running:
            return
        model, recomputed, compiled, whole, has_split, length, calls = self._counter.take()
        self._count = self._count.plus(Count(model, recomputed, compiled, whole))
        self.has_dtensors |= has_split
        self.calls += calls
        self.sequence_length = self.sequence_length or length
        for (code, uses_cudnn), flops in self._counter.take_dtypes().items():
            if code in DTYPES:
                self.dtypes[DTYPES[code], uses_cudnn] += flops
        for name, allocates in self._counter.take_uncounted().items():
            if _MULTIPLIES.search(name) or (allocates and not _DOES_NOT.search(name)):
                self.hidden.add(name)


def _stop_counters_of_ended_threads() -> None:
    """Only a few can run at once."""
    for counter, thread in list(_running.items()):
        if not thread.is_alive() and _running.pop(counter, None) is not None:
            counter.stop(thread_has_ended=True)


def _let_others_count(counting: bool) -> None:
    """A backward graph is compiled on autograd's thread, while the loop's own thread waits."""
    if _current_graph_task_id() != -1:
        for counter in list(_running):
            counter.set_counting(counting)


def has_generated_products() -> bool:
    """Whether Inductor has written a product's kernel itself, as for max-autotune."""
    cache = sys.modules.get("torch._inductor.codecache")
    modules = () if cache is None else list(cache.PyCodeCache.modules)
    return any(name.startswith("triton_tem") for module in modules for name in vars(module))


@functools.cache
def why_unwatchable() -> str:
    """Return why operators cannot be watched, if they cannot. This runs as recording begins."""
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            OperatorCounter.connect("libtorch_cpu.so", _send_probe)
    except Exception as error:
        return f"stepwatch cannot watch torch {torch.__version__}: {error}"
    return ""


def _send_probe() -> None:
    tensor = torch.empty(5, 7, dtype=torch.bfloat16, device="meta")
    enter = torch.autograd._record_function_with_args_enter
    record = enter("stepwatch probe", 1001, True, [1002, 1003], tensor)
    torch.autograd._record_function_with_args_exit(record)
