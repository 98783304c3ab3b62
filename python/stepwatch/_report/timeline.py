"""Step time over the run, with the findings and the sensors on the same axis of steps."""

import bisect
from typing import Any

from stepwatch._core import Finding, Process, Run, TimelinePoint
from stepwatch._report import text
from stepwatch._report.palette import NEUTRAL, Palette
from stepwatch._report.ranks import process_label
from stepwatch._report.summary import MOST_FINDINGS

_MOST_SAMPLES = 1000
_GIBIBYTE = 2**30
# The title, the unit, the unit's size, and the least top of the axis, which keeps noise flat.
_SENSORS = {
    "gpu_clock_mhz": ("GPU clock", " MHz", 1, 0),
    "gpu_memory_clock_mhz": ("GPU memory clock", " MHz", 1, 0),
    "gpu_throttle_reasons": ("GPU throttled", "", 1, 1),
    "gpu_temperature_c": ("GPU temperature", " °C", 1, 0),
    "gpu_power_w": ("GPU power", " W", 1, 0),
    "gpu_memory_bytes": ("GPU memory", " GiB", _GIBIBYTE, 0),
    "cpu_cores": ("CPU use", " cores", 1, 1),
    "cpu_wait_share": ("Wait for a core", "%", 0.01, 10),
    "steal_share": ("CPU steal", "%", 0.01, 10),
    "throttled_share": ("CPU throttling", "%", 0.01, 10),
    "switches_per_s": ("Involuntary switches", " a second", 1, 50),
    "major_faults_per_s": ("Major page faults", " a second", 1, 50),
    "io_wait_share": ("I/O wait", "%", 0.01, 10),
    "resident_bytes": ("Resident memory", " GiB", _GIBIBYTE, 0),
}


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
    for name, (title, unit, size, least_top) in _SENSORS.items():
        lines = [
            {
                "step": [round(step, 2) for step, values in samples if name in values],
                "value": [
                    _reading(name, values[name] / size) for _, values in samples if name in values
                ],
            }
            for samples in placed
        ]
        if any(any(line["value"]) for line in lines):
            charts.append({"title": title, "unit": unit, "least_top": least_top, "lines": lines})
        elif any(line["value"] for line in lines):
            idle.append(title)
    return charts, idle


def _reading(sensor: str, value: float) -> float:
    is_mask = sensor == "gpu_throttle_reasons"
    return float(value != 0) if is_mask else float(f"{value:.4g}")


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
