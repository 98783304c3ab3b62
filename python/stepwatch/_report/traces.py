"""The saved steps as timelines, the slow ones beside a normal one."""

import heapq
from typing import Any, NamedTuple

from stepwatch._core import Process, Run, Trace, TraceEvent, TraceStep
from stepwatch._report import text
from stepwatch._report.palette import Palette
from stepwatch._report.ranks import process_label

_MOST_TRACES = 8
_MOST_STEPS = 3
_MOST_EVENTS = 200
_MOST_ROWS = 12
_LONGEST_NAME = 36
_ROUNDING_S = 1e-9
# What is not listed is the user's own reason, and comes first.
_ORDER = {"stall": 1, "slowdown": 2, "spike": 3, "end": 4}


class _Span(NamedTuple):
    """A step on the host, and on the device's timeline. Without one, the two are the same."""

    title: str
    host: tuple[float, float]  # a start and a duration
    device: tuple[float, float]

    @classmethod
    def of(cls, step: TraceStep) -> "_Span":
        host = device = step.start_s, step.duration_s
        if step.device_start_s is not None and step.device_duration_s is not None:
            device = step.device_start_s, step.device_duration_s
        return cls(_step_title(step), host, device)

    @property
    def took_s(self) -> float:
        return self.device[1]

    def window_of(self, event: TraceEvent) -> tuple[float, float]:
        return self.device if event.stream else self.host

    def holds(self, event: TraceEvent) -> bool:
        start_s, duration_s = self.window_of(event)
        return (
            event.start_s < start_s + duration_s - _ROUNDING_S
            and event.start_s + event.duration_s > start_s + _ROUNDING_S
        )


def traces(run: Run, processes: list[Process], palette: Palette) -> dict[str, Any] | None:
    saved = [
        (process, trace)
        for process in processes
        if process.trace_count
        for trace in process.read_traces()
    ]
    saved.sort(key=lambda entry: (_ORDER.get(entry[1].reason, 0), -_longest_s(entry[1])))
    several = len(run.processes) > 1
    views = [
        {"title": _title(trace, process if several else None), "steps": steps}
        for process, trace in saved[:_MOST_TRACES]
        if (steps := _steps(trace, palette))
    ]
    total = sum(process.trace_count for process in run.processes)
    whose = ", ".join(dict.fromkeys(map(process_label, processes)))
    cap = text.cap_note(len(views), total, f"saved traces, from {whose}")
    return {"views": views, "cap": cap} if views else None


def _longest_s(trace: Trace) -> float:
    return max((_Span.of(step).took_s for step in trace.steps), default=0)


def _title(trace: Trace, process: Process | None) -> str:
    title = "last steps" if trace.reason == "end" else text.label(trace.reason, _LONGEST_NAME)
    if trace.step is not None:
        title += f" at {trace.step:,}"
    return title if process is None else f"{title}, {process_label(process)}"


def _steps(trace: Trace, palette: Palette) -> list[dict[str, Any]]:
    events, steps = trace.events, trace.steps
    others = [step for step in steps if not step.normal]
    if trace.reason == "end":
        others = others[-_MOST_STEPS:]
    slowest = heapq.nlargest(_MOST_STEPS, others, key=lambda step: _Span.of(step).took_s)
    chosen = [step for step in steps if step.normal][:1] + sorted(slowest, key=lambda s: s.index)
    spans = [_Span.of(step) for step in chosen]

    last_end_s = max((step.start_s + step.duration_s for step in steps), default=None)
    if events and (last_end_s is None or any(event.open for event in events)):
        start_s = events[0].start_s if last_end_s is None else last_end_s
        duration_s = max(event.start_s + event.duration_s for event in events) - start_s
        window = start_s, duration_s
        spans.append(_Span("Unfinished step" if steps else "Latest sections", window, window))
    drawn = [_drawn_step(span, events, palette) for span in spans]
    return drawn if any(step["events"] for step in drawn) else []


def _step_title(step: TraceStep) -> str:
    title = f"Normal step {step.index:,}" if step.normal else f"Step {step.index:,}"
    return f"{title} (its start was overwritten)" if step.partial else title


def _row_of(event: TraceEvent) -> tuple[str, int, int]:
    return event.stream or "", event.thread or 0, len(event.path)


def _drawn_step(span: _Span, events: list[TraceEvent], palette: Palette) -> dict[str, Any]:
    inside = [event for event in events if span.holds(event)]
    longest = heapq.nlargest(_MOST_EVENTS, inside, key=lambda event: event.duration_s)
    rows = sorted(list(dict.fromkeys(map(_row_of, longest)))[:_MOST_ROWS])
    shown = [event for event in longest if _row_of(event) in rows]
    return {
        "title": span.title,
        "duration_s": span.took_s,
        "left_out": len(inside) - len(shown),
        "rows": [text.label(stream, _LONGEST_NAME) or f"thread {tid}" for stream, tid, _ in rows],
        "events": [
            {
                "name": text.label(event.path[-1], _LONGEST_NAME),
                "colour": palette[event.path[0]],
                "row": rows.index(_row_of(event)),
                "depth": len(event.path),
                "layer": event.layer,
                "at_s": round(event.start_s - span.window_of(event)[0], 9),
                "for_s": round(event.duration_s, 9),
                "open": event.open,
            }
            for event in shown
        ],
    }
