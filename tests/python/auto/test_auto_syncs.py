"""Watching the calls that wait for a device changes none of them, on any supported torch."""

import contextlib
import pickle

import pytest
import torch
from auto_doubles import recording
from torch.overrides import TorchFunctionMode

from stepwatch import _core
from stepwatch._auto.torch.models import KnownModel

READS = (torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.cpu, bool, float, int)


def scripted(x: torch.Tensor):
    return float(x.sum().item()) if bool(x.sum() > 0) else 0.0


def branching(x):
    return x.cpu().clone().copy_(x) * x.sum().item() if x.sum() > 0 else x


def what_a_program_sees():
    seen, graphs = [], []

    class Mode(TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    class Subclass(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    def backend(graph, _inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return graph

    torch.compiler.reset()
    torch.nn.Linear(1, 1)(x := torch.ones(1))
    results = []
    for tensor, context in ((x, Mode()), (x.as_subclass(Subclass), contextlib.nullcontext())):
        with context:
            results += [type(read(tensor)) in (float, int, bool) for read in READS]
            tensor.to("cpu").copy_(x)
    results.append(torch.compile(branching, backend=backend)(x).item())
    if hasattr(torch.jit, "script"):
        results.append(torch.jit.script(scripted)(x))
    with pytest.raises(RuntimeError, match="2 elements"):
        x.expand(2).item()
    known = [torch.Tensor.item, torch.cuda.synchronize, torch.accelerator.synchronize]
    return results, seen, graphs, pickle.loads(pickle.dumps(known))


def test_modes_subclasses_compile_script_and_pickle_see_no_change(rec, monkeypatch):
    monkeypatch.setattr(KnownModel, "streams", lambda _model: _core.host_stream)
    alone, wait = what_a_program_sees(), torch._C._accelerator_synchronizeDevice
    with recording(rec):
        assert what_a_program_sees() == alone
        assert torch._C._accelerator_synchronizeDevice is not wait  # so they were watched
    assert "sync" not in rec.snapshot()
