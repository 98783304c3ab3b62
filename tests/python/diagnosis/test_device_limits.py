"""Verdicts on jobs whose device runs behind the host, a test double, against their real cures."""

import re

import pytest
from device_trials import faults_in_judging
from simulated_device import Host, Job, SimulatedStream, changing_at

import stepwatch as sw

HEALTHY = {
    "reads the loss each step": Job(),
    "reads it every 50 steps": Job(sync_every=50),
    "never reads it": Job(sync_every=None, device_s=0.6),
    "a barrier takes the backlog": Job(barrier_s=0.002),
    "the queue is full": Job(sync_every=None, kernels=60, depth=100),
    "input is hidden": Job(data_s=0.05, sync_every=50),
    "input shows only after each read": Job(data_s=0.06, sync_every=12),
    "launches take most of the host's time": Job(launch_s=0.07),
}


def verdicts(recorder):
    findings = recorder.snapshot().findings + recorder.diagnose()
    return [(each.kind, each.cause) for each in findings]


def test_a_first_pass_of_two_minutes_is_start_up_and_the_device_is_still_the_limit():
    recorder = Job(first_pass_s=120).run().recorder
    assert verdicts(recorder) == [("low_goodput", "startup")]
    assert "The device is the limit" in recorder.diagnose()[0].message


@pytest.mark.parametrize("job", HEALTHY.values(), ids=HEALTHY)
def test_a_busy_device_is_the_limit_and_nothing_else_is_said(job):
    outcome = job.run()
    assert verdicts(outcome.recorder) == [("all_clear", "device")]
    busy = outcome.recorder.diagnose()[0].evidence["device_busy"]
    assert busy == pytest.approx((job.device_s + job.barrier_s) / outcome.step_s, abs=0.04)


@pytest.mark.parametrize(
    ("job", "cause", "section", "cure"),
    [
        (Job(data_s=0.05, first_pass_s=120), "input", ("data",), {"data_s": 0}),
        (Job(data_s=0.16, sync_every=None), "input", ("data",), {"data_s": 0}),
        (Job(copy_s=0.04, sync_every=None), "input", ("transfer",), {"copy_s": 0}),
        (Job(logging_s=0.04, logging_section="log"), "sync", None, {"sync_every": None}),
        (Job(logging_s=0.04), "sync", None, {"sync_every": None}),
        (
            Job(logging_s=0.3, logging_section="log", sync_every=None),
            "host",
            ("log",),
            {"logging_s": 0},
        ),
    ],
)
def test_a_limit_has_the_gain_of_its_cure(job, cause, section, cure):
    finding, *others = job.run().recorder.diagnose()
    assert [each.kind for each in others] == ["low_goodput"] * (job.first_pass_s > 10)
    assert (finding.kind, finding.cause, finding.section) == ("bottleneck", cause, section)
    assert finding.ratio == pytest.approx(job.gain_of(**cure), rel=0.02)


def test_input_names_the_wait_that_keeps_it_from_being_hidden():
    assert "synchronizing call" in Job(data_s=0.05).run().recorder.diagnose()[0].message
    unhidden = Job(data_s=0.16, sync_every=None).run().recorder.diagnose()[0]
    assert "synchronizing" not in unhidden.message


def test_a_wait_and_slow_code_after_it_each_have_their_own_gain():
    job = Job(logging_s=0.25, logging_section="log")
    assert {each.cause: each.ratio for each in job.run().recorder.diagnose()} == pytest.approx(
        {"host": job.gain_of(logging_s=0), "sync": job.gain_of(sync_every=None)}, rel=0.02
    )


@pytest.mark.parametrize("copy_s", [0, 0.02])
def test_launches_are_named_by_their_phase_and_have_no_gain(copy_s):
    job = Job(launch_s=0.1, device_s=0.04, kernels=20, copy_s=copy_s)
    (finding,) = job.run().recorder.diagnose()
    assert (finding.cause, finding.section, finding.ratio) == ("launch", ("backward",), None)
    assert "faster" not in finding.message


def test_a_wait_at_a_sections_end_is_neither_launches_nor_all_clear():
    host = Host()
    stream, rec = SimulatedStream(host), sw.Recorder(clock=host.clock)
    for _ in range(30):
        with rec.section("forward", device=stream):
            stream.launch(0.03, 0.001, 10)
            stream.synchronize()
        with rec.section("backward", device=stream):
            stream.launch(0.07, 0.001, 10)
        rec.step()
    assert [each.kind for each in rec.diagnose()] == ["unclear_limit"]


def test_a_backward_pass_with_no_device_is_not_taken_for_idle_time():
    host = Host()
    stream, rec = SimulatedStream(host), sw.Recorder(clock=host.clock)
    for _ in range(30):
        with rec.section("forward", device=stream):
            stream.launch(0.03, 0.001, 10)
        with rec.section("backward"):
            stream.launch(0.07, 0.001, 10)
        stream.synchronize()
        rec.step()
    assert [each.kind for each in rec.diagnose()] == ["unclear_limit"]


@pytest.mark.parametrize(
    ("settings", "side", "device_share"),
    [
        ({"device_s": changing_at(120, 0.1, 0.13), "sync_every": 50}, "The device slowed", 1),
        ({"device_s": changing_at(120, 0.1, 0.13)}, "The device slowed", 1),
        ({"launch_s": changing_at(120, 0.05, 0.15)}, "The host slowed", 0),
        ({"launch_s": changing_at(120, 0.05, 0.115)}, "The host slowed", 0),
        ({"data_s": changing_at(120, 0.001, 0.03)}, "The host slowed", 0),
        (
            {"device_s": changing_at(120, 0.1, 0.13), "logging_s": changing_at(120, 0, 0.03)},
            "Both the device and the host slowed",
            0.5,
        ),
    ],
)
def test_a_slowdown_says_which_side_slowed(settings, side, device_share):
    findings = Job(steps=300, **settings).run().recorder.diagnose()
    (slowdown,) = (each for each in findings if each.kind == "slowdown")
    assert slowdown.onset_step == 120
    assert side in slowdown.message
    assert slowdown.evidence["device_share"] == pytest.approx(device_share, abs=0.05)


def test_slower_input_that_stays_hidden_is_no_slowdown():
    job = Job(data_s=changing_at(120, 0.01, 0.08), sync_every=None, steps=300)
    assert verdicts(job.run().recorder) == [("all_clear", "device")]


@pytest.mark.parametrize(("part", "section"), [("device_s", None), ("data_s", ("data",))])
def test_a_spike_is_in_the_step_that_caused_it(part, section):
    usual = getattr(Job(), part)
    job = Job(**{part: lambda step: 1.0 if step == 100 else usual}, sync_every=4)
    (spike,) = (each for each in job.run().recorder.diagnose() if each.kind == "spike")
    assert (spike.onset_step, spike.section) == (100, section)


def test_waits_inside_a_pass_with_host_code_after_them_are_not_all_clear():
    host = Host()
    stream, rec = SimulatedStream(host), sw.Recorder(clock=host.clock)
    for _ in range(30):
        with rec.section("forward", device=stream):
            for _layer in range(8):
                host.work(0.004)
                stream.launch(0.006, 1e-5)
                with rec.section("sync", device=stream):
                    stream.synchronize()
        rec.step()
    (finding,) = rec.diagnose()
    assert (finding.kind, finding.section) == ("unclear_limit", ("forward",))
    assert finding.evidence["share"] == pytest.approx(0.4, abs=0.01)


def test_the_all_clear_gives_a_range_where_events_cannot_see():
    (finding,) = Job(launch_s=0.07, kernels=100).run().recorder.diagnose()
    assert re.search(r"It has work for 4\d% to 99%", finding.message)


def test_a_checkpoint_is_not_charged_for_the_backlog_that_it_waits_for():
    host = Host()
    stream, rec = SimulatedStream(host), sw.Recorder(clock=host.clock)
    for step in range(100):
        if step % 20 == 19:
            with rec.section("checkpoint"):
                stream.synchronize()
                host.work(0.05)
            rec.begin_step()
        with rec.section("backward", device=stream):
            stream.launch(0.1, 0.001)
        rec.step()
    stream.synchronize()
    assert re.search(r"checkpoint .* 250 ms +10\.1 s", rec.snapshot().format_table(width=140))
    stream.launch(2.0)
    with rec.section("checkpoint"):
        stream.synchronize()
    assert verdicts(rec) == [("all_clear", "device")]


class TestAHostThatWaits:
    @pytest.fixture
    def outcome(self, tmp_path):
        return Job(sync_every=150).run(folder=tmp_path, finish=False)

    def stalls(self, outcome, tmp_path):
        outcome.recorder.flush()
        found = outcome.recorder.diagnose() + sw.read_run(tmp_path).findings
        return [each.onset_step for each in found if each.kind == "stall"]

    def test_for_its_backlog_has_not_stalled(self, outcome, tmp_path):
        with outcome.recorder.section("log"):
            outcome.stream.host.work(4.5)
            assert self.stalls(outcome, tmp_path) == []
            outcome.stream.synchronize()
            assert self.stalls(outcome, tmp_path) == []

    def test_for_a_device_that_hangs_has(self, outcome, tmp_path):
        outcome.stream.launch(1e6)
        with outcome.recorder.section("log"):
            outcome.stream.host.work(60)
            assert self.stalls(outcome, tmp_path) == [200, 200]


def test_random_jobs_are_judged_right_and_no_healthy_one_is_warned_of():
    verdicts = [faults_in_judging(seed) for seed in range(200)]
    assert sum(not faults for faults, _is_healthy in verdicts) >= 190
    healthy = [faults for faults, is_healthy in verdicts if is_healthy]
    assert len(healthy) > 40
    assert not any(healthy)
