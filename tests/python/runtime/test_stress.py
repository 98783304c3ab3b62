"""Faults from outside a process. `make stress` sets STRESS, for their full size."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from simulated import of_kind, only
from support import PROGRAMS, PYTHON, run

import stepwatch as sw

FULL_SIZE = "STRESS" in os.environ


@pytest.fixture
def python(python):
    """With the sampler of stacks on, as under `stepwatch run`."""
    return lambda *given, env=None, **options: python(
        *given, env={"STEPWATCH_STACKS": 1} | (env or {}), **options
    )


BUSY_JOB = f"""
    import random, signal, threading
    sys.path.insert(0, {str(Path(__file__).parents[1])!r})
    from doubles import ScriptedEvents

    def spin():
        device = ScriptedEvents()
        timer = sw.DeviceTimer(lambda t: None, device)
        while True:
            with sw.section("spin", device=device), timer.wrap({{}}):
                device.run_all()
            sw.snapshot()

    def stay_inside():
        with sw.section("left open"):
            begun.set()
            time.sleep(600)

    ending, delay = sys.argv[1], float(sys.argv[2])
    sw.start("runs", flush_interval_s=0.002)
    sw.on_finding(print)
    for _ in range(20):
        with sw.section("never done", device=ScriptedEvents()):
            sw.step()
    for _ in range(2):
        threading.Thread(target=spin, daemon=True).start()
    begun = threading.Event()
    threading.Thread(target=stay_inside, daemon=True).start()
    begun.wait()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    time.sleep(delay)
    with sw.section("ending"):
        exec(ending)
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("sys.exit(3)", 3),
        ("os._exit(4)", 4),
        ("import ctypes; ctypes.PyDLL(None).exit(5)", 5),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    ],
)
def test_a_job_ends_with_sections_open_and_device_events_pending(python, runs, ending, status):
    delays = random.Random(1)
    trials = 20 if FULL_SIZE else 1
    for _ in range(trials):
        done = python(BUSY_JOB, ending, delays.uniform(0, 0.05), status=status)
        assert "Fatal" not in done.stderr
        saved = sw.read_run(runs)
        assert saved.complete
        assert saved.snapshot["never done"].count == 20 <= saved.snapshot.device_pending
        assert ("left open",) in [each.path for each in saved.processes[0].open_sections]
    print(f"{trials} endings by {ending}: all saved whole")


def test_the_sampler_outlives_threads_forks_and_code_that_come_and_go(python, runs):
    done = python(f"""
        import gc, threading, warnings

        def recurse(depth):
            return recurse(depth - 1) if depth else sum(range(20_000))

        def new_code():
            exec(compile("[recurse(200) for _ in range(3)]", "made up", "exec"))

        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        sw.start("runs", flush_interval_s=0.01)
        end, steps = time.monotonic() + {60 if FULL_SIZE else 1}, 0
        while time.monotonic() < end:
            threads = [threading.Thread(target=new_code) for _ in range(4)]
            for thread in threads:
                thread.start()
            if steps % 20 == 0:
                if (child := os.fork()) == 0:
                    new_code()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
                gc.collect()
            new_code()
            for thread in threads:
                thread.join()
            sw.step()
            steps += 1
        print(steps)
    """)
    saved = sw.read_run(runs)
    assert (saved.complete, saved.snapshot.steps.count) == (True, int(done.stdout))
    assert saved.code
    assert not saved.why_no_stacks
    print(f"{int(done.stdout)} steps, each with 4 new threads, while stacks were sampled")


@pytest.fixture(scope="module")
def with_faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    run("cc", "-shared", "-fPIC", PROGRAMS / "faults.c", "-o", library)
    return {"LD_PRELOAD": library}


FAULTY_JOB = """
    import ctypes, shutil

    def switch(name):
        return ctypes.c_int.in_dll(ctypes.CDLL(None), name)

    def train(steps):
        for _ in range(steps):
            with sw.section("forward"):
                sum(range(3000))
            sw.step()

    def until(condition):
        while not condition():
            time.sleep(0.001)

    sw.start("runs", flush_interval_s=0.01)
    train(100)
    assert sw.flush()
"""

# What begins each outage, and what ends it.
OUTAGES = {
    "full": (
        "switch('disk_is_full').value = 1; assert not sw.flush()",
        "switch('disk_is_full').value = 0",
    ),
    "hung": (
        "switch('disk_hangs').value = 1; until(lambda: switch('hanging_writes').value)",
        "switch('disk_hangs').value = 0",
    ),
    "gone": (
        "os.rename('runs', 'away'); sw.flush(); assert not sw.flush()",
        "os.rename('away', 'runs')",
    ),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_the_job_goes_on_through_an_outage_and_nothing_is_lost(python, runs, with_faults, outage):
    rounds, steps = (21, 1000) if FULL_SIZE else (2, 100)
    begin, end = OUTAGES[outage]
    job = f"""
    def median_step():
        sw.reset()
        train({steps})
        sw.diagnose()
        return sw.snapshot().steps.p50_s

    ratios = []
    for _ in range({rounds}):
        healthy = median_step()
        {begin}
        ratios.append(median_step() / healthy)
        {end}
        sw.flush()
        assert sw.flush()
    print(sorted(ratios)[len(ratios) // 2])
    """
    done = python(FAULTY_JOB + job, env=with_faults)
    saved = sw.read_run(runs)
    assert saved.complete
    assert saved.snapshot["forward"].count == 100 + 2 * rounds * steps
    assert sum(step.count for step in saved.processes[0].read_steps()) == saved.snapshot.steps.count
    refused = saved.snapshot.dropped["failed_writes"]
    assert refused == 0 if outage == "hung" else refused >= rounds
    print(f"a {outage} disk: steps took {float(done.stdout):.3f}x; {refused} writes refused")


@pytest.mark.parametrize(
    "removal",
    [
        "shutil.rmtree('runs'); os.mkdir('runs')",
        "shutil.rmtree('runs')",
        "[os.truncate(file.path, 0) for file in os.scandir('runs')]",
    ],
)
def test_a_file_that_is_removed_is_followed_by_another_that_says_so(python, runs, removal):
    python(FAULTY_JOB.replace("0.01)", "3600)") + f"    {removal}\n    train(30)")
    saved = sw.read_run(runs)
    assert saved.snapshot["forward"].count == 30
    assert [step.index for step in saved.processes[-1].read_steps()] == list(range(100, 130))
    assert any("was removed" in each.message for each in of_kind(saved, "damaged_file"))


@pytest.mark.parametrize("is_nfs", [0, 1])
def test_each_flush_is_synced_only_where_other_hosts_would_not_see_it(
    python, runs, with_faults, is_nfs
):
    job = f"""
    switch("disk_is_nfs").value = {is_nfs}
    sw.start("runs", flush_interval_s=3600)
    for _ in range(3):
        before = switch("syncs").value
        train(1)
        assert sw.flush()
        assert switch("syncs").value == before + {is_nfs}
    """
    python(FAULTY_JOB + job, env=with_faults)
    assert sw.read_run(runs).snapshot["forward"].count == 3


@pytest.mark.parametrize("clock", ["", "kernel"])
@pytest.mark.parametrize("shift_s", [86_400, -86_400])
def test_times_are_right_when_the_wall_clock_is_set(python, runs, with_faults, clock, shift_s):
    job = f"""
    before = time.monotonic()
    with sw.section("across"):
        inside = time.monotonic()
        switch("wall_clock_shift_s").value = {shift_s}
        time.sleep(0.15)
        inside = time.monotonic() - inside
    print(inside, time.monotonic() - before)
    train(100)
    """
    started = time.monotonic()
    done = python(FAULTY_JOB + job, env=with_faults | {"STEPWATCH_CLOCK": clock})
    inside_s, outside_s = map(float, done.stdout.split())
    saved = sw.read_run(runs)
    (process,) = saved.processes
    assert process.flushed_unix_s - process.started_unix_s == pytest.approx(shift_s, abs=300)
    assert 0.999 * inside_s <= saved.snapshot["across"].total_s <= 1.001 * outside_s
    assert saved.snapshot.steps.wall_s <= saved.goodput.wall_s < time.monotonic() - started
    assert (saved.complete, saved.snapshot.steps.count) == (True, 200)


def test_a_process_that_was_stopped_blames_no_section(launch, script, runs):
    job = script("""
        import select

        sw.start("runs", flush_interval_s=0.05)
        while not select.select([sys.stdin], [], [], 0)[0]:
            with sw.section("forward"):
                time.sleep(0.01)
            sw.step()
            if sw.snapshot().steps.count == 80:
                print("ready", flush=True)
    """)
    process = launch(PYTHON, job)
    process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    process.send_signal(signal.SIGCONT)
    assert "All threads stood still" in process.stderr.readline()
    process.stdin.close()
    assert process.wait() == 0
    saved = sw.read_run(runs)
    stall = only(saved, "stall")
    assert (saved.complete, stall.cause, stall.section) == (True, "stopped", None)
    assert saved.goodput.stalls_s > 3.9


def test_a_warning_that_nobody_reads_does_not_end_the_job(python):
    done = python("""
        import signal

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in a C++ host
        reader, writer = os.pipe()
        os.dup2(writer, 2)
        os.close(reader)
        sw.add("x", -1)
        print(sw.snapshot().dropped["invalid_values"])
    """)
    assert done.stdout == "1\n"


def test_an_exit_from_a_signal_handler_is_not_lost_in_a_reporter(python):
    job = """
        import signal

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        timer = sw.DeviceTimer(lambda t: signal.raise_signal(signal.SIGTERM), "cpu")
        with timer.wrap({}):
            pass
        timer.flush()
        for _ in range(100):
            time.sleep(0.01)
    """
    assert "Traceback" not in python(job, status=143).stderr
