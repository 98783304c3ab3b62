"""The sampler's thread, in real processes. Programs wait for samples, and not for a set time."""

import errno
import signal
import textwrap
import time
from itertools import pairwise
from pathlib import Path

import pytest
from saved_stacks import in_function, samples_in, samples_of, threads_in, usual
from support import PYTHON, STEPWATCH, run

import stepwatch as sw

HELPERS = f"""
import glob, threading
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from saved_stacks import samples_of

def until_sampled(function, recorder=sw, folder="runs", count=8):
    for _ in range(600):
        time.sleep(0.1)
        recorder.flush()
        (file,) = glob.glob(f"{{folder}}/*.{{os.getpid()}}.stepwatch")
        threads = [thread for sample in samples_of(file) for thread in sample.threads]
        if sum(function in thread.functions for thread in threads) >= count:
            return
    sys.exit(f"{{function}} was never sampled")

def sampler_threads():
    try:
        names = [open(file).read() for file in glob.glob("/proc/self/task/*/comm")]
    except OSError:  # one has just ended
        return sampler_threads()
    return names.count("stepwatch-stack\\n")

def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""


def with_helpers(source):
    return HELPERS + textwrap.dedent(source)


def test_a_sample_has_the_open_step_and_each_threads_section(python, runs):
    python(
        with_helpers("""
        def set_up(): until_sampled("set_up")
        def first(): until_sampled("first")
        def third(): until_sampled("third")
        def after(): until_sampled("after")
        def prefetch():
            with sw.section("fetch"):
                done.wait()

        sw.start("runs")
        assert sw.sample_stacks()
        done = threading.Event()
        set_up()
        threading.Thread(target=prefetch).start()
        for work in sw.iterate([first, int, third]):
            with sw.section("forward"), sw.section("attention"):
                work()
            sw.step()
        done.set()
        after()
        """)
    )

    samples = samples_in(runs)

    def place_of(function):
        return usual(
            (sample.step, sample.threads[0].role, sample.threads[0].section)
            for sample in samples
            if function in sample.threads[0].functions
        )

    assert place_of("set_up") == (None, "stepping", ())
    assert place_of("first") == (0, "stepping", ("forward", "attention"))
    assert place_of("third") == (2, "stepping", ("forward", "attention"))
    assert place_of("after") == (None, "stepping", ())
    other = in_function(threads_in(samples, "other"), "prefetch")
    assert usual((thread.section, thread.activity) for thread in other) == (("fetch",), "blocked")
    assert [sample.at_s for sample in samples] == sorted(sample.at_s for sample in samples)


def test_the_thread_that_steps_comes_first_while_others_come_and_go(python, runs):
    python(
        with_helpers("""
        def brief():
            with sw.section("brief"):
                time.sleep(0.002)

        def train():
            sw.step()
            until_sampled("brief")

        sw.start("runs")
        sw.sample_stacks()
        loop = threading.Thread(target=train)
        loop.start()
        while loop.is_alive():
            threads = [threading.Thread(target=brief) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        """)
    )

    samples = samples_in(runs)
    assert usual("train" in each.threads[0].functions for each in samples if each.step == 1)
    sections = {each.section for each in in_function(threads_in(samples, "other"), "brief")}
    assert ("brief",) in sections
    assert sections <= {("brief",), ()}


def test_the_thread_starts_at_the_first_use_and_ends_when_told(python):
    python(
        with_helpers("""
        assert sw.sample_stacks()
        assert len(os.listdir("/proc/self/task")) == 1
        sw.bump("used")
        until(lambda: sampler_threads() == 1)
        assert sw.sample_stacks(False) is False
        until(lambda: sampler_threads() == 0)

        own = sw.Recorder()
        own.start("runs")
        assert own.sample_stacks()
        until_sampled("until_sampled", own)
        del own
        until(lambda: sampler_threads() == 0)

        assert sw.Recorder(clock=sw.ManualClock()).sample_stacks() is False
        """)
    )


def test_nothing_is_sampled_while_the_recorder_is_off_and_a_new_run_starts_empty(python, tmp_path):
    python(
        with_helpers("""
        def early(): until_sampled("early")
        def unseen(): time.sleep(0.2)
        def late(): until_sampled("late", folder="second")

        sw.start("runs")
        sw.sample_stacks()
        early()
        sw.set_enabled(False)
        time.sleep(0.2)
        unseen()
        sw.set_enabled(True)
        sw.start("second")
        late()
        """)
    )

    first, second = (
        threads_in(samples_in(tmp_path / name), "stepping") for name in ("runs", "second")
    )
    assert not in_function(first, "unseen") + in_function(first, "late")
    assert not in_function(second, "unseen") + in_function(second, "early")


def test_a_forked_child_has_no_thread_until_it_records_and_then_samples_itself(python, runs):
    python(
        with_helpers("""
        def in_child(): until_sampled("in_child")

        sw.start("runs")
        sw.sample_stacks()
        for last in [False] * 30 + [True]:
            if (child := os.fork()) == 0:
                threads = len(os.listdir("/proc/self/task"))
                if last:
                    sw.bump("used")
                    in_child()
                os._exit(threads - 1)
            assert os.waitpid(child, 0)[1] == 0
        """)
    )

    files = [threads_in(samples_of(file), "stepping") for file in runs.iterdir()]
    assert sorted(bool(in_function(threads, "in_child")) for threads in files) == [False, True]


OWN_SECTIONS = """
def work():
    until_sampled("work") if sys.argv[1:] else time.sleep(0.1)

with sw.section("forward"):
    work()
sw.step()
print(sampler_threads(), sw.sample_stacks(), "torch" in sys.modules)
"""


def test_the_command_samples_a_program_with_its_own_sections(script, runs, tmp_path):
    job = script(with_helpers(OWN_SECTIONS))
    done = run(STEPWATCH, "run", "-o", runs, "--", PYTHON, job, "wait", cwd=tmp_path)

    assert done.stdout == "1 True False\n"
    assert sw.read_run(runs).code[0].section == ("forward",)


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--no-stacks"], {}), ([], {"STEPWATCH_STACKS": 0})]
)
def test_the_flag_and_the_variable_overrule_even_the_programs_call(script, runs, flags, variables):
    job = script(with_helpers(OWN_SECTIONS))
    done = run(STEPWATCH, "run", "-o", runs, *flags, "--", PYTHON, job, env=variables)

    assert done.stdout == "0 False False\n"
    assert samples_in(runs) == []


def test_a_process_that_records_nothing_has_no_thread_and_leaves_no_file(script, runs):
    job = script('time.sleep(0.1); print(len(os.listdir("/proc/self/task")))')
    done = run(STEPWATCH, "run", "-o", runs, "--", PYTHON, job)

    assert done.stdout == "1\n"
    assert not list(runs.iterdir())


HANGS = """
def stuck():
    print("ready", flush=True)
    time.sleep(600)

sw.start("runs", flush_interval_s=0.1)
sw.sample_stacks()
sw.step()
stuck()
"""


def wait_for_stuck_samples(runs, after_s=0):
    for _ in range(600):
        samples = samples_in(runs)
        if (
            sum(each.at_s > after_s and "stuck" in each.threads[0].functions for each in samples)
            > 4
        ):
            return samples
        time.sleep(0.1)
    pytest.fail("the stuck stack was not saved")


def test_a_stuck_stack_is_saved_unasked_and_a_stop_is_blamed_on_no_stack(launch, script, runs):
    job = launch(PYTHON, script(HANGS))
    before = wait_for_stuck_samples(runs)
    job.send_signal(signal.SIGSTOP)
    time.sleep(2)
    job.send_signal(signal.SIGCONT)
    wait_for_stuck_samples(runs, after_s=before[-1].at_s + 2)
    job.kill()
    job.wait()

    samples = samples_in(runs)
    gap_s, index = max((b.at_s - a.at_s, i) for i, (a, b) in enumerate(pairwise(samples)))
    assert gap_s > 1.5
    assert samples[index + 1].weight_s < gap_s / 4


@pytest.mark.parametrize(
    ("action", "call", "reason"),
    [
        (0x50000 | errno.EPERM, "process_vm_readv", "refuses process_vm_readv"),
        (0x80000000, "sched_setattr", "may end the process"),
    ],
)
def test_each_run_says_why_a_filter_leaves_it_without_stacks(
    python, tmp_path, action, call, reason
):
    python(
        with_helpers(f"""
        from programs.seccomp_filter import filter_call

        filter_call({action}, {call!r})
        assert sw.sample_stacks() is False
        for folder in ("runs", "second"):
            sw.start(folder)
            sw.step()
            until(lambda: sw.flush() and sw.read_run(folder).why_no_stacks)
        """)
    )

    for folder in ("runs", "second"):
        assert reason in sw.read_run(tmp_path / folder).why_no_stacks


def test_doctor_says_whether_stacks_work():
    assert "stacks      can be sampled, in DataLoader workers" in run(STEPWATCH, "doctor").stdout
    assert "stacks      off: " in run(STEPWATCH, "doctor", env={"STEPWATCH_STACKS": 0}).stdout


def test_threads_have_their_python_names(python, runs):
    python(
        with_helpers("""
        def early(): done.wait()
        def late(): done.wait()

        done = threading.Event()
        threading.Thread(target=early, name="uploader").start()
        sw.start("runs")
        sw.sample_stacks()
        threading.Thread(target=late, name="schreiber-ü").start()
        with sw.section("wait"):
            until_sampled("late")
        done.set()
        """)
    )

    others = threads_in(samples_in(runs), "other")
    assert {thread.name for thread in in_function(others, "early")} == {"uploader"}
    assert {thread.name for thread in in_function(others, "late")} == {"schreiber-ü"}
