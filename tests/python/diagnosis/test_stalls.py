import json
import signal
import threading
import time

import pytest
from simulated import Job, of_kind, only, ranks_in_step
from support import PYTHON

import stepwatch as sw


def hang(job, name, seconds):
    """Leave a section open, and the file as a kill would."""
    job.open = job.recorder.section(name).__enter__() if name else None
    job.clock.advance(seconds)
    job.recorder.flush()


def test_a_step_that_took_far_too_long_is_a_stall_and_no_spike(runs):
    job = Job(runs).steps(50, data=0.005, compute=0.095).steps(1, data=30, compute=0.095)
    run = job.steps(50, data=0.005, compute=0.095).end()
    finding = only(run, "stall")
    assert (finding.section, finding.onset_step, finding.end_step) == (("data",), 50, 51)
    assert of_kind(run, "spike") + of_kind(run, "slowdown") + of_kind(run, "bottleneck") == []
    assert run.goodput.stalls_s == pytest.approx(29.995)


def test_each_threads_section_is_named(runs):
    job, inside, done = Job(runs).steps(20, compute=0.1), threading.Event(), threading.Event()

    def prefetch():
        with job.recorder.section("download"):
            inside.set()
            done.wait()

    thread = threading.Thread(target=prefetch)
    thread.start()
    inside.wait()
    hang(job, "data", 60)
    finding = only(sw.read_run(runs), "stall")
    done.set()
    thread.join()
    assert (finding.severity, finding.section, finding.end_step) == ("error", ("data",), None)
    assert "The process is in `data` for 60.0 s." in finding.message
    assert f"{thread.native_id} in `download` for 60.0 s" in finding.message


@pytest.mark.parametrize("place", ["backward", None])
def test_the_hung_rank_is_told_from_those_that_wait(runs, place):
    jobs = [Job(runs, rank=rank, world_size=4).steps(20, compute=0.1) for rank in range(4)]
    for rank, job in enumerate(jobs):
        hang(job, place if rank == 2 else "all_reduce", 5)
    finding = only(sw.read_run(runs), "stall")
    assert (finding.rank, finding.section) == (2, place and (place,))
    assert "ranks 0, 1 and 3 are in `all_reduce`" in finding.message
    saved = json.loads(sw.read_run(runs).to_json())["findings"]
    assert [each["ranks"] for each in saved if each["kind"] == "stall"] == [finding.ranks] == [[2]]


def test_no_rank_is_blamed_when_all_wait(runs):
    jobs = [Job(runs, rank=rank, world_size=2).steps(20, compute=0.1) for rank in range(2)]
    for job in jobs:
        hang(job, "communication", 60)
    finding = only(sw.read_run(runs), "stall")
    assert (finding.rank, finding.ranks) == (None, [])
    assert "no rank stands out" in finding.message


def test_a_hang_that_an_exception_ended_is_still_reported(runs):
    job = Job(runs).steps(20, compute=0.1)
    hang(job, "barrier", 600)
    job.open.__exit__(None, None, None)
    hang(job, None, 1)  # printing the traceback
    assert only(job.end(), "stall").section == ("barrier",)


def test_evaluation_and_what_follows_the_loop_are_no_stall(runs):
    job = Job(runs).steps(20, compute=0.1)
    hang(job, "eval", 120)
    job.open.__exit__(None, None, None)
    for _ in job.recorder.iterate(range(20)):
        job.steps(1, compute=0.1)
    hang(job, "upload", 120)
    assert of_kind(sw.read_run(runs), "stall") == []


def test_the_limit_can_be_set_and_is_saved(runs):
    job = Job(runs)
    with pytest.raises(ValueError, match="stall_after"):
        job.recorder.configure(stall_after_s=0)
    job.recorder.configure(stall_after_s=0.5)
    hang(job.steps(20, compute=0.1), None, 1)
    assert job.recorder.diagnose()[0].kind == "stall"
    assert only(sw.read_run(runs), "stall").evidence["stalled_s"] == 1


def test_steps_that_stay_that_slow_become_a_slowdown(runs):
    run = Job(runs).steps(100, compute=0.1).steps(100, compute=5).end()
    assert len(of_kind(run, "stall")) < 5
    assert only(run, "slowdown").onset_step == pytest.approx(100, abs=5)


def test_a_job_that_holds_the_gil_is_reported_live_and_after_its_kill(launch, script, runs):
    job = script("""
        import ctypes

        sw.start("runs", flush_interval_s=0.1)
        sw.configure(stall_after_s=0.5)
        for _ in range(10):
            sw.add("forward", 0)
            sw.step()
        with sw.section("backward"):
            print("ready", flush=True)
            ctypes.PyDLL(None).sleep(600)
    """)
    process = launch(PYTHON, job)
    assert "The process is in `backward`" in process.stderr.readline()
    for _ in range(600):
        if sw.read_run(runs).processes[0].trace_count:
            break
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    run = sw.read_run(runs)
    assert only(run, "stall").message.endswith("A trace was saved for the HTML report.")
    (trace,) = run.processes[0].read_traces()
    assert [event.path for event in trace.events if event.open] == [("backward",)]
    assert run.processes[0].read_sensors()[0].values["resident_bytes"] > 1e6


def test_a_listener_hears_of_a_stall_with_no_capture(python):
    done = python("""
        import threading

        heard = threading.Event()
        sw.on_finding(lambda finding: (print(finding.kind, finding.section), heard.set()))
        sw.configure(stall_after_s=0.5)
        for _ in range(5):
            sw.step()
        with sw.section("data"):
            assert heard.wait(60)
    """)
    assert done.stdout == "stall ('data',)\n"


def test_a_listener_that_does_not_return_does_not_hide_the_next_hang(script, launch):
    program = script("""
        import threading

        heard, released = [], threading.Event()
        sw.on_finding(lambda finding: (heard.append(finding.section), released.wait()))
        sw.configure(stall_after_s=0.5)
        print("ready", flush=True)
        for name in ["first", "second"]:
            for _ in range(20):
                sw.step()
            with sw.section(name):
                input()
        released.set()
        while ("second",) not in heard:
            time.sleep(0.01)
        print([section for section in heard if section])
    """)
    process = launch(PYTHON, program)
    for name in ["first", "second"]:
        assert any(f"`{name}`" in line for line in process.stderr)
        print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "[('first',), ('second',)]\n"


def test_a_hang_that_holds_the_gil_is_announced_while_a_listener_waits_for_it(script, launch):
    program = script("""
        import ctypes

        read_holding_gil = ctypes.PyDLL(None).read
        sw.on_finding(print)
        sw.configure(stall_after_s=0.5)
        print("ready", flush=True)
        sys.setswitchinterval(3600)
        for name in ["first", "second"]:
            for _ in range(20):
                sw.step()
            with sw.section(name):
                read_holding_gil(0, ctypes.create_string_buffer(1), 1)
    """)
    process = launch(PYTHON, program)
    for name in ["first", "second"]:
        assert any(f"`{name}`" in line for line in process.stderr)
        print(file=process.stdin, flush=True)


def test_sensors_are_read_in_a_job_with_no_steps(python, runs):
    python("""
        sw.start("runs")
        with sw.section("index"):
            while len(sw.read_run("runs").processes[0].read_sensors()) < 2:
                time.sleep(0.1)
                sw.flush()
    """)
    assert sw.read_run(runs).processes[0].read_sensors()[-1].values["resident_bytes"] > 1e6


@pytest.mark.parametrize("seconds", [1, 8])
def test_the_wait_for_a_rank_that_saves_for_all_is_a_checkpoint(runs, seconds):
    def compute(rank, step):
        return {"compute": 0.1} | ({"checkpoint": seconds} if (rank, step % 50) == (0, 25) else {})

    run = ranks_in_step(runs, 150, compute)
    assert of_kind(run, "stall") == []
    assert [finding.cause for finding in of_kind(run, "bottleneck")] == ["checkpoints"]
    goodput = run.goodput
    assert (goodput.checkpoints_s, goodput.stalls_s + goodput.slowdowns_s) == pytest.approx(
        (3 * seconds, 0), abs=0.1
    )


def test_stalls_that_are_left_out_are_counted(runs):
    job = Job(runs)
    for _ in range(30):
        job.steps(20, compute=0.1).steps(1, compute=10)
    assert of_kind(job.end(), "stall")[-1].message.endswith("Not shown: 22 shorter stalls.")


@pytest.mark.parametrize(
    ("first", "second", "is_stall"),
    [
        (["eval", "communication"], ["communication"], True),
        (["eval", "communication"], ["eval", "communication"], True),
        (["eval", "forward"], ["communication"], False),
        (["eval", "communication"], ["eval", "forward"], False),
    ],
)
def test_evaluation_excuses_no_wait_when_every_rank_is_in_a_collective(
    runs, first, second, is_stall
):
    jobs = [Job(runs, rank=rank, world_size=2) for rank in range(2)]
    for job, names in zip(jobs, (first, second), strict=True):
        job.steps(30, compute=0.1, communication=0.01)
        job.outer = [job.recorder.section(name).__enter__() for name in names[:-1]]
        hang(job, names[-1], 60)
    stalls = of_kind(sw.read_run(runs), "stall")
    assert ["All ranks are in a collective" in one.message for one in stalls] == [True] * is_stall
