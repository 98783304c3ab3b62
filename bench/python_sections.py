"""The cost of a Python section, with a capture running, against `with lock:` and the peers."""

import contextlib
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import codetiming
import nvtx
import prometheus_client
import torch
from opentelemetry.sdk.trace import TracerProvider

import stepwatch as sw

ROUNDS = 31
ROUND_S = 0.02
CALLS_A_LOOP = 50
BAR = 1.3

_lock = threading.Lock()
_totals: dict[str, float] = {}


@contextlib.contextmanager
def hand_written(name: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        with _lock:
            _totals[name] = _totals.get(name, 0.0) + time.perf_counter() - start


NAMES: dict[str, Any] = {
    "sw": sw,
    "threading": threading,
    "recorder": sw.Recorder(),
    "fast_record": torch._C._profiler._RecordFunctionFast,
    "record_function": torch.profiler.record_function,
    "annotate": nvtx.annotate,
    "Timer": codetiming.Timer,
    "hand_written": hand_written,
    "histogram": prometheus_client.Histogram("bench", "bench"),
    "tracer": TracerProvider().get_tracer("bench"),
}


@dataclass
class Case:
    name: str
    body: list[str]  # CALLS_A_LOOP calls, so that the loop's own cost is spread thin
    barred: bool = False

    def compile(self) -> Callable[[int], None]:
        lines = ["def loop(count):", " lock = threading.Lock()", " for _ in range(count):"]
        scope = dict(NAMES)
        exec("\n".join(lines + [f"  {line}" for line in self.body]), scope)
        return scope["loop"]


def repeated(context: str) -> list[str]:
    return [f"with {context}: pass"] * CALLS_A_LOOP


def tree() -> list[str]:
    """A forward pass of a four-block transformer: 50 paths, four deep."""
    block = ["input_norm", "attention", " qkv", " rope", " scores", " output"]
    block += ["mlp", " gate_up", " activation", " down"]
    paths = ["data", "forward", " embedding"]
    for index in range(4):
        paths += [f" block_{index}", *(f"  {name}" for name in block)]
    paths += [" final_norm", " lm_head", "sample"]
    assert len(paths) == CALLS_A_LOOP
    depths = [len(path) - len(path.lstrip()) for path in paths]
    return [
        f'{" " * depth}with sw.section("{path.strip()}"):{"" if following > depth else " pass"}'
        for path, depth, following in zip(paths, depths, [*depths[1:], 0], strict=True)
    ]


CASES = [
    Case("with lock:", repeated("lock")),
    Case("the same, again", repeated("lock")),
    Case("section, one name", repeated('sw.section("x")'), barred=True),
    Case("section, tree of 50", tree(), barred=True),
    Case("section, own Recorder", repeated('recorder.section("x")')),
    Case("bump", ['sw.bump("x")'] * CALLS_A_LOOP),
    Case("peer: torch _RecordFunctionFast, off", repeated('fast_record("x")')),
    Case("peer: nvtx.annotate", repeated('annotate("x")')),
    Case("peer: codetiming", repeated('Timer("x", logger=None)')),
    Case("peer: contextmanager, lock and dict", repeated('hand_written("x")')),
    Case("peer: prometheus_client Histogram", repeated("histogram.time()")),
    Case("peer: torch record_function, off", repeated('record_function("x")')),
    Case("peer: OpenTelemetry span", repeated('tracer.start_as_current_span("x")')),
]


def time_call_ns(loop: Callable[[int], None], count: int, threads: int) -> float:
    """Return wall time over all threads' calls: under the GIL they take turns."""
    helpers = [threading.Thread(target=loop, args=(count,)) for _ in range(threads - 1)]
    start = time.perf_counter_ns()
    for helper in helpers:
        helper.start()
    loop(count)
    for helper in helpers:
        helper.join()
    return (time.perf_counter_ns() - start) / (count * CALLS_A_LOOP * threads)


def measure() -> dict[tuple[str, int], list[float]]:
    loops = {case.name: case.compile() for case in CASES}
    counts = {
        name: max(1, int(ROUND_S * 1e9 / CALLS_A_LOOP / time_call_ns(loop, 20, 1)))
        for name, loop in loops.items()
    }
    rounds: dict[tuple[str, int], list[float]] = {(n, t): [] for n in loops for t in (1, 2)}
    for _ in range(ROUNDS):
        for name, threads in random.sample(list(rounds), len(rounds)):
            rounds[name, threads].append(time_call_ns(loops[name], counts[name], threads))
    return rounds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sw.start(folder)
        rounds = measure()
        sw.stop()
    ns = {key: min(times) for key, times in rounds.items()}
    mean = {key: statistics.fmean(times) for key, times in rounds.items()}
    print(f"\n{'Python, capture on':38}{'1 thread: best (mean)':>28}{'2 threads':>28}")
    peers = [case.name for case in CASES if case.name.startswith("peer")]
    for case in CASES:
        ratios = {t: ns[case.name, t] / ns[CASES[0].name, t] for t in (1, 2)}
        means = {t: mean[case.name, t] / mean[CASES[0].name, t] for t in ratios}
        row = "".join(
            f"{ns[case.name, t]:9.1f} ns{ratio:7.2f}x ({means[t]:.2f}x)"
            for t, ratio in ratios.items()
        )
        if case.barred:
            ahead = all(ns[case.name, t] < ns[peer, t] for peer in peers for t in ratios)
            row += f"   at most {BAR}x: {'met' if max(ratios.values()) <= BAR else 'MISSED'}"
            row += f"; ahead of every peer: {'met' if ahead else 'MISSED'}"
        print(f"{case.name:38}{row}")


if __name__ == "__main__":
    main()
