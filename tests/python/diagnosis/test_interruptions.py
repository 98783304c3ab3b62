"""What is printed while a job runs, and what a program with no sections of its own is told."""

import pytest
from simulated import Job, only
from staged import Loop

USUAL = {"data": 0.005, "forward": 0.04, "backward": 0.055}


def slower(factor, sections=USUAL):
    return {name: seconds * factor for name, seconds in sections.items()}


@pytest.mark.parametrize(
    ("before", "after", "is_printed"),
    [
        (USUAL, slower(1.2), False),
        ({"compute": 0.1}, {"compute": 0.12}, False),
        (USUAL, slower(1.7), True),
        (USUAL, USUAL | {"data": 0.02}, True),
    ],
    ids=["all alike", "the only section", "large", "small, with a cause"],
)
def test_a_small_slowdown_with_no_cause_waits_for_the_report(
    runs, capfd, before, after, is_printed
):
    job, told = Job(runs), []
    job.recorder.on_finding(told.append)
    assert only(job.steps(200, **before).steps(100, **after).end(), "slowdown")
    assert "slowdown" in [each.kind for each in told]
    assert ("stepwatch: Steps" in capfd.readouterr().err) == is_printed


@pytest.mark.parametrize(("seconds", "is_printed"), [(0.25, False), (1.5, True)])
def test_so_do_irregular_spikes_that_cost_little(runs, capfd, seconds, is_printed):
    job = Job(runs)
    for count in (30, 7, 19, 11):
        job.steps(count, **USUAL).steps(1, **USUAL | {"forward": seconds})
    assert only(job.steps(5, **USUAL).end(), "spike").severity == "warning"
    assert ("spikes in `forward`" in capfd.readouterr().err) == is_printed


@pytest.mark.parametrize("has_own", [False, True])
def test_only_a_program_that_has_sections_is_told_to_add_more(runs, capfd, has_own):
    loop = Loop(runs)
    if has_own:
        loop.spend("setup", 0.001)
    loop.recorder.flush()
    for step in range(300):
        loop.clock.advance(0.03)
        loop.stage("forward", 0.01)
        loop.stage("backward", 0.02)
        loop.gap("after backward", 0.05 if step >= 200 else 0)
        loop.stages.hold_step(True)
        loop.stages.commit_step()
    live = loop.recorder.diagnose() + loop.recorder.snapshot().findings
    for found in (live, loop.end().findings):
        assert {each.kind for each in found} == {"bottleneck", "slowdown", "wall_coverage"}
        assert {"section" in each.advice for each in found} == {has_own}
        assert any(each.severity == "error" for each in found) == has_own
    printed = capfd.readouterr().err
    assert "Steps are" in printed
    assert ("Put a section" in printed) == has_own
