"""Compiles functions that record, and prints what became of each as JSON.

The argument names the module to import first.
"""

import importlib
import json
import sys
import traceback

importlib.import_module(sys.argv[1])

import torch  # noqa: E402

import stepwatch as sw  # noqa: E402

CALLS = 3
own = sw.Recorder()


def section(x):
    with sw.section("outer"):
        with sw.section("inner", layer=2):
            return x * 2 + 1


def cancelled_section(x):
    with sw.section("maybe") as maybe:
        maybe.cancel()
    return x * 2 + 1


kept = sw.section("kept")


def kept_section(x):
    with kept:
        return x * 2 + 1


@sw.timed
def timed(x):
    return x * 2 + 1


@sw.timed("named", layer=1)
def double(x):
    return x * 2


@sw.section("decorated")
def increment(x):
    return x + 1


def timed_callees(x):
    return increment(double(x))


@sw.timed
def parts(x):
    yield x * 2
    yield 1


def timed_generator(x):
    return sum(parts(x))


def values_and_steps(x):
    sw.begin_step()
    sw.bump("calls")
    sw.add("elsewhere", 0.5)
    sw.gauge("sum", x.sum())
    sw.work(tokens=x.numel())
    sw.step()
    return x * 2 + 1


def recorder_methods(x):
    own.begin_step()
    with own.section("outer", layer=1):
        own.bump("calls", 2)
        own.add("elsewhere", 0.5)
        own.gauge("sum", x.sum())
        own.work(tokens=x.numel())
    own.step()
    return x * 2 + 1


@own.timed
def recorder_timed(x):
    return x * 2 + 1


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.recorder = own

    @sw.timed
    def forward(self, x):
        for layer in range(2):
            with self.recorder.section("block", layer=layer):
                x = x + 0.25
        return x * 2


def graph_break(x):
    with sw.section("broken") as broken, kept:
        x = x * 2
        torch._dynamo.graph_break()
        broken.cancel()
        return x + 1


@sw.timed
def broken_parts(x):
    yield x * 2
    torch._dynamo.graph_break()
    yield 1


def generator_break(x):
    return sum(broken_parts(x))


def many_timed_functions():
    """More of them than torch will compile one function for."""
    functions = [sw.timed(f"f{n}")(eval("lambda x: x * 2 + 1")) for n in range(10)]
    return [observe(function, reset=False) for function in functions]


def recorded():
    return sw.snapshot_and_reset().as_dict() | own.snapshot_and_reset().as_dict()


def observe(function, fullgraph=True, reset=True):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    if reset:
        torch._dynamo.reset()
    recorded()
    compiled = torch.compile(function, backend=backend, fullgraph=fullgraph)
    try:
        results = [compiled(torch.ones(2)).tolist() for _ in range(CALLS)]
        when_compiled = recorded()
        function(torch.ones(2))
        when_eager = recorded()
        with sw.section("around"):
            compiled(torch.ones(2))
    except Exception:
        return {"error": traceback.format_exc()}
    return {
        "error": None,
        "graphs": len(graphs),
        "right": results == [[3, 3]] * CALLS,
        "compiled": when_compiled,
        "eager": when_eager,
        "around": recorded(),
    }


WHOLE = [
    section,
    cancelled_section,
    kept_section,
    timed,
    timed_callees,
    timed_generator,
    values_and_steps,
    recorder_methods,
    recorder_timed,
]
outcomes = {function.__name__: observe(function) for function in WHOLE}
outcomes["module"] = observe(Model())
outcomes["graph_break"] = observe(graph_break, fullgraph=False)
outcomes["generator_break"] = observe(generator_break, fullgraph=False)
outcomes["many"] = many_timed_functions()
print(json.dumps(outcomes))
