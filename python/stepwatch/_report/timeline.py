"""Step time over the run, with the findings and the sensors on the same axis of steps."""

import bisect
from typing import Any

from stepwatch._core import Finding, Process, Run, TimelinePoint
from stepwatch._report import text
from stepwatch._report.figures import FIGURES
from stepwatch._report.palette import NEUTRAL, Palette
from stepwatch._report.ranks import process_label
from stepwatch._report.summary import MOST_FINDINGS

_MOST_SAMPLES = 1000
# By unit, the least top of a sensor's axis, which keeps noise flat.
_LEAST_TOP = {"share of 1": 10, "per second": 50, "cores": 1, "bit mask": 1}
# The GPU's come first. Its energy only ever rises, and its power tells the same.
_SENSORS = sorted(
    (sensor for sensor in FIGURES["sensors"] if sensor["unit"] != "joules"),
    key=lambda sensor: not sensor["key"].startswith("gpu_"),
)


def timeline(
    run: Run, findings: list[Finding], processes: list[Process], palette: Palette
) -> dict[str, Any] | None:
    points = run._timeline.points
    if not points:
        return None
    splits = zip(*(point.split_s for point in points), strict=True)
    bands = [
        _band(text.label(name), palette[name], list(split))
        for name, split in zip(run._timeline.sections, splits, strict=True)
    ]
    bands.append(_band("unattributed", NEUTRAL, [point.unattributed_s for point in points]))
    sensors, idle = _sensors(points, processes)
    tokens = [point.tokens for point in points]
    widest = max(point.steps for point in points)
    return {
        "first_step": [point.first_step for point in points],
        "steps": [point.steps for point in points],
        "start_s": [text.rounded(point.start_s) for point in points],
        "mean_s": [text.rounded(point.mean_s) for point in points],
        "slowest_s": [text.rounded(point.slowest_s) for point in points],
        "slowest_step": [point.slowest_step for point in points],
        "tokens": tokens if any(tokens) else None,
        "bands": [band for band in bands if any(band["seconds"])],
        "merged": widest > 1 or len(run.ranks) > 1,
        "widest": widest,
        "marks": [
            {
                "number": number,
                "severity": finding.severity,
                "kind": finding.kind,
                "from": finding.onset_step,
                "to": finding.end_step,
            }
            for number, finding in enumerate(findings[:MOST_FINDINGS], 1)
            if finding.onset_step is not None
        ],
        "sensors": sensors,
        "idle_sensors": idle,
        "sensors_of": [process_label(process) for process in processes],
    }


def _band(name: str, colour: str, seconds: list[float]) -> dict[str, Any]:
    return {"name": name, "colour": colour, "seconds": [text.rounded(value) for value in seconds]}


def _sensors(
    points: list[TimelinePoint], processes: list[Process]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a chart for each sensor, and the titles of those that stayed at zero."""
    starts = [point.start_s for point in points]
    placed = [
        [
            (step, sample.values)
            for sample in process.read_sensors(_MOST_SAMPLES)
            if (step := _step_at(sample.time_s + process._clock_zero_s, points, starts)) is not None
        ]
        for process in processes
    ]
    charts, idle = [], []
    for sensor in _SENSORS:
        name, title = sensor["key"], sensor["label"]
        lines = [
            {
                "step": [round(step, 2) for step, values in samples if name in values],
                "value": [
                    _reading(sensor, values[name]) for _, values in samples if name in values
                ],
            }
            for samples in placed
        ]
        if any(any(line["value"]) for line in lines):
            unit, top = sensor["suffix"], _LEAST_TOP.get(sensor["unit"], 0)
            charts.append({"title": title, "unit": unit, "least_top": top, "lines": lines})
        elif any(line["value"] for line in lines):
            idle.append(title)
    return charts, idle


def _reading(sensor: dict[str, Any], value: float) -> float:
    is_mask = sensor["unit"] == "bit mask"
    return float(value != 0) if is_mask else float(f"{value / sensor['size']:.4g}")


def _step_at(time_s: float, points: list[TimelinePoint], starts: list[float]) -> float | None:
    """Place a time on the axis of steps; None before the first and after the last."""
    at = bisect.bisect_right(starts, time_s) - 1
    if at < 0:
        return None
    point = points[at]
    end_s = starts[at + 1] if at + 1 < len(starts) else point.start_s + point.steps * point.mean_s
    if time_s >= end_s:
        return None
    return point.first_step + point.steps * (time_s - point.start_s) / (end_s - point.start_s)
