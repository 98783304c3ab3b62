"""The call trees, as rows in reading order for a table and a zoomable chart."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

from stepwatch._core import Snapshot
from stepwatch._report import text
from stepwatch._report.palette import NEUTRAL, Palette

_Node = dict[str, Any]
_FIGURES = ("share", "total_s", "self_s", "device_s", "calls", "p50_s", "p99_s")


def call_trees(snapshot: Snapshot, palette: Palette, most: int) -> dict[str, Any]:
    roots = snapshot._trees()
    nodes = sum(_weigh(root) for root in roots)
    kept = _heaviest(roots, most)
    return {
        "trees": [list(_rows(root, kept, palette)) for root in roots],
        "note": snapshot._tree_note(),
        "has_device": any(root["device_weight"] for root in roots),
        "cap": text.cap_note(len(kept), nodes, "rows: the longest"),
    }


def _weigh(node: _Node) -> int:
    """Give a width to the nodes that have no time of their own, and count the nodes."""
    children = node["children"]
    nodes = 1 + sum(_weigh(child) for child in children)
    node["host_weight"] = max(node["weight_s"], 0)
    inside = sum(child["device_weight"] for child in children)
    node["device_weight"] = inside if node["device_s"] is None else node["device_s"]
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
            weight = max(child["host_weight"], child["device_weight"])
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
            **{key: node[key] for key in (*_FIGURES, "host_weight", "device_weight")},
        }
        for child in children:
            own = colour if depth or child["derived"] else palette[child["name"]]
            yield from visit(child, place, depth + 1, own)

    return visit(root, None, 0, NEUTRAL)
