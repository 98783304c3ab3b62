"""The flame graph, whose times the core has summed, and the table of the hottest lines."""

import json
from pathlib import PurePosixPath
from typing import Any

from stepwatch import _core
from stepwatch._report import text

_MOST_LINES = 12
_LEAST_SHARE = 0.005


def flame_graph(run: _core.Run) -> dict[str, Any] | None:
    processes = json.loads(_core.flame_graph(run))["processes"]
    for process in processes:
        process["frames"] = [
            [text.label(frame["function"]), text.label(frame["file"]), frame["line"], frame["own"]]
            for frame in process["frames"]
        ]
        for thread in process["threads"]:
            thread["name"] = text.label(thread["name"])
        process["sections"] = [list(map(text.label, path)) for path in process["sections"]]
    stepping = sum(process.step_count > 0 for process in run.processes)
    cap = text.cap_note(len(processes), stepping, "processes, first those that findings name")
    return {"processes": processes, "cap": cap} if processes else None


def hottest_lines(run: _core.Run) -> list[_core.SectionCode]:
    return [code for code in run.code[:_MOST_LINES] if code.share >= _LEAST_SHARE]


def place_of(frame: _core.Frame) -> str:
    """Such as "train.py:41". Native code has none."""
    return text.label(f"{PurePosixPath(frame.file).name}:{frame.line}") if frame.file else ""
