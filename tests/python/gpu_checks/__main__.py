"""Runs the checks, prints each row as it comes, and ends with a table of them all."""

import argparse
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_checks.catalogue import CHECKS, Check
from gpu_checks.rows import FAILED, NOT_RUN, PASSED, Row, markdown
from gpu_checks.workers import Worker

MACHINE = Check("machine", ".devices", limit_s=180)


def parse_arguments():
    names = [check.name for check in CHECKS]
    parser = argparse.ArgumentParser("scripts/test-gpu", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of: {' '.join(names)}")
    parser.add_argument("--device", choices=["cuda", "fake_gpu"], default="cuda")
    parser.add_argument("--output", type=Path, default="build/gpu/results", help="for the details")
    parser.add_argument("--limit-s", type=float, default=400, help="for all checks together")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in names]:
        parser.error(f"there is no check {unknown[0]}; choose from {' '.join(names)}")
    return arguments


class Session:
    def __init__(self, device, output, limit_s):
        self.lines = []
        self._device, self._output = device, output
        self._began = time.monotonic()
        self._deadline = self._began + limit_s
        self._workers = []

    def new_worker(self):
        self._workers.append(worker := Worker(self._device))
        return worker

    def close(self):
        for worker in self._workers:
            worker.stop()

    def elapsed_s(self):
        return time.monotonic() - self._began

    def rows_of(self, check, worker):
        folder = self._output / check.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        left_s = self._deadline - time.monotonic()
        if left_s <= 0:
            return [Row("the whole check", "no time was left for it", "", FAILED)]
        return worker.run(check, folder, min(check.limit_s, left_s))

    def run(self, check, worker):
        for row in self.rows_of(check, worker):
            self.lines.append((check.name, row))
            figures = "; truth: ".join(filter(None, [row.measured, row.truth]))
            print(
                f"{self.elapsed_s():4.0f} s  {row.verdict:11}  {check.name}: {row.what}: {figures}"
            )

    def run_alone(self, check):
        worker = self.new_worker()
        self.run(check, worker)
        worker.stop()

    def run_all(self, checks, shared):
        for check in checks:
            if check.uses_torch:
                self.run(check, shared)
            elif check.is_timed:
                shared.stop()
                self.run_alone(check)
        shared.stop()
        untimed = [check for check in checks if not check.is_timed]
        list(ThreadPoolExecutor().map(self.run_alone, untimed))


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True, errors="replace")
    output = arguments.output.resolve()
    checks = [check for check in CHECKS if check.name in (arguments.names or [check.name])]
    session = Session(arguments.device, output, arguments.limit_s)
    try:
        shared = session.new_worker()
        *_, machine = session.rows_of(MACHINE, shared)
        if machine.verdict != PASSED:
            print(f"Nothing was checked: {machine.measured or machine.truth}", file=sys.stderr)
            return 2
        print(machine.measured)
        session.run_all(checks, shared)
    finally:
        session.close()

    order = [check.name for check in checks]
    lines = sorted(session.lines, key=lambda line: order.index(line[0]))
    verdicts = [row.verdict for _, row in lines]
    passed, failed, left_out = map(verdicts.count, (PASSED, FAILED, NOT_RUN))
    table = f"{machine.measured}\n\n{markdown(lines)}\n"
    table += f"{passed} passed, {failed} failed and {left_out} did not run, "
    table += f"in {session.elapsed_s():.0f} s.\n"
    (output / "table.md").write_text(table, "utf-8")
    print(f"\nThe details are in {output}.\n\n{table}", end="")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
