"""Runs clang-tidy with a unity build's flags. Usage: tidy.py BUILD_FOLDER ANALYZER_NODES FILE...

Parsing the standard library is much of the work, so the files of each unit are checked together.
They are pasted into one, because the analyzer and some checks pass over files that are included.
"""

import bisect
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# After any macro directive, readability-duplicate-include forgets what was included.
SEPARATOR = "#undef NEXT_FILE\n"


@dataclass
class Unit:
    path: Path
    parts: list[Path] = field(default_factory=list)
    lines_before: list[int] = field(default_factory=list)

    def paste_parts(self) -> None:
        text = ""
        for part in self.parts:
            self.lines_before.append(text.count("\n"))
            text += part.read_text("utf-8") + SEPARATOR
        self.path.write_text(text, "utf-8")

    def place_in_part(self, place: re.Match[str]) -> str:
        line = int(place[1])
        index = bisect.bisect_left(self.lines_before, line) - 1
        return f"{self.parts[index]}:{line - self.lines_before[index]}"

    def check(self, database: Path, analyzer_nodes: int) -> bool:
        flags = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={analyzer_nodes}"]
        flags += [f"-iquote{part.parent}" for part in self.parts]
        extra = [f"--extra-arg={flag}" for flag in flags]
        done = subprocess.run(
            ["clang-tidy", "--quiet", "-p", database, *extra, self.path],
            capture_output=True,
            text=True,
        )
        output = done.stdout + done.stderr
        if self.parts:
            output = re.sub(rf"{re.escape(str(self.path))}:(\d+)", self.place_in_part, output)
        if done.returncode != 0:
            print(output, flush=True)
        return done.returncode == 0


def main(build: Path, analyzer_nodes: int, files: set[Path]) -> int:
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    entries = json.loads((build / "compile_commands.json").read_text("utf-8"))
    units = []
    for number, entry in enumerate(entries):
        source = Path(entry["file"])
        if source.parent.name != "Unity":
            continue
        included = map(Path, re.findall(r'#include "(.+)"', source.read_text("utf-8")))
        unit = Unit(database / f"{number}_{source.name}", [p for p in included if p in files])
        if unit.parts:
            unit.paste_parts()
            units.append(unit)
            entry["command"] = entry["command"].replace(f"-c {source}", f"-c {unit.path}")
            entry["file"] = str(unit.path)
    (database / "compile_commands.json").write_text(json.dumps(entries), "utf-8")
    units += map(Unit, files - {part for unit in units for part in unit.parts})
    units.sort(key=lambda unit: unit.path.stat().st_size, reverse=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda unit: unit.check(database, analyzer_nodes), units))
    print(
        f"clang-tidy: {len(files)} files in {len(units)} units, {passed.count(False)} with faults"
    )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    folder, nodes, *names = sys.argv[1:]
    sys.exit(main(Path(folder).resolve(), int(nodes), {Path(name).resolve() for name in names}))
