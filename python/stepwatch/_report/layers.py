"""Heat maps of operation by layer: one for each phase, on the host and on the device."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from stepwatch._core import CallStats, Distribution, Snapshot
from stepwatch._report import text

_MOST_ROWS = 32
_MOST_LAYERS = 256


def layer_maps(snapshot: Snapshot) -> list[dict[str, Any]]:
    maps = []
    for title, rows in _tables(snapshot).items():
        device = [(name, stats.device.per_layer) for name, stats in rows if stats.device]
        maps.append(_heat_map(f"{title}, device", device))
        maps.append(_heat_map(title, [(name, stats.per_layer) for name, stats in rows]))
    return [heat_map for heat_map in maps if heat_map["rows"]]


def _tables(snapshot: Snapshot) -> dict[str, list[tuple[str, CallStats]]]:
    tables: dict[str, list[tuple[str, CallStats]]] = {}
    if (profile := snapshot.profile) is not None:
        phases = {"prefill": profile.prefill, "decode": profile.decode, "forward": profile.forward}
        in_phases = any(phase.operations for phase in phases.values())
        for title, table in phases.items() if in_phases else [("operations", profile)]:
            tables[title] = [(text.label(name), op) for name, op in table.operations.items()]
    if any(stats.per_layer for rows in tables.values() for _, stats in rows):
        return tables
    return {"sections": [(text.path_label(path), of) for path, of in snapshot.sections.items()]}


def _seconds(layers: Mapping[int, Distribution]) -> dict[int, float]:
    return {layer: text.rounded(each.total_s) for layer, each in layers.items() if each.count}


def _heat_map(title: str, rows: Sequence[tuple[str, Mapping[int, Distribution]]]) -> dict[str, Any]:
    totals = [(name, seconds) for name, layers in rows if (seconds := _seconds(layers))]
    longest = heapq.nlargest(_MOST_ROWS, totals, key=lambda row: sum(row[1].values()))
    by_layer: Counter[int] = Counter()
    for _, row in longest:
        by_layer.update(row)
    layers = sorted(layer for layer, _ in by_layer.most_common(_MOST_LAYERS))
    caps = [
        text.cap_note(len(longest), len(totals), "rows: the longest"),
        text.cap_note(len(layers), len(by_layer), "layers: the longest"),
    ]
    return {
        "title": title,
        "rows": [name for name, _ in longest],
        "layers": layers,
        "seconds": [[row.get(layer) for layer in layers] for _, row in longest],
        "cap": " ".join(caps).strip(),
    }
