"""Findings in the order of their gain, with one for each cause."""

import pytest
from simulated import Job, only, ranks_in_step
from simulated_stacks import SampledJob
from staged import Loop


def shares(findings):
    return [
        (each.kind, pytest.approx(each.evidence["share_of_loop"], abs=0.01)) for each in findings
    ]


def test_every_loss_is_a_share_of_the_same_loop_and_the_largest_is_first(runs):
    usual = {"data": 0.04, "compute": 0.06}
    job = Job(runs).steps(110, **usual).steps(1, data=0.04, upload=6).steps(100, **usual)
    live = job.steps(100, data=0.04, compute=0.08).recorder.diagnose()
    for findings in (live, job.end().findings):
        expected = [("bottleneck", 12 / 38), ("stall", 6 / 38), ("slowdown", 2 / 38)]
        assert shares(findings) == expected


def test_a_part_of_a_step_gains_less_where_most_of_the_loop_is_evaluation(runs):
    job = Job(runs).steps(10, data=0.08, compute=0.02)
    for _ in range(5):
        job.steps(19, data=0.08, compute=0.02).steps(1, data=0.08, compute=0.02, eval=3)
    evaluation, waiting = job.end().findings
    assert (evaluation.cause, waiting.cause) == ("evaluation", "input")
    assert evaluation.evidence["share"] == pytest.approx(0.6)
    assert waiting.evidence["share_of_loop"] == pytest.approx(0.32)
    assert waiting.evidence["share"] == pytest.approx(0.8)
    assert waiting.ratio == pytest.approx(1 / 0.68)


def test_a_stall_that_goes_on_is_before_any_gain(runs):
    job = Job(runs).steps(500, data=0.09, compute=0.01)
    with job.recorder.section("compute"):
        job.clock.advance(5)
        found = job.recorder.diagnose()
    assert [(each.kind, each.severity) for each in found] == [
        ("stall", "error"),
        ("bottleneck", "warning"),
    ]


def test_a_slowdown_its_spikes_and_the_bottleneck_that_they_make_are_one(runs):
    job, told = Job(runs), []
    job.recorder.on_finding(told.append)
    job.steps(110, data=0.001, compute=0.1)
    for _ in range(5):
        job.steps(39, data=0.1, compute=0.1).steps(1, data=1, compute=0.1)
    (finding,) = job.end().findings
    assert (finding.kind, finding.section, finding.onset_step) == ("slowdown", ("data",), 110)
    assert "spikes in `data`" in finding.message
    assert "Data loading is a bottleneck" in finding.message
    assert finding.evidence["share_of_loop"] == pytest.approx(24.6 / 54.6, abs=0.02)
    assert {each.kind for each in told} == {"slowdown", "spike"}


def test_a_small_slowdown_is_not_the_cause_of_a_bottleneck_that_was_there_before(runs):
    run = Job(runs).steps(200, data=0.08, compute=0.02).steps(100, data=0.1, compute=0.02).end()
    assert [finding.kind for finding in run.findings] == ["bottleneck", "slowdown"]


def test_a_slowdown_in_a_gap_and_that_gap_are_one(runs):
    (finding,) = Loop(runs).train(100).train(100, log=0.05).end().findings
    assert finding.kind == "slowdown"


@pytest.mark.parametrize(("later", "count"), [("decode@data.py:5", 1), ("download@net.py:9", 2)])
def test_other_code_in_the_same_section_is_another_cause(runs, later, count):
    usual = [("data", 0.06, "decode@data.py:5"), ("compute", 0.04, "train@train.py:3")]
    job = SampledJob(runs).run(200, *usual).run(100, ("data", 0.03, later), *usual)
    assert len(job.end().findings) == count


def test_a_stragglers_input_and_the_others_wait_for_it_are_one(runs):
    def compute(rank, _step):
        return {"data": 0.1 if rank == 1 else 0.001, "compute": 0.02}

    run = ranks_in_step(runs, 60, compute, world_size=2)
    (finding,) = run.findings
    assert (finding.kind, finding.rank, finding.section) == ("straggler", 1, ("data",))
    assert finding.evidence["share_of_loop"] == pytest.approx(0.099 / 0.13, abs=0.03)


def test_a_rank_that_slowed_is_one_thing_to_fix(runs):
    def compute(rank, step):
        return {"forward": 0.04, "backward": 0.08 if rank == 3 and step >= 150 else 0.05}

    run = ranks_in_step(runs, 300, compute)
    report = " ".join(run.format_report().split())
    assert only(run, "slowdown").message in report
    assert only(run, "straggler").message in report
    assert " 2. " not in report
