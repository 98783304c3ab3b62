"""The time, memory and size of each export of a large run, against a report of it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from commands import measure

RANKS = 8
STEPS = 125_000


def mebibytes(output: Path) -> float:
    files = output.iterdir() if output.is_dir() else [output]
    return sum(file.stat().st_size for file in files) / 2**20


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs, stepwatch = Path(scratch, "runs"), [sys.executable, "-m", "stepwatch"]
        subprocess.run([sys.argv[1], runs, str(RANKS), str(STEPS)], check=True)
        print(f"\nExports of {RANKS} ranks of {STEPS:,} steps: {mebibytes(runs):.0f} MiB")
        seconds, peak_mib, _ = measure([*stepwatch, "report", runs, "--json"])
        print(f"  {'report':10} {seconds:5.1f} s {peak_mib:4.0f} MiB of memory")
        for form in ("prometheus", "trace", "parquet", "csv"):
            output = Path(scratch, form)
            command = [*stepwatch, "export", runs, "--format", form, "-o", output]
            seconds, peak_mib, _ = measure(command)
            print(
                f"  {form:10} {seconds:5.1f} s {peak_mib:4.0f} MiB of memory,"
                f" {mebibytes(output):.2f} MiB written"
            )


if __name__ == "__main__":
    main()
