"""How often the report names the right section or rank, on real training runs with a fault.

The arguments, if any, are the number of trials and the faults to try.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import stepwatch as sw

JOB = Path(__file__).with_name("faulty_job.py")
LEAST_SHARE = 0.9
ONSET = 150
Judge = Callable[[list[sw.Finding], int], bool]


def finds(kind: str, test: Callable[[sw.Finding, int], bool]) -> Judge:
    return lambda found, rank: any(each.kind == kind and test(each, rank) for each in found)


def at_onset(finding: sw.Finding) -> bool:
    """It may be part of a slowdown of the machine's own that began earlier."""
    return finding.onset_step <= ONSET + 10 and (finding.end_step or 1e9) > ONSET + 50


def blames_nothing(found: list[sw.Finding], _rank: int) -> bool:
    """A noisy machine does slow down. The finding must then name no culprit, or cite a sensor."""

    def has_evidence(finding: sw.Finding) -> bool:
        return any(name.endswith("_after") for name in finding.evidence)

    kinds = ("slowdown", "straggler", "stall", "spike")
    told = [each for each in found if each.kind in kinds and each.severity != "info"]
    return all(has_evidence(each) or (each.section, each.rank) == (None, None) for each in told)


# Each fault's description, its number of ranks, and what the report must say.
FAULTS: dict[str, tuple[str, int, Judge]] = {
    "dataset": (
        "a slow dataset",
        1,
        finds("slowdown", lambda each, _: each.section == ("data",) and at_onset(each)),
    ),
    "competitor": (
        "a process competing for the CPU",
        1,
        finds("slowdown", lambda each, _: at_onset(each) and "another process" in each.message),
    ),
    "gc": (
        "garbage-collection pauses",
        1,
        finds("spike", lambda each, _: each.section is not None and each.section[-1] == "gc"),
    ),
    "slow": (
        "one slow rank",
        2,
        finds("straggler", lambda each, rank: (each.rank, each.cause) == (rank, "slower")),
    ),
    "longer": (
        "one rank with longer sequences",
        2,
        finds("straggler", lambda each, rank: (each.rank, each.cause) == (rank, "more_work")),
    ),
    "hang": (
        "a hung rank, then killed",
        2,
        finds("stall", lambda each, rank: (each.rank, each.section) == (rank, ("forward",))),
    ),
    "none": ("no fault", 1, blames_nothing),
    "none2": ("no fault, two ranks", 2, blames_nothing),
}


def run_job(fault: str, ranks: int, seed: int) -> list[sw.Finding]:
    with tempfile.TemporaryDirectory() as folder:
        shared = os.environ | {"STEPWATCH_PEAK_TFLOPS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        shared |= {"STORE": f"file://{folder}/store", "STEPWATCH_RUN_ID": "trial"}
        own = [{"RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(ranks)]
        command = [sys.executable, "-m", "stepwatch", "run", "-o", folder, "--"]
        command += [sys.executable, str(JOB), fault, str(seed)]
        jobs = [
            subprocess.Popen(command, env=shared | variables, stderr=subprocess.DEVNULL)
            for variables in (own if ranks > 1 else [{}])
        ]
        for job in jobs:
            job.wait()
        return sw.read_run(folder).findings


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    print(f"\nReal training runs with a fault from step {ONSET}: how many of {trials} are right")
    for fault in sys.argv[2:] or FAULTS:
        title, ranks, judge = FAULTS[fault]
        outcomes = [run_job(fault, ranks, seed) for seed in range(trials)]
        wrong = [found for seed, found in enumerate(outcomes) if not judge(found, seed % 2)]
        needed = trials if judge is blames_nothing else LEAST_SHARE * trials
        right = trials - len(wrong)
        print(
            f"  {title:34}{right:3}   at least {needed:g}: {'met' if right >= needed else 'MISSED'}"
        )
        for found in wrong:
            print("    wrong:", *(f"\n      {each.message}" for each in found), flush=True)


if __name__ == "__main__":
    main()
