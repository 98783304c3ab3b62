"""The time that automatic recording adds to a tiny model's step, beside torch.profiler and TraceML.

TraceML cannot be unhooked, so each tool has a process of its own, and they take turns. So does a
second process with no tool, which shows how far two processes differ by themselves.
"""

import contextlib
import multiprocessing
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import stepwatch as sw

ROUNDS = int(os.environ.get("ROUNDS", 151))
STEPS_A_ROUND = 50
BAR_OF_TORCH_PROFILER = 0.4
FEW_MODULES, MANY_MODULES = 3, 300


class Job:
    def __init__(self, modules: int = FEW_MODULES) -> None:
        """Most of many modules compute nothing, so that their calls are not lost in the noise."""
        torch.set_num_threads(1)
        more = (nn.Identity() for _ in range(modules - FEW_MODULES))
        self.model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), *more, nn.Linear(16, 4))
        self._criterion = nn.CrossEntropyLoss()
        self._optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        rows = 4 * STEPS_A_ROUND
        dataset = TensorDataset(torch.randn(rows, 16), torch.randint(4, (rows,)))
        self._loader = DataLoader(dataset, batch_size=4)

    def step_us(self, around_step: Callable[[], Any] = contextlib.nullcontext) -> float:
        start = time.perf_counter_ns()
        for inputs, labels in self._loader:
            with around_step():
                self._optimizer.zero_grad()
                self._criterion(self.model(inputs.to("cpu")), labels.to("cpu")).backward()
                self._optimizer.step()
        return (time.perf_counter_ns() - start) / 1000 / STEPS_A_ROUND


Tool = Callable[[Job, str], contextlib.AbstractContextManager[Callable[[], float]]]


@contextlib.contextmanager
def nothing(job: Job, _folder: str) -> Iterator[Callable[[], float]]:
    yield job.step_us


@contextlib.contextmanager
def stepwatch(job: Job, folder: str) -> Iterator[Callable[[], float]]:
    sw.start(folder)
    with sw.auto():
        yield job.step_us
    sw.stop()
    assert sw.read_run(folder).snapshot.steps.count == ROUNDS * STEPS_A_ROUND


@contextlib.contextmanager
def torch_profiler(job: Job, _folder: str) -> Iterator[Callable[[], float]]:
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or it prints two lines a round

    def step_us() -> float:
        """Without its start and stop, in which it does most of its work."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            return job.step_us()

    yield step_us


@contextlib.contextmanager
def traceml(job: Job, folder: str) -> Iterator[Callable[[], float]]:
    """With its defaults. Its aggregator is a process apart, as under `traceml run`."""
    import traceml_ai
    from traceml_ai.runtime.lifecycle import get_active_runtime_handle

    with helper(aggregate, folder) as aggregator:
        port = aggregator.recv()
        traceml_ai.init(
            logs_dir=folder,
            session_id="bench",
            aggregator_host="127.0.0.1",
            aggregator_port=port,
            on_missing_aggregator="raise",
        )
        yield lambda: job.step_us(lambda: traceml_ai.trace_step(job.model))
        get_active_runtime_handle().stop()
        aggregator.send("stop")
        assert aggregator.recv() >= 0.9 * ROUNDS * STEPS_A_ROUND


def aggregate(parent: Connection, folder: str) -> None:
    """Send the aggregator's port; and when told to stop, how many steps it has stored."""
    from traceml_ai.runtime.lifecycle import start_aggregator
    from traceml_ai.runtime.settings import AggregatorTransportSettings, TraceMLSettings

    transport = AggregatorTransportSettings("127.0.0.1", "127.0.0.1", port=0)
    with contextlib.redirect_stdout(None):
        running = start_aggregator(
            TraceMLSettings(logs_dir=folder, session_id="bench", aggregator=transport)
        )
        parent.send(running.endpoint.port)
        parent.recv()
        running.stop(timeout_sec=30)
    with contextlib.closing(sqlite3.connect(running.db_path)) as database:
        parent.send(database.execute("SELECT count(*) FROM step_time_samples").fetchone()[0])


NO_TOOL, STEPWATCH, TORCH_PROFILER = "no tool", "stepwatch, saving", "peer: torch.profiler"
TOOLS: dict[str, Tool] = {
    NO_TOOL: nothing,
    "no tool, again": nothing,
    STEPWATCH: stepwatch,
    TORCH_PROFILER: torch_profiler,
    "peer: TraceML": traceml,
}


@contextlib.contextmanager
def helper(function: Callable[..., None], *arguments: Any) -> Iterator[Connection]:
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=function, args=(far, *arguments))
    process.start()
    far.close()
    with near:
        yield near
    process.join()
    assert process.exitcode == 0


def serve(parent: Connection, name: str, modules: int) -> None:
    with tempfile.TemporaryDirectory() as folder, TOOLS[name](Job(modules), folder) as step_us:
        for _ in range(ROUNDS):
            parent.recv()
            parent.send(step_us())


def measure(cases: list[tuple[str, int]]) -> dict[tuple[str, int], list[float]]:
    """The first round is left out, in which torch imports more of itself."""
    rounds: dict[tuple[str, int], list[float]] = {case: [] for case in cases}
    with contextlib.ExitStack() as stack:
        jobs = {case: stack.enter_context(helper(serve, *case)) for case in cases}
        for _ in range(ROUNDS):
            for case in random.sample(cases, len(cases)):
                jobs[case].send("go")
                rounds[case].append(jobs[case].recv())
    return {case: times[1:] for case, times in rounds.items()}


def main() -> None:
    names = [name for name in TOOLS if name not in sys.argv[1:]]  # those given are left out
    cases = [(name, FEW_MODULES) for name in names]
    cases += [(name, MANY_MODULES) for name in names if TOOLS[name] in (nothing, stepwatch)]
    rounds = measure(cases)
    for title, summary in [("best", min), ("mean", statistics.fmean)]:
        us = {case: summary(times) for case, times in rounds.items()}
        added = {(name, size): step - us[NO_TOOL, size] for (name, size), step in us.items()}
        print(f"\n{'A step of a tiny model':26}{'modules':>8}{title:>12}{'added':>12}{'ratio':>8}")
        for (name, size), step in us.items():
            ratio = step / us[NO_TOOL, size]
            print(f"{name:26}{size:8}{step:9.1f} µs{added[name, size]:9.1f} µs{ratio:8.3f}")
        share = added[STEPWATCH, FEW_MODULES] / added[TORCH_PROFILER, FEW_MODULES]
        verdict = "met" if share <= BAR_OF_TORCH_PROFILER else "MISSED"
        print(f"{share:.2f} x what torch.profiler adds; at most {BAR_OF_TORCH_PROFILER}: {verdict}")


if __name__ == "__main__":
    main()
