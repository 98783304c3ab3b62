"""Findings about the whole of a training loop: gaps, time between steps, rollouts and its ends."""

import os
import subprocess
import threading

import pytest
from simulated import Job, of_kind, only
from staged import Loop
from support import PYTHON

import stepwatch as sw


@pytest.fixture
def loop(tmp_path):
    return Loop(tmp_path)


def kinds(run):
    return [finding.kind for finding in run.findings]


def stalls_after(loop, seconds):
    """Those that the process would announce, and those in a report after a kill."""
    loop.clock.advance(seconds)
    loop.recorder.flush()
    live = [finding for finding in loop.recorder.diagnose() if finding.kind == "stall"]
    return live, of_kind(sw.read_run(loop.folder), "stall")


def test_a_large_gap_is_a_bottleneck_that_names_its_place(loop):
    run = loop.train(40, loss=0.12).end()
    (finding,) = run.findings
    assert (finding.severity, finding.cause, finding.section) == ("warning", "unattributed", None)
    assert finding.evidence["share"] == pytest.approx(0.8)
    assert finding.message.startswith("The time between forward and backward, which is in no")
    assert "fetching the next batch" in finding.advice
    assert "between forward and backward" in run.to_html()


@pytest.mark.parametrize(("gap", "scale"), [(0.004, 1), (0.0001, 0.01)])
def test_a_usual_loss_and_logging_are_all_clear(loop, gap, scale):
    assert kinds(loop.train(40, loss=gap, log=gap, scale=scale).end()) == ["all_clear"]


def test_gaps_that_are_only_large_together_are_told(loop):
    finding = only(loop.train(40, loss=0.011, log=0.012).end(), "bottleneck")
    assert "after optimizer" in finding.message
    assert "all time outside sections takes 43%" in finding.message


@pytest.mark.parametrize(
    ("kind", "steps", "seconds"), [("slowdown", 200, 0.006), ("spike", 1, 0.5), ("stall", 1, 30)]
)
def test_events_name_the_gap(loop, kind, steps, seconds):
    finding = only(loop.train(200).train(steps, log=seconds).train(5).end(), kind)
    assert "he time after optimizer" in finding.message
    assert finding.section is None


def test_a_slowdown_keeps_its_gap_where_steps_were_merged(tmp_path):
    loop = Loop(tmp_path, max_file_bytes=65536)
    for log in [0] * 10 + [0.006] * 10:
        loop.train(300, log=log).recorder.flush()
    run = loop.end()
    assert len(run.processes[0].read_steps()) < 6000
    assert "The time after optimizer" in only(run, "slowdown").message


def test_an_excluded_step_is_no_event_and_counts_as_start_up(loop):
    loop.train(50).stages.exclude_step()
    run = loop.train(loss=5).train(50).end()
    assert kinds(run) == ["low_goodput"]
    assert run.goodput.startup_s == pytest.approx(5)


def test_compare_leaves_excluded_steps_out(tmp_path):
    baseline = Loop(tmp_path / "a").train(101).end()
    loop = Loop(tmp_path / "b").train(50)
    loop.stages.exclude_step()
    candidate = loop.train(loss=5).train(50).end()
    assert sw.compare_runs(baseline, candidate).per_step.ratio == pytest.approx(1)


def test_compilation_in_an_evaluation_is_start_up(loop):
    loop.stage("eval/forward/compile", 3)
    loop.outside("eval/forward", 0.01).train(20).stage("eval/forward/compile", 4)
    loop.outside("eval/forward", 0.01).train(20).clock.advance(2)
    run = loop.end()
    goodput = run.goodput
    assert (goodput.startup_s, goodput.evaluation_s) == pytest.approx((7, 0.02))
    assert (goodput.other_s, goodput.shutdown_s) == pytest.approx((2, 2))
    assert kinds(run) == ["low_goodput"]


def test_evaluation_between_steps_is_a_bottleneck(loop):
    for _ in range(4):
        loop.train(10).outside("eval/forward", 3)
    finding = only(loop.train(3).end(), "bottleneck")
    assert (finding.cause, finding.section) == ("evaluation", ("eval",))
    assert finding.evidence["share"] == pytest.approx(12 / (12 + 43 * 0.03))


def test_time_between_epochs_is_a_bottleneck_and_in_goodput(loop):
    for _ in range(4):
        loop.train(10).between_epochs(0.3)
    run = loop.train(3).end()
    finding = only(run, "bottleneck")
    assert finding.cause == "between_steps"
    assert finding.evidence["share"] == pytest.approx(1.2 / (1.2 + 43 * 0.03))
    assert "between epochs" in finding.message
    assert (run.goodput.other_s, run.goodput.between_steps_s) == pytest.approx((1.2, 1.2))


def test_what_comes_before_the_first_step_and_after_the_last_is_no_bottleneck(loop):
    loop.outside("eval", 50).train(30).between_epochs(40).outside("eval", 50)
    run = loop.outside("checkpoint", 20).end()
    assert kinds(run) == ["low_goodput"]
    assert (run.goodput.startup_s, run.goodput.shutdown_s) == pytest.approx((0, 40), abs=1e-6)


@pytest.mark.parametrize(
    ("section", "expected"), [("decode", "low_goodput"), ("backward", "bottleneck")]
)
def test_time_between_steps_counts_only_in_training(runs, section, expected):
    job = Job(runs)
    for _ in range(30):
        job.clock.advance(1)
        job.recorder.begin_step()
        job.steps(1, **{section: 0.1})
    assert kinds(job.end()) == [expected]


@pytest.mark.parametrize("path", ["rollout/forward", "generate", "generate/prefill"])
@pytest.mark.parametrize(("rollouts", "steps"), [(8, 4), (30, 1), (1, 40), (12, 40)])
def test_rollouts_are_a_bottleneck_and_no_event(loop, path, rollouts, steps):
    for _ in range(rollouts):
        loop.stage(path, 6)
        assert stalls_after(loop, 0) == ([], [])
        loop.train(steps)
    run = loop.end()
    (finding,) = run.findings
    assert (finding.cause, finding.section) == ("rollouts", (path.split("/")[0],))
    assert finding.evidence["share"] == pytest.approx(6 / (6 + 0.03 * steps))
    assert run.goodput.share == pytest.approx(1)


def test_a_rollout_that_hangs_is_a_stall(loop):
    for _ in range(5):
        loop.stage("rollout", 6)
        loop.train(4)
    loop.begin("rollout")
    assert stalls_after(loop, 12) == ([], [])
    assert all(stalls_after(loop, 100))
    loop.stages.end()
    assert only(loop.train(4).end(), "stall").section == ("rollout",)


def test_steps_between_rollouts_can_still_slow_down(loop):
    for cycle in range(40):
        loop.stage("rollout", 6)
        loop.train(10, scale=1 if cycle < 20 else 1.5)
    assert only(loop.end(), "slowdown").onset_step == 200


def test_a_slower_model_of_several_is_named(loop):
    for step in range(400):
        loop.stage("forward/policy (GPT)", 0.02)
        loop.stage("forward/reference (GPT)", 0.02 if step < 200 else 0.04)
        loop.train()
    assert "`forward > reference (GPT)` accounts for" in only(loop.end(), "slowdown").message


def test_silence_after_the_loops_end_is_shutdown(loop):
    loop.train(20).clock.advance(2)
    loop.recorder.flush()
    ender = threading.Thread(target=loop.stages.end_loop)
    ender.start()
    ender.join()
    loop.stage("checkpoint", 0.01)
    assert stalls_after(loop, 100) == ([], [])
    goodput = sw.read_run(loop.folder).goodput
    assert (goodput.shutdown_s, goodput.stalls_s) == pytest.approx((102, 0))

    loop.train(20).begin("data")
    assert all(stalls_after(loop, 100))
    assert loop.recorder.snapshot().steps.total_s == pytest.approx(40 * 0.03)
    assert of_kind(sw.read_run(loop.folder), "bottleneck") == []


@pytest.mark.parametrize("section", ["_", "plot"])
def test_without_an_adapter_a_clean_exit_long_after_the_last_step_is_no_stall(loop, section):
    loop.steps(20, forward=0.01, backward=0.02)
    opened = loop.recorder.section(section).__enter__() if section != "_" else None
    assert all(stalls_after(loop, 100))
    if opened:
        opened.__exit__(None, None, None)
    run = loop.end()
    assert (kinds(run), run.goodput.shutdown_s) == (["low_goodput"], pytest.approx(100))


def test_a_hang_inside_a_step_stays_one_when_an_exception_ends_it(loop):
    loop.train(20).stage("forward", 0.01)
    assert all(stalls_after(loop, 100))
    assert only(loop.end(), "stall").onset_step == 20


@pytest.mark.parametrize("steps", [0, 1])
def test_a_hang_in_the_first_steps_is_reported(loop, steps):
    loop.train(steps).begin("data")
    assert stalls_after(loop, 9) == ([], [])
    live, (saved,) = stalls_after(loop, 6)
    assert (live, saved.section, saved.onset_step) == ([], ("data",), steps)
    (live,), _ = stalls_after(loop, 45)
    assert "The process is in `data` for 60.0 s" in live.message
    loop.stages.end()
    assert kinds(loop.train(20).end()) == ["low_goodput"]


@pytest.mark.parametrize("trains", [False, True])
def test_silence_after_the_first_forward_pass_is_a_hang_only_in_training(loop, trains):
    loop.stage("forward", 0.01)
    if trains:
        loop.stages.begin_training()
    _live, saved = stalls_after(loop, 15)
    assert len(saved) == trains


def test_ranks_that_never_meet_are_reported(tmp_path):
    loops = [Loop(tmp_path, rank=rank, world_size=3) for rank in range(2)]
    for loop in loops:
        loop.begin("init_process_group")
        _, found = stalls_after(loop, 30)
    (finding,) = found
    assert "Ranks 0 and 1 are in `init_process_group`" in finding.message
    assert "MASTER_ADDR" in finding.advice


def test_a_long_first_compilation_is_no_hang(loop):
    loop.begin("forward")
    loop.begin("compile")
    assert stalls_after(loop, 300) == ([], [])
    loop.stages.end()
    assert stalls_after(loop, 1) == ([], [])
    loop.begin("compile")
    assert all(stalls_after(loop, 700))


def test_a_program_with_no_steps_is_not_hung(loop):
    for _ in range(30):
        loop.begin("forward")
        assert stalls_after(loop, 5) == ([], [])
        loop.stages.end()
    assert stalls_after(loop, 500) == ([], [])


def test_without_an_adapter_nothing_is_a_hang_before_the_first_step(loop):
    with loop.recorder.section("load"):
        assert stalls_after(loop, 500) == ([], [])


def test_a_hang_before_the_first_step_is_announced(launch, script):
    job = script("""
        import time

        sw.start("runs")
        sw.configure(stall_after_s=0.5)
        stages = sw._core.Stages(None)
        stages.begin("data", None, "")
        print("ready", flush=True)
        time.sleep(30)
    """)
    assert "The first step has not ended" in launch(PYTHON, job).stderr.readline()


@pytest.mark.parametrize("seconds", [5, 100])
@pytest.mark.parametrize("told_of_the_end", [False, True])
def test_a_hang_after_the_optimizer_stays_one_when_the_loop_is_unwound(
    loop, seconds, told_of_the_end
):
    stalls_after(loop.train(20), seconds)
    if told_of_the_end:
        loop.stages.end_loop()
        stalls_after(loop, 2)
    run = loop.end()
    assert kinds(run) == ["stall"]
    assert run.goodput.stalls_s == pytest.approx(seconds)
    assert run.goodput.shutdown_s == pytest.approx(2 * told_of_the_end, abs=1e-6)


@pytest.mark.parametrize(("last", "is_stall"), [(6, False), (60, True)])
def test_the_last_epoch_may_end_as_slowly_as_the_others(loop, last, is_stall):
    loop.train(20).between_epochs(5).train(20)
    stalls_after(loop, last)
    loop.stages.end_loop()
    assert ("stall" in kinds(loop.end())) == is_stall


def test_a_batch_fetched_after_the_loops_end_makes_no_stall_of_the_rest(loop):
    loop.train(20).stages.end_loop()
    stalls_after(loop, 1)
    loop.stage("data", 0.01)
    stalls_after(loop, 100)
    assert kinds(loop.end()) == ["low_goodput"]


@pytest.mark.parametrize(("section", "expected"), [("data", ["stall"]), ("forward", [])])
def test_a_hang_in_the_first_fetch_stays_one_when_an_exception_ends_it(loop, section, expected):
    loop.begin(section)
    stalls_after(loop, 13)
    loop.stages.end()
    stalls_after(loop, 1)
    assert kinds(loop.end()) == expected


def two_ranks_of_which_one_pauses(folder, pause, seconds, *, with_barrier=False):
    """Steps of 31 ms, and two pauses."""
    loops = [Loop(folder, rank=rank, world_size=2) for rank in range(2)]
    for step in range(150):
        pauses = step in (50, 100)
        if pauses:
            pause(loops[0], seconds)
            if with_barrier:
                loops[1].outside("barrier", seconds)
        for rank, loop in enumerate(loops):
            waits = pauses and rank == 1 and not with_barrier
            loop.stage("communication", 0.001 + seconds * waits)
            loop.train()
    return [loop.end() for loop in loops][-1]


@pytest.mark.parametrize("with_barrier", [False, True])
@pytest.mark.parametrize("seconds", [2, 20])
def test_a_wait_for_a_rank_that_evaluates_is_in_no_steady_step(tmp_path, seconds, with_barrier):
    run = two_ranks_of_which_one_pauses(
        tmp_path, lambda loop, s: loop.outside("eval", s), seconds, with_barrier=with_barrier
    )
    assert "140 steady steps after the warm-up: 31.0 ms per step" in repr(run)
    assert run.snapshot.throughput.run.samples_per_s == pytest.approx(64 / 0.031, rel=0.01)
    (finding,) = run.findings
    assert finding.cause == "evaluation"
    assert run.goodput.evaluation_s == pytest.approx(2 * seconds, rel=0.01)
    assert finding.evidence["step_s"] == pytest.approx(0.031)


@pytest.mark.parametrize("with_barrier", [False, True])
@pytest.mark.parametrize("seconds", [2, 20])
def test_a_wait_for_a_rank_between_epochs_is_not_blamed_on_the_network(
    tmp_path, seconds, with_barrier
):
    run = two_ranks_of_which_one_pauses(
        tmp_path, Loop.between_epochs, seconds, with_barrier=with_barrier
    )
    assert "network" not in run.findings[0].advice
    assert "140 steady steps after the warm-up: 31.0 ms per step" in repr(run)
    assert [finding.cause for finding in run.findings] == ["between_steps"]
    assert run.goodput.between_steps_s == pytest.approx(2 * seconds)


def test_a_running_rank_does_not_blame_the_network_for_a_long_wait(loop):
    for step in range(40):
        loop.stage("communication", 1 if step == 30 else 0.001)
        loop.train()
    (spike,) = (finding for finding in loop.recorder.diagnose() if finding.kind == "spike")
    assert "Another rank may have been evaluating" in spike.message


@pytest.mark.parametrize("steps", [15, 60])
@pytest.mark.parametrize("at", [5, 12])
@pytest.mark.parametrize("place", ["data/gc", "data", "communication", "gap", "nowhere"])
def test_a_one_off_is_no_bottleneck(loop, place, at, steps):
    loop.train(at)
    if place == "gap":
        loop.gap("after optimizer", 2)
    elif place == "nowhere":
        loop.clock.advance(2)
    else:
        loop.stage(place, 2)
    assert of_kind(loop.train(steps - at).end(), "bottleneck") == []


def test_a_one_off_does_not_inflate_a_bottleneck(loop):
    for step in range(60):
        loop.stage("data", 2.5 if step == 30 else 0.01)
        loop.train()
    assert only(loop.end(), "bottleneck").evidence["share"] == pytest.approx(0.25)


def test_a_bottleneck_is_of_the_headlines_steps(loop):
    run = loop.train(10, loss=0.2).train(30, loss=0.12).end()
    assert "30 steady steps after the warm-up: 150 ms per step" in repr(run)
    assert only(run, "bottleneck").evidence["step_s"] == pytest.approx(0.15)


@pytest.mark.parametrize("path", ["compile", "forward/compile"])
def test_a_step_that_compiles_is_not_steady(loop, path):
    loop.train(30).stage(path, 1)
    run = loop.train(loss=0.05).train(9).end()
    assert "29 steady steps after the warm-up: 30.0 ms per step" in repr(run)
    assert run.snapshot.throughput.window.samples_per_s == pytest.approx(32 / 0.03)
    assert kinds(run) == ["spike"]
    assert "TORCH_LOGS=recompiles" in only(run, "spike").advice


def test_regular_spikes_in_input_suggest_persistent_workers(loop):
    for step in range(200):
        loop.stage("data", 0.001 if step % 20 else 0.2)
        loop.train()
    assert "persistent_workers=True" in only(loop.end(), "spike").advice


def test_work_shows_the_amounts_that_were_given(loop):
    work = loop.train(2, flops=1.25).recorder.snapshot().steps.work
    assert repr(work).startswith("Work(samples=64, flops=2.5")


def test_the_gain_from_faster_input_includes_that_of_evaluation(loop):
    for _ in range(10):
        for _ in range(10):
            loop.stage("data", 0.02)
            loop.train()
        loop.outside("eval/data", 0.25)
    (finding,) = [each for each in loop.end().findings if each.cause == "input"]
    assert finding.evidence["share"] == pytest.approx(0.4)
    assert finding.ratio == pytest.approx(0.75 / 0.30)
    assert "Evaluation waits for input too, for 33%" in finding.message


def test_programs_that_ran_in_turn_under_one_id_are_not_averaged_in_silence(tmp_path):
    program = f"""
import stepwatch as sw
sw.start({str(tmp_path)!r})
for _ in range(20):
    with sw.section("forward"):
        pass
    sw.step()
"""
    environment = os.environ | {"STEPWATCH_RUN_ID": "again"}
    subprocess.run([PYTHON, "-c", program], env=environment, check=True)
    assert of_kind(sw.read_run(tmp_path), "restart") == []
    subprocess.run([PYTHON, "-c", program], env=environment, check=True)
    run = sw.read_run(tmp_path)
    finding = only(run, "restart")
    assert finding.severity == "warning"
    assert "2 programs that ran one after another" in finding.message
    assert "stragglers" not in run.format_report()


def test_a_pool_that_replaces_its_workers_is_one_program(tmp_path):
    program = f"""
import multiprocessing
import stepwatch as sw
sw.start({str(tmp_path)!r})
forks = multiprocessing.get_context("fork")
together = forks.Barrier(2)
def work():
    sw.step()
    together.wait()
    sw.step()
    sw.stop()
for _ in range(2):
    workers = [forks.Process(target=work) for _ in range(2)]
    [each.start() for each in workers]
    [each.join() for each in workers]
"""
    subprocess.run([PYTHON, "-c", program], check=True)
    run = sw.read_run(tmp_path)
    assert sum(process.step_count > 0 for process in run.processes) == 4
    assert of_kind(run, "restart") == []
