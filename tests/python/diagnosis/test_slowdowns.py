"""Slowdowns and spikes of whole jobs, live and from their files."""

import gc
import weakref

import pytest
from doubles import ScriptedEvents
from simulated import Job, of_kind, only, ranks_in_step

import stepwatch as sw

USUAL = {"data": 0.005, "forward": 0.03, "backward": 0.06, "optimizer": 0.005}


def test_the_section_that_slowed_is_named_live_and_in_the_file(runs, capfd):
    job, told = Job(runs, noise=0.02), []
    job.recorder.on_finding(told.append)
    job.steps(200, **USUAL).steps(100, **USUAL | {"data": 0.025})
    (live,) = [each for each in job.recorder.diagnose() if each.kind == "slowdown"]
    saved = only(job.end(), "slowdown")
    assert (saved.section, saved.onset_step, saved.end_step) == (("data",), 200, None)
    assert saved.ratio == pytest.approx(1.2, abs=0.01)
    assert saved.evidence["section_share"] > 0.95
    assert saved.message == live.message
    assert saved.message.endswith("A trace was saved for the HTML report.")
    assert [each.kind for each in told] == ["slowdown"]
    assert capfd.readouterr().err == f"stepwatch: {told[0].message} {told[0].advice}\n"


def test_a_child_is_named_when_it_holds_the_rise(runs):
    job = Job(runs).steps(100, forward__attention=0.05, forward__mlp=0.05)
    run = job.steps(50, forward__attention=0.05, forward__mlp=0.08).end()
    assert only(run, "slowdown").section == ("forward", "mlp")


def test_a_rise_in_everything_blames_no_section(runs):
    slower = {name: seconds * 1.3 for name, seconds in USUAL.items()}
    finding = only(Job(runs, noise=0.02).steps(200, **USUAL).steps(100, **slower).end(), "slowdown")
    assert finding.section is None
    assert "spread over `backward` (60%), `forward` (30%)" in finding.message
    assert "The measurements point to no cause" in finding.message


@pytest.mark.parametrize(
    "after",
    [
        {"forward": 0.078, "backward": 0.165, "optimizer": 0.053, "communication": 0.03},
        {"forward": 0.078, "backward": 0.145, "optimizer": 0.053, "communication": 0.002},
        {"forward": 0.064, "backward": 0.137, "optimizer": 0.042, "communication": 0.037},
    ],
    ids=["uneven", "shorter wait", "twice as fast"],
)
def test_a_slower_core_blames_no_section(runs, after):
    before = {"forward": 0.056, "backward": 0.105, "optimizer": 0.037, "communication": 0.037}
    finding = only(Job(runs).steps(100, **before).steps(50, **after).end(), "slowdown")
    assert finding.section is None
    assert "The measurements point to no cause" in finding.message


def test_a_section_is_named_though_a_shorter_wait_hides_part_of_its_rise(runs):
    job = Job(runs).steps(100, **USUAL, communication=0.04)
    slower = USUAL | {"forward": USUAL["forward"] + 0.06}
    finding = only(job.steps(50, **slower, communication=0.01).end(), "slowdown")
    assert finding.section == ("forward",)
    assert finding.evidence["section_share"] == pytest.approx(1)


def test_time_outside_sections_is_not_put_on_one(runs):
    finding = only(Job(runs).steps(100, **USUAL).steps(50, **USUAL, _=0.02).end(), "slowdown")
    assert finding.section is None
    assert "Time outside any section accounts for 100%" in finding.message


def test_an_episode_has_its_end_and_its_cost(runs):
    job = Job(runs).steps(100, **USUAL).steps(100, **USUAL | {"backward": 0.09})
    run = job.steps(100, **USUAL).end()
    finding = only(run, "slowdown")
    assert (finding.onset_step, finding.end_step) == (100, 200)
    assert run.goodput.slowdowns_s == pytest.approx(3, rel=0.03)


def test_more_tokens_evaluation_and_checkpoints_are_no_slowdown(runs):
    larger = {name: seconds * 1.2 for name, seconds in USUAL.items()}
    job = Job(runs, noise=0.02).steps(200, {"tokens": 1000}, **USUAL)
    job.steps(100, {"tokens": 1200}, **larger)
    job.steps(100, {"tokens": 1200}, **larger, validation__forward=0.05)
    run = job.steps(100, {"tokens": 1200}, **larger, save_checkpoint=0.03).end()
    assert of_kind(run, "slowdown") == []


def test_a_slow_device_is_named_and_not_where_the_host_waits_for_it(runs):
    job, device = Job(runs), ScriptedEvents()
    for step in range(200):
        backward = 0.06 if step < 100 else 0.09
        for name, seconds in [("forward", 0.04), ("backward", backward)]:
            with job.recorder.section(name, device=device):
                device.launch(seconds)
        job.steps(1, log=0.04 + backward)
        device.run_all()
    finding = only(job.end(), "slowdown")
    assert finding.section == ("backward",)
    assert "The device slowed" in finding.message


def test_the_rank_that_slowed_is_named_once_for_all(runs):
    def compute(rank, step):
        return {"forward": 0.04, "backward": 0.07 if rank == 3 and step >= 150 else 0.05}

    finding = only(ranks_in_step(runs, 300, compute, noise=0.01), "slowdown")
    assert (finding.rank, finding.section, finding.onset_step) == (3, ("backward",), 150)
    assert "`backward` on rank 3 accounts for" in finding.message


def test_a_slowdown_of_all_ranks_names_none(runs):
    run = ranks_in_step(
        runs, 200, lambda _, step: {"data": 0.01 + (step >= 100) / 50, "compute": 0.1}
    )
    finding = only(run, "slowdown")
    assert (finding.rank, finding.section) == (None, ("data",))


def test_a_slowdown_is_still_found_where_the_file_merged_its_steps(runs):
    job = Job(runs, noise=0.02, max_file_bytes=300_000)
    for count, data in [(3000, 0.005), (9000, 0.03)]:
        for _ in range(count // 100):
            job.steps(100, **USUAL | {"data": data}).recorder.flush()
    run = job.end()
    assert run.processes[0].read_steps()[0].count > 1
    finding = only(run, "slowdown")
    assert (finding.section, finding.onset_step) == (("data",), pytest.approx(3000, abs=150))


def test_spikes_are_grouped_by_cause_with_their_period(runs):
    job = Job(runs, noise=0.02)
    for step in range(400):
        extra = {"forward__gc" if step % 2 else "backward__gc": 0.2} if step % 25 == 24 else {}
        job.steps(1, **USUAL | ({"data": 0.5} if step == 110 else {}), **extra)
    run = job.end()
    pauses, single = of_kind(run, "spike")
    assert (pauses.section[-1], pauses.severity, pauses.onset_step) == ("gc", "warning", 24)
    assert (pauses.evidence["count"], pauses.evidence["period_steps"]) == (16, 25)
    assert "one every 25 steps" in pauses.message
    assert (single.section, single.severity, single.onset_step) == (("data",), "info", 110)
    assert of_kind(run, "slowdown") == []


def test_irregular_spikes_get_no_period(runs):
    job = Job(runs)
    for gap in (30, 11, 57, 23, 80):
        job.steps(gap, **USUAL).steps(1, **USUAL | {"data": 0.3})
    finding = only(job.end(), "spike")
    assert (finding.cause, finding.evidence["count"]) == ("irregular", 5)


def test_a_large_batch_is_no_spike(runs):
    job = Job(runs).steps(50, {"tokens": 100}, compute=0.1).steps(1, {"tokens": 500}, compute=0.5)
    assert of_kind(job.steps(50, {"tokens": 100}, compute=0.1).end(), "spike") == []


def test_the_others_wait_for_a_ranks_spike_is_not_told_as_their_own(runs):
    def compute(rank, step):
        return {"data": 0.4 if rank == 1 and step % 40 == 39 else 0.01, "compute": 0.1}

    finding = only(ranks_in_step(runs, 200, compute), "spike")
    assert (finding.rank, finding.section) == (1, ("data",))


def test_a_listener_that_raises_stops_nothing(rec, spend, capfd):
    def listener(_finding):
        raise RuntimeError("no pager")

    rec.on_finding(listener)
    for step in range(150):
        spend("work", 0.1 if step < 100 else 0.2)
        rec.step()
    assert "the listener for findings failed: RuntimeError('no pager')" in capfd.readouterr().err
    assert rec.snapshot().steps.count == 150
    with pytest.raises(TypeError, match="callable"):
        rec.on_finding(3)


def test_a_listener_that_refers_to_its_recorder_does_not_keep_it_alive():
    recorder = sw.Recorder()
    recorder.on_finding(lambda _finding, own=recorder: own.bump("findings"))
    alive = weakref.ref(recorder)
    del recorder
    gc.collect()
    assert alive() is None


def test_a_pass_is_one_section_whether_it_is_sampled_or_not(runs):
    job = Job(runs)
    profiler = sw.Profiler(recorder=job.recorder, sample_every=4)
    for step in range(400):
        with profiler.forward_pass("decode", tokens=1):
            job.clock.advance(0.01 if step < 300 else 0.02)
        job.recorder.step()
    assert only(job.end(), "slowdown").section == ("decode",)


def test_a_spike_at_the_onset_is_not_in_a_slowdowns_figures(runs):
    job = Job(runs).steps(200, compute=0.1).steps(1, compute=2).steps(40, compute=0.2)
    run = job.end()
    assert "(from 100 ms to 200 ms)" in only(run, "slowdown").message
    assert only(run, "spike").onset_step == 200


def test_a_rank_is_not_blamed_because_noise_hid_the_slowdown_from_the_other(runs):
    jobs = [Job(runs, rank=rank, world_size=2, noise=0.6 * rank) for rank in range(2)]
    for job in jobs:
        job.steps(200, forward=0.03, backward=0.06, communication=0.01)
        job.steps(30, forward=0.033, backward=0.066, communication=0.011)
    finding = only([job.end() for job in jobs][-1], "slowdown")
    assert (finding.onset_step, finding.rank) == (200, None)
