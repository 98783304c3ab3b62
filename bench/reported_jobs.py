"""Whether stepwatch names the cause in slow and stuck jobs that were rebuilt from public reports.

reported_jobs.py [--cures] [NAME...]. A job scores if a warning names its function, both in `frames`
and in the message, and no warning does once FIX=1 has cured it. With --cures, the programs run
without stepwatch, to show what each cure gains.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import stepwatch as sw

FOLDER = Path(__file__).resolve().parent / "reported"
KILL_HUNG_AFTER_S = 45
KILL_ANY_AFTER_S = 300
LEAST_GAIN = 1.5
LEAST_SHARE = 0.9


@dataclass
class Job:
    function: str
    hangs: bool = False


JOBS = {
    "hooks_pile_up": Job("note_activations"),
    "metric_grows": Job("add_losses"),
    "frequent_histograms": Job("log_histograms"),
    "collect_each_step": Job("free_memory"),
    "list_of_arrays": Job("collate_clips"),
    "compressed_volumes": Job("read_slice"),
    "loss_in_loops": Job("similarity_matrix"),
    "new_iterator": Job("draw_batch"),
    "shards_run_out": Job("stream_shards", hangs=True),
    "metric_on_one_rank": Job("report_accuracy", hangs=True),
}


def run(name: str, folder: str, *launcher: str, cured: bool) -> str:
    """What the program printed. One that should hang is killed, with all its processes."""
    hangs = JOBS[name].hangs and not cured
    env = os.environ | {"FIX": str(int(cured)), "OMP_NUM_THREADS": "1", "TMPDIR": folder}
    command = [*launcher, sys.executable, str(FOLDER / f"{name}.py")]
    log = Path(folder, "log")
    with log.open("w") as output:
        job = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = job.wait(KILL_HUNG_AFTER_S if hangs else KILL_ANY_AFTER_S)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        if job.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
            job.wait()
    if status != (None if hangs else 0):
        sys.exit(f"{log.read_text()}\n{name} did not {'hang' if hangs else 'end well'}.")
    return log.read_text()


def warnings_of(name: str, *, cured: bool) -> list[sw.Finding]:
    with tempfile.TemporaryDirectory() as folder:
        run(name, folder, sys.executable, "-m", "stepwatch", "run", "-o", "runs", "--", cured=cured)
        findings = sw.read_run(Path(folder, "runs")).findings
    return [finding for finding in findings if finding.severity != "info"]


def mentions(finding: sw.Finding, function: str) -> tuple[bool, bool]:
    """In its frames, and in its message."""
    word = re.compile(rf"\b{function}\b")
    in_frames = any(word.search(frame.function) for frame in finding.frames)
    return in_frames, word.search(finding.message) is not None


def names_the_cause(name: str) -> bool:
    function = JOBS[name].function
    faulty, cured = warnings_of(name, cured=False), warnings_of(name, cured=True)
    is_named = any(all(mentions(finding, function)) for finding in faulty)
    false = [finding for finding in cured if any(mentions(finding, function))]
    print(f"{name:22}{function:20}{'named' if is_named else 'MISSED':8}", end="")
    print("STILL NAMED once cured" if false else "quiet once cured")
    for finding in ([] if is_named else faulty) + false:
        print(f"    {finding.kind}: {finding.message}")
    return is_named and not false


def cure_works(name: str) -> bool:
    def seconds(cured: bool) -> float:
        with tempfile.TemporaryDirectory() as folder:
            told = re.search(r"^loop (\S+)$", run(name, folder, cured=cured), re.MULTILINE)
        return float(told[1]) if told else float("inf")

    faulty, cured = seconds(False), seconds(True)
    before = "hangs" if JOBS[name].hangs else f"{faulty:.1f} s"
    print(f"{name:22}{before:>8}, and {cured:.1f} s once cured")
    return faulty > LEAST_GAIN * cured


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    names = [each for each in sys.argv[1:] if each != "--cures"] or list(JOBS)
    if unknown := [name for name in names if name not in JOBS]:
        sys.exit(f"There is no {unknown[0]}. The jobs are {', '.join(JOBS)}.")
    only_cures = "--cures" in sys.argv
    score = sum(map(cure_works if only_cures else names_the_cause, names))
    print(f"Score: {score} of {len(names)}")
    sys.exit(score < (1 if only_cures else LEAST_SHARE) * len(names))


if __name__ == "__main__":
    main()
