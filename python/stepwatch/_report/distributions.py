"""The percentiles of steps, of the longest sections and of requests."""

import heapq
from typing import Any

from stepwatch._core import Distribution, Snapshot
from stepwatch._report import text
from stepwatch._report.palette import NEUTRAL, Palette

_MOST_SECTIONS = 16
_PERCENTS = (25, 50, 75, 90, 99)


def request_figures(snapshot: Snapshot) -> dict[str, Distribution]:
    requests = snapshot.requests
    figures = {
        "in the queue": requests.queue,
        "to first token": requests.first_token,
        "between chunks": requests.chunk_gap,
        "per token": requests.per_token,
        "latency": requests.latency,
        "cancelled": requests.cancelled,
    }
    return {name: figure for name, figure in figures.items() if figure.count}


def distributions(snapshot: Snapshot, palette: Palette) -> dict[str, Any] | None:
    repeated = [(path, stats) for path, stats in snapshot.sections.items() if _has_spread(stats)]
    longest = heapq.nlargest(_MOST_SECTIONS, repeated, key=lambda entry: entry[1].total_s)
    figures: list[tuple[str, str, Distribution]] = [("step", NEUTRAL, snapshot.steps)]
    for path, stats in longest:
        figures.append((text.path_label(path), palette[path[0]], stats))
        if stats.device is not None:
            figures.append((f"{text.path_label(path)} (device)", palette[path[0]], stats.device))
    figures += [(f"request: {name}", NEUTRAL, of) for name, of in request_figures(snapshot).items()]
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


def _has_spread(figure: Distribution) -> bool:
    return figure.count > 1 and figure.total_s > 0
