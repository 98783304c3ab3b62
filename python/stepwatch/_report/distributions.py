"""The percentiles of steps, of the longest sections and of requests."""

import heapq
from typing import Any

from stepwatch._core import Distribution, SectionStats, Snapshot
from stepwatch._report import text
from stepwatch._report.figures import FIGURES
from stepwatch._report.palette import NEUTRAL, Palette

_MOST_SECTIONS = 16
_PERCENTS = (25, 50, 75, 90, 99)


def distributions(snapshot: Snapshot, palette: Palette) -> dict[str, Any] | None:
    repeated = [(path, stats) for path, stats in snapshot.sections.items() if _has_spread(stats)]
    longest = heapq.nlargest(_MOST_SECTIONS, repeated, key=lambda entry: _total_s(entry[1]))
    figures: list[tuple[str, str, Distribution]] = [("step", NEUTRAL, snapshot.steps)]
    on_host = "" if snapshot.steps.host_s is None else " (host)"
    for path, stats in longest:
        figures.append((text.path_label(path) + on_host, palette[path[0]], stats))
        if stats.device is not None:
            figures.append((f"{text.path_label(path)} (device)", palette[path[0]], stats.device))
    for latency in FIGURES["requests"]:
        figures.append((latency["label"], NEUTRAL, getattr(snapshot.requests, latency["key"])))
    rows = [
        {
            "name": name,
            "colour": colour,
            "count": figure.count,
            "min": figure.min_s,
            "max": figure.max_s,
            **{f"p{percent}": figure.percentile(percent) for percent in _PERCENTS},
        }
        for name, colour, figure in figures
        if _has_spread(figure)
    ]
    cap = text.cap_note(len(longest), len(repeated), "sections: the longest")
    return {"rows": rows, "cap": cap} if rows else None


def _total_s(stats: SectionStats) -> float:
    return max(stats.total_s, stats.device.total_s if stats.device else 0)


def _has_spread(figure: Distribution) -> bool:
    return figure.count > 1 and figure.total_s > 0
