"""What adapters record with: gaps, excluded steps, rollouts in rates, and notes on FLOPs."""

import json

import pytest
from staged import Loop

import stepwatch as sw

LOSS = "between forward and backward"


@pytest.fixture
def loop(tmp_path):
    return Loop(tmp_path)


def test_a_gap_is_named_and_stays_unattributed(loop):
    run = loop.train(20, loss=0.004).end()
    for snapshot in (run.snapshot, loop.recorder.snapshot()):
        assert snapshot.steps.gaps == {LOSS: pytest.approx(0.08)}
        assert snapshot.steps.unattributed_s == pytest.approx(0.08)
        assert set(snapshot.steps.split) == {("forward",), ("backward",), ("optimizer",)}
        assert set(snapshot.sections) == set(snapshot.steps.split)
    assert [step.gaps for step in run.processes[0].read_steps()] == [
        {LOSS: pytest.approx(0.004)}
    ] * 20
    steps = json.loads(run.to_json())["steps"]
    assert steps["gaps"] == [{"place": LOSS, "total_s": pytest.approx(0.08)}]
    assert steps["checks"]["wall_coverage"] == "passed"


def test_a_gap_leaves_out_the_programs_own_sections(loop):
    loop.stage("forward", 0.01)
    loop.spend("augment", 0.5)
    loop.gap(LOSS, 0.002)
    with loop.recorder.section("own"):
        loop.stage("backward", 0.01)
        loop.gap("after backward", 0.3)
    steps = loop.train().end().snapshot.steps
    assert steps.gaps == {LOSS: pytest.approx(0.002)}
    assert steps.unattributed_s == pytest.approx(0.002)


def test_gaps_are_in_the_tree_inside_and_outside_steps(loop):
    for _ in range(3):
        loop.train(5, loss=0.001).between_epochs(0.2)
    snapshot = loop.end().snapshot
    assert snapshot.steps.gaps_outside == {"between epochs": pytest.approx(0.6)}
    assert snapshot.steps.total_s == pytest.approx(15 * 0.031)
    named = [
        [(gap["name"], gap["total_s"]) for gap in root["children"][-1]["children"]]
        for root in snapshot._trees()
    ]
    assert named == [[(LOSS, pytest.approx(0.015))], [("between epochs", pytest.approx(0.6))]]


def test_gaps_add_up_over_ranks(tmp_path):
    loops = [Loop(tmp_path, rank=rank, world_size=2) for rank in range(2)]
    loops[1].stage("data", 0.001)  # so that the ranks number their paths differently
    run = [loop.train(10, loss=0.001 * (1 + rank)).end() for rank, loop in enumerate(loops)][-1]
    assert run.snapshot.steps.gaps == {LOSS: pytest.approx(0.03)}
    assert [rank.steps.gaps[LOSS] for rank in run.ranks] == pytest.approx([0.01, 0.02])


def test_an_excluded_step_is_in_totals_only(loop):
    loop.train(20)
    loop.stages.exclude_step()
    loop.train(scale=200)
    assert loop.recorder.snapshot().throughput.now.wall_s == pytest.approx(0.03)
    snapshot = loop.train(2).end().snapshot
    steps, rates = snapshot.steps, snapshot.throughput
    assert (steps.count, steps.work.samples, steps.total_s) == (23, 23 * 32, pytest.approx(6.66))
    assert steps.percentile(99) == pytest.approx(0.03, rel=0.01)
    assert (rates.warmup.steps, rates.run.steps) == (10, 12)
    assert [rates.run.samples_per_s, rates.window.samples_per_s] == pytest.approx([32 / 0.03] * 2)


@pytest.mark.parametrize(("rollouts", "steps"), [(8, 4), (1, 50), (3, 320), (20, 1)])
def test_steady_rates_bear_their_share_of_rollouts(loop, rollouts, steps):
    for rollout in range(rollouts):
        loop.stage("rollout", 5)
        for step in range(steps):
            if (rollout, step) in {(1, 2), (2, 0)}:
                loop.stages.exclude_step()
            loop.train()
    snapshot = loop.end().snapshot
    truth = 32 * steps / (5 + 0.03 * steps)
    assert snapshot.steps.samples_per_s == pytest.approx(truth)
    assert snapshot.throughput.run.samples_per_s == pytest.approx(truth)


@pytest.mark.parametrize(
    ("flops", "partial", "shown"),
    [
        (1e9, True, "count is partial: why"),
        (None, False, "No FLOPs or MFU (model FLOPs utilization): why"),
    ],
)
def test_a_note_on_flops_is_saved_and_shown(loop, flops, partial, shown):
    loop.stages.note_flops("why", partial)
    run = loop.train(5, flops=flops).end()
    assert shown in run.format_report(width=200)
    assert shown in run.to_html()
    throughput = json.loads(run.to_json())["throughput"]
    assert (throughput["flops_note"], throughput["flops_partial"]) == ("why", partial)
    loop.stages.note_flops("", partial)
    assert loop.recorder.snapshot().throughput.flops_note is None


def test_the_reason_for_no_flops_goes_once_there_are_some(loop):
    loop.stages.note_flops("why", False)
    assert loop.train(5, flops=1e9).end().snapshot.throughput.flops_note is None


def test_hardware_flops_include_the_passes_that_recompute_nothing():
    recorder = sw.Recorder(clock=sw.ManualClock())
    stages = sw._core.Stages(recorder)
    stages.work("training", [], None, None, 1, 300.0, 400.0)
    stages.work("training", [], None, None, 1, 50.0)
    recorder.step()
    work = recorder.snapshot().steps.work
    assert (work.flops, work.hardware_flops) == (350, 450)
