"""What sampling stacks costs, and each function's share against the truth, beside py-spy's.

The job times its own functions. It is pinned to one core, which its sampler shares.
"""

import contextlib
import glob
import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import stepwatch as sw

# Enough for 2,000 samples, in which chance alone moves a share by about one point.
SECONDS = float(os.environ.get("SECONDS_A_CASE", "60"))
BAR_POINTS = 3
BAR_OF_CORE = 0.005
DATA = bytes(3 << 20)


def holds_gil() -> None:
    total = 0
    for number in range(100_000):
        total += number


def holds_gil_in_c() -> None:
    sum(range(150_000))


def frees_gil() -> None:
    hashlib.sha256(DATA).digest()


def sleeps() -> None:
    time.sleep(0.002)


FUNCTIONS = (holds_gil, holds_gil_in_c, frees_gil, sleeps)
NAMES = [function.__name__ for function in FUNCTIONS]


def under_frames(depth: int, action: Callable[[], None]) -> None:
    return under_frames(depth - 1, action) if depth else action()


def sampler_cpu_s() -> float:
    tasks = [Path(task) for task in glob.glob("/proc/self/task/*")]
    (own,) = [task for task in tasks if (task / "comm").read_text() == "stepwatch-stack\n"]
    return int((own / "schedstat").read_text().split()[0]) / 1e9


def job(folder: str, idle_threads: int) -> None:
    """Write the true seconds of each function, and with stepwatch on, what its sampler took."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for _ in range(idle_threads):
        waits = threading.Event().wait
        threading.Thread(target=under_frames, args=(20, waits), daemon=True).start()
    is_sampled = sw.sample_stacks()
    sw.start(folder)
    seconds = dict.fromkeys(NAMES, 0.0)
    start = time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        for function in FUNCTIONS:
            before = time.perf_counter()
            under_frames(40, function)
            seconds[function.__name__] += time.perf_counter() - before
        sw.step()
    of_core = sampler_cpu_s() / (time.perf_counter() - start) if is_sampled else None
    Path(folder, "truth.json").write_text(json.dumps([seconds, of_core]))


def shares_of(amounts: Counter[str]) -> dict[str, float]:
    total = sum(amounts[name] for name in NAMES)
    return {name: 100 * amounts[name] / total for name in NAMES}


def run_job(folder: str, threads: int, *, under: tuple[str, ...] = ()) -> float:
    command = [*under, sys.executable, __file__, folder, str(threads)]
    environment = os.environ | {"STEPWATCH_STACKS": "0" if under else "1"}
    # py-spy's status is often 1 when its child has ended.
    subprocess.run(command, env=environment, check=not under, capture_output=True)
    return float(json.loads(Path(folder, "truth.json").read_text())[1] or 0)


def by_stepwatch(folder: str, threads: int) -> tuple[Counter[str], str]:
    of_core = run_job(folder, threads)
    amounts: Counter[str] = Counter()
    for code in sw.read_run(folder).code:
        amounts[code.function] += code.share  # type: ignore[assignment]
    (file,) = Path(folder).glob("*.stepwatch")
    rate = len(sw._core.saved_samples(file)) / SECONDS
    verdict = "met" if of_core <= BAR_OF_CORE else "MISSED"
    return amounts, f"{rate:.0f} a second, {of_core:.2%} of a core, at most 0.5%: {verdict}"


def by_py_spy(folder: str, threads: int) -> tuple[Counter[str], str]:
    output = Path(folder, "stacks.txt")
    run_job(folder, threads, under=("py-spy", "record", "-i", "-f", "raw", "-o", str(output), "--"))
    amounts: Counter[str] = Counter()
    for line in output.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        amounts[stack.rpartition(";")[2].partition(" ")[0]] += int(count)
    return amounts, ""


@contextlib.contextmanager
def busy_core(processes: int) -> Iterator[None]:
    core = max(os.sched_getaffinity(0))
    spin = f"import os\nos.sched_setaffinity(0, {{{core}}})\nwhile os.getppid() == {os.getpid()}: 0"
    rivals = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(processes)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def print_shares(case: str, rivals: int, threads: int) -> None:
    print(f"\n{case:26}" + "".join(f"{name:>16}" for name in NAMES) + f"{'worst':>8}")
    for tool, measure in [("stepwatch", by_stepwatch), ("py-spy", by_py_spy)]:
        if tool == "py-spy" and not shutil.which(tool):
            print("py-spy is not installed")
            continue
        with tempfile.TemporaryDirectory() as folder, busy_core(rivals):
            try:
                amounts, cost = measure(folder, threads)
            except FileNotFoundError:
                print(f"{tool} wrote nothing; py-spy needs ptrace")
                continue
            truth = shares_of(Counter(json.loads(Path(folder, "truth.json").read_text())[0]))
        found = shares_of(amounts)
        worst = max(abs(found[name] - truth[name]) for name in NAMES)
        cells = "".join(f"{found[name]:8.1f} ({truth[name]:4.1f}%)" for name in NAMES)
        bar = f"   at most {BAR_POINTS} points: {'met' if worst <= BAR_POINTS else 'MISSED'}"
        print(f"{tool + ' (truth)':26}{cells}{worst:8.1f}" + (f"{bar}\n  {cost}" if cost else ""))


def print_step_times() -> None:
    """On one core, so that all the sampler's time is the job's."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    ratios = []
    for _ in range(int(2 * SECONDS)):
        seconds = {}
        for on in random.sample([False, True], 2):
            sw.sample_stacks(on)
            for step in range(70):
                if step == 20:  # by when a new sampler has met the code, or the old one has gone
                    start = time.perf_counter()
                under_frames(40, holds_gil)
                sw.step()
            seconds[on] = time.perf_counter() - start
        ratios.append(seconds[True] / seconds[False] - 1)
    low, median, high = statistics.quantiles(ratios)
    print(f"\nStep time with stacks: {median:+.2%} (quartiles {low:+.2%} and {high:+.2%})")


if __name__ == "__main__":
    if sys.argv[1:]:
        job(sys.argv[1], int(sys.argv[2]))
    else:
        os.environ["STEPWATCH_QUIET"] = "1"
        print_shares("Stacks, on a free core", rivals=0, threads=0)
        print_shares("Beside 2 busy processes", rivals=2, threads=0)
        print_shares("With 30 idle threads", rivals=0, threads=30)
        print_step_times()
