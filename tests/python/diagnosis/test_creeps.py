"""A step time that rises by degrees is one finding that says so, and a jump is still sudden."""

import random

import pytest
from simulated import Job, of_kind, only

import stepwatch as sw

SHAPES = {
    "linear": lambda ratio, along: 1 + (ratio - 1) * along,
    "exponential": lambda ratio, along: ratio**along,
    "quadratic": lambda ratio, along: 1 + (ratio - 1) * along**2,
    "concave": lambda ratio, along: 1 + (ratio - 1) * along**0.5,
}


def creep(ratio, length, shape="linear", flat=0, plateau=0):
    rising = [SHAPES[shape](ratio, step / length) for step in range(length)]
    return [1] * flat + rising + [ratio] * plateau


def detect(factors, seed=0, noise=0.05, works=None):
    """What was told as it came, and the last episode as it ended."""
    draws, detector = random.Random(seed), sw.SlowdownDetector()
    told = [
        detector.update(0.1 * factor * draws.lognormvariate(0, noise), works[step] if works else 1)
        for step, factor in enumerate(factors)
    ]
    return list(filter(None, told)), detector.episode


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ratio", [2, 10, 100])
def test_a_short_creep_is_one_finding(shape, ratio):
    for noise in (0.01, 0.1):
        for flat, plateau in [(0, 0), (0, 300), (60, 0), (600, 300)]:
            told, episode = detect(creep(ratio, 100, shape, flat, plateau), flat + plateau, noise)
            assert (len(told), episode.cause) == (1, "creeping"), (noise, flat, plateau)


@pytest.mark.parametrize("ratio", [2, 100])
def test_a_long_creep_in_much_noise_is_one_finding_of_its_size(ratio):
    told, episode = detect(creep(ratio, 20_000, flat=1000), noise=0.2)
    assert (len(told), episode.cause) == (1, "creeping")
    assert episode.ratio == pytest.approx(ratio, rel=0.1)


def test_a_creep_that_is_undone_ends():
    _, episode = detect(creep(5, 200) + [1] * 100)
    assert (episode.cause, episode.end_step) == ("creeping", pytest.approx(200, abs=2))


@pytest.mark.parametrize("flat", [40, 400])
@pytest.mark.parametrize("ratio", [1.5, 10])
def test_a_jump_is_sudden_at_once_and_stays_so(flat, ratio):
    for seed in range(10):
        (first,), episode = detect([1] * flat + [ratio] * 600, seed)
        assert (first.cause, episode.cause) == ("sudden", "sudden")
        assert episode.onset_step == pytest.approx(flat, abs=2)


def test_a_jump_after_a_creep_is_a_finding_of_its_own():
    told, episode = detect(creep(3, 200, plateau=400) + [6] * 100, noise=0.02)
    assert [each.cause for each in told] == ["creeping", "sudden"]
    assert (episode.onset_step, episode.ratio) == (600, pytest.approx(2, rel=0.05))


def test_work_that_grows_steeply_is_no_creep():
    works = creep(4, 300)
    assert detect([work**2 for work in works], works=works) == ([], None)


def test_steps_that_speed_up_by_degrees_are_no_creep():
    assert detect(creep(10, 300)[::-1] + [1] * 300) == ([], None)


@pytest.mark.parametrize("period", [5, 6, 7])
@pytest.mark.parametrize("slow", [1.2, 3])
def test_two_slow_steps_in_every_few_are_no_slowdown_and_hide_none(period, slow):
    for phase in range(period):
        healthy = [slow if (step + phase) % period < 2 else 1 for step in range(420)]
        told, _ = detect(healthy + [4 * each for each in healthy], phase, noise=0.001)
        assert [each.onset_step for each in told] == [pytest.approx(420, abs=period)]


@pytest.mark.parametrize("section", ["data", "backward"])
def test_a_steep_creep_from_the_first_step_is_named_live_and_in_the_file(runs, section):
    job, told = Job(runs, noise=0.05), []
    job.recorder.on_finding(told.append)
    usual = {"data": 0.005, "backward": 0.045}
    for factor in creep(10, 240):
        job.steps(1, **usual | {section: usual[section] + 0.05 * (factor - 1)})
    (live,) = [each for each in job.recorder.diagnose() if each.kind == "slowdown"]
    run = job.end()
    saved = only(run, "slowdown")
    assert (saved.cause, saved.section, saved.message) == ("creeping", (section,), live.message)
    assert saved.onset_step < 15
    assert 7 < saved.ratio < 10
    assert [(each.kind, each.cause) for each in told] == [("slowdown", "creeping")]
    assert of_kind(run, "spike") == []


def test_a_creep_that_input_alone_shows_first_is_told_once():
    for seed in range(10):
        draws, clock, told = random.Random(seed), sw.ManualClock(), []
        recorder = sw.Recorder(clock=clock)
        recorder.on_finding(told.append)
        for factor in creep(2, 300):
            for name, seconds in [("data", 0.05 * factor - 0.045), ("backward", 0.045)]:
                with recorder.section(name):
                    clock.advance(seconds * draws.lognormvariate(0, 0.2))
            recorder.step()
        assert [each.cause for each in told if each.kind == "slowdown"] == ["creeping"]
