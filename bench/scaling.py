"""How each command's time and memory grow from a usual run to one ten times its size.

The argument is the program that writes the runs. Growth is of what a command takes beyond its cost
on a tiny run, and the exit status is 1 if any is far from linear.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from commands import measure

# Ranks and steps.
SIZES = {"tiny": (2, 100), "usual": (8, 10_000), "steps": (8, 100_000), "ranks": (80, 10_000)}
COMMANDS = [
    "report RUN",
    "report RUN --json",
    "report RUN --html OUT",
    "top RUN",
    "compare RUN RUN",
    *(f"export RUN --format {each} -o OUT" for each in ("trace", "prometheus", "parquet", "csv")),
]
MOST_GROWTH = 20  # linear is 10, and quadratic 100
NOISE = (0.1, 8)  # seconds and MiB under which a cost cannot be told


def cost(command: str, run: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        places = {"RUN": run, "OUT": Path(folder, "out")}
        words = [places.get(word, word) for word in command.split()]
        return measure([sys.executable, "-m", "stepwatch", *words])[:2]


def main() -> int:
    print(f"\n{'Seconds and MiB':42}{'8 x 10,000':>14}{'10 x the steps':>18}{'10 x the ranks':>18}")
    linear = True
    with tempfile.TemporaryDirectory() as folder:
        for name, size in SIZES.items():
            subprocess.run([sys.argv[1], Path(folder, name), *map(str, size)], check=True)
        for command in COMMANDS:
            tiny, usual, *large = (cost(command, Path(folder, name)) for name in SIZES)
            own = all(
                each[part] - tiny[part] <= MOST_GROWTH * max(usual[part] - tiny[part], NOISE[part])
                for each in large
                for part in (0, 1)
            )
            cells = "".join(f"{seconds:12.2f}{mib:6.0f}" for seconds, mib in (usual, *large))
            print(f"{command:38}{cells}   {'linear' if own else 'FASTER THAN LINEAR'}", flush=True)
            linear &= own
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
