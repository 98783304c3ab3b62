"""The time that automatic recording adds to a tiny model's step, beside torch.profiler and TraceML.

TraceML cannot be unhooked, so each tool has a process of its own, and they take turns.
"""

import contextlib
import multiprocessing
import os
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import stepwatch as sw

ROUNDS = 151
STEPS_A_ROUND = 50
BAR_US = 50


class Job:
    def __init__(self) -> None:
        torch.set_num_threads(1)
        self.model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))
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


TOOLS: dict[str, Tool] = {
    "no tool": nothing,
    "stepwatch, saving": stepwatch,
    "peer: torch.profiler": torch_profiler,
    "peer: TraceML": traceml,
}


@contextlib.contextmanager
def helper(function: Callable[..., None], *arguments: str) -> Iterator[Connection]:
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=function, args=(far, *arguments))
    process.start()
    far.close()
    with near:
        yield near
    process.join()
    assert process.exitcode == 0


def serve(parent: Connection, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder, TOOLS[name](Job(), folder) as step_us:
        for _ in range(ROUNDS):
            parent.recv()
            parent.send(step_us())


def measure() -> dict[str, float]:
    rounds: dict[str, list[float]] = {name: [] for name in TOOLS}
    with contextlib.ExitStack() as stack:
        jobs = {name: stack.enter_context(helper(serve, name)) for name in TOOLS}
        for _ in range(ROUNDS):
            for name in random.sample(list(jobs), len(jobs)):
                jobs[name].send("go")
                rounds[name].append(jobs[name].recv())
    return {name: min(times) for name, times in rounds.items()}


def main() -> None:
    us = measure()
    print(f"\n{'A step of a tiny model':26}{'best':>12}{'added':>12}")
    for name, best in us.items():
        added = best - us["no tool"]
        row = f"{name:26}{best:9.1f} µs" + (f"{added:9.1f} µs" if name != "no tool" else "")
        if TOOLS[name] is stepwatch:
            row += f"   at most {BAR_US} µs: {'met' if added <= BAR_US else 'MISSED'}"
        print(row)


if __name__ == "__main__":
    main()
