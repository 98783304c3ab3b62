"""The call trees, as rows in reading order for a table and a zoomable chart."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from stepwatch._core import Snapshot
from stepwatch._report import text
from stepwatch._report.palette import NEUTRAL, Palette

_Node = dict[str, Any]
_FIGURES = ("share", "total_s", "self_s", "host_s", "device_s", "calls", "p50_s", "p99_s")
_WEIGHTS = ("weight", "host_weight", "device_weight")


def call_trees(snapshot: Snapshot, palette: Palette, most: int) -> dict[str, Any]:
    roots = snapshot._trees()
    nodes = sum(_weigh(root) for root in roots)
    kept = _heaviest(roots, most)
    return {
        "trees": [list(_rows(root, kept, palette)) for root in roots],
        "note": snapshot._tree_note(),
        "has_host": any(root["host_s"] is not None for root in roots),
        "has_device": any(root["device_weight"] for root in roots),
        "cap": text.cap_note(len(kept), nodes, "rows: the longest"),
    }


def _weigh(node: _Node) -> int:
    """Give a width to the nodes that have no time of their own, and count the nodes."""
    children = node["children"]
    nodes = 1 + sum(_weigh(child) for child in children)
    node["weight"] = max(node["weight_s"], 0)
    for weight, time in (("host_weight", "host_s"), ("device_weight", "device_s")):
        inside = sum(child[weight] for child in children)
        node[weight] = inside if node[time] is None else node[time]
    return nodes


def _heaviest(roots: list[_Node], most: int) -> set[int]:
    """Choose nodes from the roots down, so that each has its parent."""
    order = itertools.count()
    waiting = [(-float("inf"), next(order), root) for root in roots]
    kept: set[int] = set()
    while waiting and len(kept) < most:
        node = heapq.heappop(waiting)[2]
        kept.add(id(node))
        for child in node["children"]:
            weight = max(child[key] for key in _WEIGHTS)
            priority = -float("inf") if child["derived"] else -weight
            heapq.heappush(waiting, (priority, next(order), child))
    return kept


def _rows(root: _Node, kept: set[int], palette: Palette) -> Iterator[_Node]:
    places = itertools.count()

    def visit(node: _Node, parent: int | None, depth: int, colour: str) -> Iterator[_Node]:
        place = next(places)
        children = [child for child in node["children"] if id(child) in kept]
        yield {
            "name": text.label(node["name"]),
            "parent": parent,
            "depth": depth,
            "colour": colour,
            "derived": node["derived"],
            "leaf": not children,
            **{key: node[key] for key in (*_FIGURES, *_WEIGHTS)},
        }
        for child in children:
            own = colour if depth or child["derived"] else palette[child["name"]]
            yield from visit(child, place, depth + 1, own)

    return visit(root, None, 0, NEUTRAL)
