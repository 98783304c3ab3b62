"""The benchmark that replays torch.profiler's traces, on traces that are made up here."""

import json
import runpy
from types import SimpleNamespace

import pytest
from support import PYTHON, REPOSITORY, run

BENCHMARK = REPOSITORY / "bench" / "replay_traces.py"
MS = 1_000_000


@pytest.fixture(scope="module")
def benchmark_module():
    return SimpleNamespace(**runpy.run_path(str(BENCHMARK)))


def event(category, name, start_ms, end_ms, thread=1, **args):
    times = {"ts": 1e12 + start_ms * 1000, "dur": (end_ms - start_ms) * 1000}
    return {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread, "args": args} | times


def launch(at_ms, start_ms, end_ms, category="kernel", name="gemm", stream=7):
    number = round(at_ms * 1000)
    return [
        event("cuda_runtime", "cudaLaunchKernel", at_ms, at_ms + 0.005, correlation=number),
        event(category, name, start_ms, end_ms, stream, correlation=number),
    ]


TRAINING = [
    event("user_annotation", "ProfilerStep#1", 0, 100),
    event("user_annotation", "enumerate(DataLoader)#__next__", 0, 40),
    event("cpu_op", "aten::to", 40, 42),
    *launch(40.5, 40.5, 41.5, "gpu_memcpy", "Memcpy HtoD"),
    event("cuda_runtime", "cudaStreamSynchronize", 41, 41.5),
    event("cpu_op", "aten::linear", 42, 44),
    *launch(42.1, 42.1, 60),
    event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 44, 46, thread=2),
    *launch(45, 60, 95),
    *launch(45.5, 70, 80, name="ncclKernel", stream=8),
    event("user_annotation", "Optimizer.step#SGD.step", 46, 48),
    *launch(47, 95, 100),
    event("cuda_runtime", "cudaDeviceSynchronize", 48, 100),
]
FAR_BEHIND = [
    event("user_annotation", "ProfilerStep#1", 0, 2),
    event("cpu_op", "aten::linear", 0, 2),
    *launch(1, 8, 18),
]
TINY_KERNELS = [
    event("user_annotation", "ProfilerStep#1", 0, 10),
    event("python_function", "nn.Module: Bert_0", 0, 9),
    *(part for at in range(1, 10) for part in launch(at - 0.02, at - 0.01, at + 0.03)),
]


def write(folder, events, name="trace.json"):
    (folder / name).write_text(json.dumps({"traceEvents": [*events, {"ph": "M"}]}))
    return folder / name


def test_sections_and_events_keep_the_traces_times(benchmark_module, tmp_path):
    trace = benchmark_module.Trace(write(tmp_path, TRAINING))
    assert [(s.name, s.start / MS, s.end / MS) for s in trace.sections(trace.steps[0])] == [
        ("data", 0, 40),
        ("transfer", 40, 42),
        ("forward", 42, 44),
        ("backward", 44, 46),
        ("optimizer", 46, 48),
        ("sync", 48, 100),
    ]
    stream, finish_ms = benchmark_module.ReplayedStream(trace), []
    for host_ms in (40, 42, 44, 46, 48):
        stream.go_to(host_ms * MS)
        finish_ms.append(stream.record(None) / MS)
    assert finish_ms == [40, 42, 60, 95, 100]


@pytest.mark.parametrize(
    ("events", "step_s", "kind", "cause"),
    [
        (TRAINING, 0.1, "bottleneck", "input"),
        (FAR_BEHIND, 0.01, "all_clear", "device"),
        (TINY_KERNELS, 0.01, "bottleneck", "launch"),
    ],
)
def test_a_replay_has_the_traces_step_time_and_limit(
    benchmark_module, tmp_path, events, step_s, kind, cause
):
    recorder = benchmark_module.replay(benchmark_module.Trace(write(tmp_path, events)))
    assert recorder.recent_steps()[-1].duration_s == pytest.approx(step_s)
    assert [(each.kind, each.cause) for each in recorder.diagnose()] == [(kind, cause)]


def test_it_prints_each_traces_own_figures(tmp_path):
    assert "there is no trace" in run(PYTHON, BENCHMARK, tmp_path, status=2).stderr
    write(tmp_path, TRAINING)
    write(tmp_path, launch(1, 1, 2), "unmarked.json")
    printed = run(PYTHON, BENCHMARK, tmp_path).stdout
    assert "busy for 58.90 ms of a span of 59.50 ms (99.0%)" in printed
    assert "unmarked.json\n  has no steps" in printed
