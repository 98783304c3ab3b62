import os
import socket
import time

import pytest
from support import PYTHON, counts, kinds, near

import stepwatch as sw


def wait_for_run(runs, condition):
    deadline = time.monotonic() + 60
    while not condition(sw.read_run(runs)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_run_reads_back_as_it_was_recorded(rec, clock, spend, runs):
    run_id = rec.start(runs)
    for number in rec.iterate(range(10)):
        with rec.section("block", layer=number % 2):
            spend("mlp", 0.01 * (number + 1))
        clock.advance(0.001)
        rec.bump("cache_hit", 1.5)
        rec.gauge("loss", -number)
        rec.work(tokens=8)
        rec.step()
        rec.flush()
    rec.stop()

    run, live = sw.read_run(runs), rec.snapshot()
    assert (run.id, run.complete, run.findings) == (run_id, True, [])
    assert run.snapshot.as_dict() == near(live.as_dict())
    assert run.snapshot["block"].per_layer[1].total_s == near(0.3)
    (process,) = run.processes
    assert (process.pid, process.host) == (os.getpid(), socket.gethostname())
    assert [s.split for s in process.read_steps()] == [s.split for s in rec.recent_steps()]


def test_only_what_lies_between_start_and_stop_is_saved(rec, runs):
    rec.add("before", 1)
    rec.start(runs)
    rec.add("during", 1)
    rec.stop()
    rec.add("after", 1)
    rec.stop()
    assert counts(sw.read_run(runs).snapshot) == {("during",): 1}
    assert len(rec.snapshot()) == 3


def test_a_reset_does_not_affect_the_capture(rec, runs):
    rec.start(runs)
    for seconds in (1, 2, 4):
        rec.add("x", seconds)
        rec.step()
        rec.report_and_reset()
    rec.stop()
    snapshot = sw.read_run(runs).snapshot
    assert (snapshot["x"].total_s, snapshot["x"].min_s, snapshot.steps.count) == (7, 1, 3)


@pytest.mark.parametrize("how", ["start", "environment"])
def test_a_second_run_in_one_folder_is_kept_apart(python, runs, how):
    for name in ("first", "second"):
        python(
            ('sw.start("runs")\n' if how == "start" else "") + "sw.add(sys.argv[1], 1)",
            name,
            env={"STEPWATCH_DIR": runs} if how == "environment" else {},
        )
    newest = sw.read_run(runs)
    (older,) = newest.other_runs
    assert list(newest.snapshot) == [("second",)]
    assert list(sw.read_run(runs, older).snapshot) == [("first",)]
    assert newest.complete
    assert newest.processes[0].command[-1] == "second"


def test_starting_again_begins_a_new_run(python, runs):
    ids = python("""
        for name in ("first", "second"):
            print(sw.start("runs"))
            sw.add(name, 1)
        sw.stop()
    """).stdout.split()
    assert [list(sw.read_run(runs, each).snapshot) for each in ids] == [[("first",)], [("second",)]]


def test_start_and_the_environment_may_name_one_folder(python, runs):
    python('sw.add("x", 1); sw.start("runs"); sw.add("x", 1)', env={"STEPWATCH_DIR": runs})
    run = sw.read_run(runs)
    assert (run.snapshot["x"].count, run.other_runs) == (2, [])


def test_the_folder_stays_put_when_the_job_changes_directory(python, runs):
    python('os.mkdir("sub"); os.chdir("sub"); sw.add("x", 1)', env={"STEPWATCH_DIR": "runs"})
    assert sw.read_run(runs).snapshot["x"].count == 1


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "1 / 0", "os._exit(1)"])
def test_the_file_is_finished_however_python_ends(python, runs, ending):
    python(f'sw.start("runs"); sw.add("x", 1); {ending}', status=1)
    run = sw.read_run(runs)
    assert (run.complete, run.snapshot["x"].count) == (True, 1)


def test_a_killed_job_reads_back_with_its_open_sections(launch, script, runs):
    job = script("""
        sw.start("runs")
        for _ in range(5):
            sw.add("forward", 0.001)
            sw.step()
        with sw.section("backward"), sw.section("all_reduce"):
            print("ready", flush=True)
            sys.stdin.read()
    """)
    process = launch(PYTHON, job)
    wait_for_run(runs, lambda run: len(run.processes[0].open_sections) == 2)
    process.kill()
    process.wait()

    run = sw.read_run(runs)
    assert (run.complete, run.processes[0].ended) == (False, False)
    assert "incomplete" in kinds(run)
    assert run.snapshot.steps.count == run.snapshot["forward"].count == 5
    assert run.processes[0].open_sections[-1].path == ("backward", "all_reduce")
    assert "all_reduce" in run.format_report()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (None, None)),
        ({"RANK": 3, "WORLD_SIZE": 8, "SLURM_PROCID": 0}, (3, 8)),
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, (1, 2)),
        ({"SLURM_PROCID": 0}, (0, None)),
        ({"RANK": "chief"}, (None, None)),
    ],
)
def test_the_rank_comes_from_the_launcher(python, runs, variables, expected):
    python('sw.start("runs")', env=variables)
    (process,) = sw.read_run(runs).processes
    assert (process.rank, process.world_size) == expected


def test_ranks_that_share_a_run_id_make_one_run(python, runs):
    for rank in (1, 0):
        python('sw.bump("n")', env={"STEPWATCH_DIR": runs, "STEPWATCH_RUN_ID": "job", "RANK": rank})
    run = sw.read_run(runs)
    assert (run.id, [process.rank for process in run.processes]) == ("job", [0, 1])
    assert run.snapshot.counters == {"n": 2}


def test_a_job_exits_cleanly_while_daemon_threads_record(python, runs):
    for _ in range(3):
        done = python("""
            import threading

            def spin(recorder):
                while True:
                    with recorder.section("spin"):
                        recorder.snapshot()
                    recorder.step()

            sw.start("runs")
            for recorder in (sw, sw, sw.Recorder()):
                threading.Thread(target=spin, args=[recorder], daemon=True).start()
            while "spin" not in sw.snapshot():
                time.sleep(0.01)
        """)
        assert "Fatal" not in done.stderr
        assert "leaked" not in done.stderr
        run = sw.read_run(runs)
        assert run.complete
        assert run.snapshot["spin"].count > 0


def test_many_steps_are_merged_to_keep_the_file_small(rec, spend, runs):
    rec.start(runs, max_file_bytes=65536)
    for number in range(30_000):
        spend("forward", 5 if number == 1234 else 0.001)
        rec.step()
        if number % 1000 == 0:
            rec.flush()
    rec.stop()
    (process,) = sw.read_run(runs).processes
    assert process.file.stat().st_size <= 65536
    steps = process.read_steps()
    assert len(steps) < sum(step.count for step in steps) == process.step_count == 30_000
    assert sum(step.duration_s for step in steps) == pytest.approx(34.999)
    assert max(steps, key=lambda step: step.slowest_s).slowest_index == 1234
