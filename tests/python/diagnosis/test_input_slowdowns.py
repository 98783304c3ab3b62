"""Input that slows down while the speed of the cores changes by more than that."""

import math

import pytest
from simulated import Job, of_kind, only

FAST, SLOW = 0.017, 0.026
DATA, SLOW_DATA = 0.0002, 0.005


def wander(job, count, data):
    for block in range(count // 10):
        job.steps(10, data=data, forward=SLOW if block % 3 == 0 else FAST)
    return job


def test_it_is_found_where_whole_steps_hide_it(runs):
    job, told = Job(runs, noise=0.02), []
    job.recorder.on_finding(told.append)
    run = wander(wander(job, 150, DATA), 150, SLOW_DATA).end()
    finding = only(run, "slowdown")
    assert (finding.section, finding.onset_step, finding.end_step) == (("data",), 150, None)
    assert finding.ratio == pytest.approx(1.24, abs=0.02)
    assert "Changes in the rest of the step are left out." in finding.message
    assert finding.message.endswith("A trace was saved for the HTML report.")
    assert [each.onset_step for each in told if each.kind == "slowdown"] == [150]
    assert finding.evidence["lost_s"] == pytest.approx(150 * (SLOW_DATA - DATA), rel=0.1)
    assert run.goodput.slowdowns_s >= finding.evidence["lost_s"]


def test_a_jump_in_input_stays_sudden_when_noise_makes_the_step_rise_by_degrees(runs):
    job, told = Job(runs, noise=0.03), []
    job.recorder.on_finding(told.append)
    job.steps(150, data=DATA, forward=FAST)
    for count, forward in [(8, FAST), (7, 0.023), (135, FAST)]:
        job.steps(count, data=SLOW_DATA, forward=forward)
    finding = only(job.end(), "slowdown")
    assert (finding.cause, finding.section, finding.onset_step) == ("sudden", ("data",), 150)
    assert len([each for each in told if each.kind == "slowdown"]) == 1


def test_any_section_that_jumps_early_in_a_wandering_run_is_found(runs):
    job = Job(runs, noise=0.03)
    for step in range(110):
        speed = 1 + 0.25 * math.sin(step / 2)
        job.steps(1, forward=0.06 * speed, mining=(0.04 if step >= 55 else 0.005) * speed)
    finding = only(job.end(), "slowdown")
    assert (finding.section, finding.onset_step) == (("mining",), 55)


def test_time_that_moves_between_sections_is_none(runs):
    job = Job(runs, noise=0.03).steps(55, forward=0.06, logging=0.005)
    assert of_kind(job.steps(55, forward=0.025, logging=0.04).end(), "slowdown") == []


def test_its_end_is_found_too(runs):
    job = wander(wander(Job(runs, noise=0.02), 150, DATA), 150, SLOW_DATA)
    finding = only(wander(job, 150, DATA).end(), "slowdown")
    assert (finding.onset_step, finding.end_step) == (150, pytest.approx(300, abs=2))


def test_it_is_told_apart_from_a_slower_core_just_before_it(runs):
    job = Job(runs, noise=0.02).steps(200, data=DATA, forward=FAST)
    job.steps(10, data=DATA, forward=SLOW).steps(200, data=SLOW_DATA, forward=SLOW)
    run = job.end()
    core, data = of_kind(run, "slowdown")
    assert (core.section, core.onset_step) == (("forward",), 200)
    assert (data.section, data.onset_step) == (("data",), 210)
    assert core.ratio == pytest.approx(1 + (SLOW - FAST) / (FAST + DATA), abs=0.02)
    lost = 210 * (SLOW - FAST) + 200 * (SLOW_DATA - DATA)
    assert run.goodput.slowdowns_s == pytest.approx(lost, rel=0.15)


def test_it_outlasts_a_faster_core_that_made_up_for_it_for_a_while(runs):
    job = Job(runs, noise=0.01).steps(200, data=DATA, forward=SLOW)
    job.steps(50, data=SLOW_DATA, forward=SLOW).steps(50, data=SLOW_DATA, forward=0.02)
    found = of_kind(job.steps(150, data=SLOW_DATA, forward=0.025).end(), "slowdown")
    (finding,) = [each for each in found if each.section == ("data",)]
    assert (finding.onset_step, finding.end_step) == (200, None)


def test_input_that_only_shortens_the_wait_for_a_device_is_no_slowdown(runs):
    job = Job(runs, noise=0.02).steps(200, data=0.001, optimizer=0.03)
    assert of_kind(job.steps(200, data=0.011, optimizer=0.02).end(), "slowdown") == []


def test_input_is_not_blamed_for_growing_like_the_rest(runs):
    job = Job(runs, noise=0.02).steps(200, data=0.01, forward=0.02)
    job.steps(10, data=0.01, forward=0.03).steps(200, data=0.015, forward=0.03)
    assert only(job.end(), "slowdown").section != ("data",)


def test_larger_batches_may_take_longer_to_load(runs):
    job = Job(runs, noise=0.02).steps(200, {"tokens": 100}, data=0.01, forward=0.02)
    run = job.steps(200, {"tokens": 200}, data=0.02, forward=0.04).end()
    assert of_kind(run, "slowdown") == []
