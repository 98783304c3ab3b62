"""What stepwatch says of real GPU jobs, replayed from their torch.profiler traces.

    python bench/replay_traces.py FOLDER

The host and the device both keep the trace's own times. An event finishes when the work launched
before it did, on the stream with the most kernels. The trace's steps are repeated end to end; if
the device took longer over them than the host, the host waits for the difference between repeats.
"""

import argparse
import bisect
import collections
import gzip
import itertools
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import stepwatch as sw

LEAST_STEPS = 300

# Categories, with their names in older traces.
DEVICE_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
DRIVER_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
OPERATORS = {"cpu_op", "operator"}
ANNOTATIONS = {"user_annotation", "operator"}

STEP = re.compile(r"ProfilerStep#|execute_\d+_context")  # torch's marker, and vLLM's or SGLang's
SYNCHRONISES = re.compile(r"Synchronize$|Memcpy$|MemcpyWithStream$")
BACKWARD = re.compile(r"autograd::|Backward\d*$")


@dataclass(frozen=True)
class Span:
    """Times are nanoseconds."""

    name: str
    start: int
    end: int
    category: str = ""
    thread: Any = None
    correlation: int | None = None

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


def hull(name: str, spans: list[Span]) -> Span:
    return Span(name, min(span.start for span in spans), max(span.end for span in spans))


def read_spans(path: Path) -> list[Span]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        events = json.load(file)["traceEvents"]
    events = [each for each in events if each.get("ph") == "X" and {"cat", "dur"} <= each.keys()]
    origin = min((each["ts"] for each in events), default=0)
    spans = [
        Span(
            each["name"],
            round((each["ts"] - origin) * 1000),
            round((each["ts"] - origin + each["dur"]) * 1000),
            each["cat"].lower(),
            (each["pid"], each["tid"]),
            each.get("args", {}).get("correlation"),
        )
        for each in events
    ]
    return sorted(spans, key=lambda span: (span.start, -span.end))


def covered(spans: Iterable[Span]) -> int:
    total, reached = 0, 0
    for span in spans:
        total += max(span.end - max(span.start, reached), 0)
        reached = max(reached, span.end)
    return total


class Trace:
    def __init__(self, path: Path) -> None:
        spans = read_spans(path)
        self.host = [span for span in spans if span.category not in DEVICE_WORK]
        self.steps = [s for s in self.host if s.category in ANNOTATIONS and STEP.match(s.name)]
        self.calls = {s.correlation: s for s in self.host if s.category in DRIVER_CALLS}
        # Work whose launch is not in the file was queued before the profiler started.
        self.work = [
            span
            for span in spans
            if span.category in DEVICE_WORK
            and self.steps
            and (span.correlation not in self.calls or self.launch_of(span).start < self.end)
        ]

    @property
    def end(self) -> int:
        return self.steps[-1].end

    @property
    def device_span(self) -> int:
        return max(span.end for span in self.work) - self.work[0].start

    @property
    def period(self) -> int:
        return max(self.end - self.steps[0].start, self.device_span)

    def launch_of(self, work: Span) -> Span:
        return self.calls.get(work.correlation) or Span("", -1, -1)

    def sections(self, step: Span) -> list[Span]:
        """Where automatic recording would put them, outer ones first."""
        inside = [span for span in self.host if step.holds(span) and span is not step]
        own = [span for span in inside if span.thread == step.thread]
        found = [
            Span(name, span.start, span.end)
            for span in own
            for name, start in (("data", "enumerate(DataLoader)"), ("optimizer", "Optimizer."))
            if span.category in ANNOTATIONS and span.name.startswith(start)
        ]
        if backward := [s for s in inside if s.category in OPERATORS and BACKWARD.search(s.name)]:
            found.append(hull("backward", backward))
        work = [span for span in self.work if step.holds(self.launch_of(span))]
        kernels = [self.launch_of(span) for span in work if span.category == "kernel"]
        first_kernel = min((launch.start for launch in kernels), default=step.end)
        uploads = [self.launch_of(span) for span in work if "HtoD" in span.name]
        for span in own:
            is_transfer = span.name == "aten::to" and any(map(span.holds, uploads))
            if is_transfer and span.end <= first_kernel and not any(s.holds(span) for s in found):
                found.append(Span("transfer", span.start, span.end))
        found += forward_pass(step, found, own, kernels)
        # The wait that ends a copy from the host is no call of the program's.
        transfers = [span for span in found if span.name in ("data", "transfer")]
        found += [
            Span("sync", span.start, span.end)
            for span in own
            if span.category in DRIVER_CALLS and SYNCHRONISES.search(span.name)
            if not any(transfer.holds(span) for transfer in transfers)
        ]
        return sorted(found, key=lambda span: (span.start, -span.end))


def forward_pass(
    step: Span, others: list[Span], own: list[Span], kernels: list[Span]
) -> list[Span]:
    """The modules and operators in whichever gap between the other sections launches most."""
    taken = sorted(others, key=lambda span: span.start)
    starts = itertools.accumulate([step.start, *(span.end for span in taken)], max)
    ends = [*(span.start for span in taken), step.end]
    gaps = [Span("", start, end) for start, end in zip(starts, ends, strict=True)]
    gap = max(gaps, key=lambda gap: sum(map(gap.holds, kernels)))
    parts = [s for s in own if s.category in OPERATORS or s.name.startswith("nn.Module: ")]
    parts = list(filter(gap.holds, parts + kernels))
    return [hull("forward", parts)] if parts else []


class ReplayedStream(sw.EventBackend):
    """An event is the time at which it finishes."""

    label = "replayed stream"

    def __init__(self, trace: Trace) -> None:
        ((busiest, _),) = collections.Counter(span.thread for span in trace.work).most_common(1)
        work = sorted(
            (trace.launch_of(span).start, span.end) for span in trace.work if span.thread == busiest
        )
        left_by_last_repeat = max(end for _, end in work) - trace.period
        self._launches = [launch for launch, _ in work]
        self._ends = list(itertools.accumulate([left_by_last_repeat, *(e for _, e in work)], max))
        self.clock = sw.ManualClock()
        self.now = trace.steps[0].start
        self.shift = 0  # from the trace's times to those of this repeat

    def go_to(self, time: int) -> None:
        self.wait(time + self.shift)

    def record(self, spare: int | None) -> int:
        launched = bisect.bisect_left(self._launches, self.now - self.shift)
        return max(self.now, self._ends[launched] + self.shift)

    def is_done(self, event: int) -> bool:
        return event <= self.now

    def wait(self, event: int) -> None:
        if event > self.now:
            self.clock.advance((event - self.now) / 1e9)
            self.now = event

    def elapsed_s(self, start: int, end: int) -> float:
        return (end - start) / 1e9


def play(recorder: sw.Recorder, stream: ReplayedStream, sections: list[Span]) -> None:
    while sections:
        outer, *rest = sections
        stream.go_to(outer.start)
        with recorder.section(outer.name, device=None if outer.name == "data" else stream):
            play(recorder, stream, [span for span in rest if outer.holds(span)])
            stream.go_to(outer.end)
        sections = [span for span in rest if not outer.holds(span)]


def replay(trace: Trace) -> sw.Recorder:
    stream = ReplayedStream(trace)
    recorder = sw.Recorder(clock=stream.clock)
    steps = [(step, trace.sections(step)) for step in trace.steps]
    for repeat in range(math.ceil(LEAST_STEPS / len(steps))):
        stream.shift = repeat * trace.period
        for step, sections in steps:
            play(recorder, stream, sections)
            stream.go_to(step.end)
            recorder.step()
    recorder.wait_for_devices()
    return recorder


def describe(trace: Trace) -> str:
    count, busy = len(trace.steps), covered(trace.work)
    recorder = replay(trace)
    steps = recorder.snapshot().steps
    lines = [
        f"trace      {count} x {(trace.end - trace.steps[0].start) / count / 1e6:.2f} ms on the "
        f"host; the device is busy for {busy / 1e6:.2f} ms of a span of "
        f"{trace.device_span / 1e6:.2f} ms ({busy / trace.device_span:.1%})",
        f"stepwatch  median step {steps.percentile(50) * 1e3:.2f} ms",
    ]
    for finding in recorder.diagnose():
        cause = f" ({finding.cause})" if finding.cause else ""
        lines.append(f"  {finding.kind}{cause}: {finding.message}")
    return "\n".join(f"  {line}" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="searched for *.json and *.json.gz")
    folder = parser.parse_args().folder
    paths = sorted([*folder.rglob("*.json"), *folder.rglob("*.json.gz")])
    if not paths:
        parser.error(f"there is no trace in {folder}")
    for path in paths:
        trace = Trace(path)
        print(path.relative_to(folder))
        print(describe(trace) if trace.work else "  has no steps with work on a device", end="\n\n")


if __name__ == "__main__":
    main()
