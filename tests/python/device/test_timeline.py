"""Steps on a device's timeline, on a test double of a stream that runs behind a manual clock."""

import pytest
from doubles import ScriptedEvents
from simulated_device import Host, Job, SimulatedStream

import stepwatch as sw


@pytest.fixture
def host():
    return Host()


@pytest.fixture
def stream(host):
    return SimulatedStream(host)


@pytest.fixture
def rec(host):
    return sw.Recorder(clock=host.clock)


def compute(rec, stream, device_s, name="forward", host_s=0.001):
    with rec.section(name, device=stream):
        stream.launch(device_s, host_s, kernels=10)


def last_step(rec, *streams):
    for stream in streams:
        stream.synchronize()
    rec.snapshot()
    return list(rec.recent_steps())[-1]


@pytest.mark.parametrize("sync_every", [1, 7, None])
@pytest.mark.parametrize("depth", [8, 1024])
def test_times_and_shares_are_the_devices_wherever_the_host_waits(sync_every, depth):
    outcome = Job(sync_every=sync_every, depth=depth).run()
    snap = outcome.recorder.snapshot()
    steps = snap.steps.steady
    assert steps.mean_s == pytest.approx(outcome.step_s, rel=1e-4)
    assert steps.percentile(50) == pytest.approx(0.1, rel=0.02)
    assert snap.throughput.run.tokens_per_s == pytest.approx(4096 / outcome.step_s, rel=1e-4)
    shares = [steps.split[name,] / steps.total_s for name in ("forward", "backward", "optimizer")]
    assert shares == pytest.approx([0.3, 0.6, 0.1], abs=0.01)
    assert sum(steps.split.values()) + steps.unattributed_s == pytest.approx(steps.total_s)
    assert steps.host_split["data",] == pytest.approx(0.001 * steps.count)
    assert outcome.stream.waits == 0


def test_a_host_section_has_only_the_part_that_the_device_does_not_hide():
    steps = Job(data_s=0.13, sync_every=None).run().recorder.snapshot().steps.steady
    assert steps.host_split["data",] / steps.count == pytest.approx(0.13)
    assert steps.split["data",] / steps.count == pytest.approx(0.032, abs=0.001)
    assert steps.device_idle_s == pytest.approx(steps.split["data",])


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
@pytest.mark.parametrize("sync_every", [1, 300])
def test_clocks_that_drift_apart_are_paired_again(drift, sync_every):
    job = Job(data_s=0.02, drift=drift, sync_every=sync_every, steps=3001)
    outcome = job.run()
    step = last_step(outcome.recorder)
    assert step.split["data",] == pytest.approx(0.02, abs=2e-4)
    assert step.start_s + step.duration_s == pytest.approx(outcome.stream.host.ns / 1e9, abs=2e-4)


def test_a_backlog_from_before_the_first_event_makes_no_step_longer(rec, stream):
    stream.launch(5.0)
    for step in range(40):
        compute(rec, stream, 0.1)
        if step == 30:
            stream.synchronize()
        rec.step()
    last_step(rec, stream)
    assert [step.duration_s for step in rec.recent_steps()][1:] == pytest.approx(
        [0.1] * 39, rel=0.02
    )


def test_a_stream_that_is_never_idle_keeps_its_backlog():
    outcome = Job(sync_every=None, depth=2, kernels=8, device_s=1.0, steps=3000).run()
    assert [each.cause for each in outcome.recorder.diagnose()] == ["device"]


def test_work_in_no_device_section_is_in_its_own_step_and_is_not_idle(rec, stream):
    for step in range(1, 4):
        compute(rec, stream, 0.02)
        stream.launch(0.01 * step)
        rec.step()
    step = last_step(rec, stream)
    assert (step.duration_s, step.device_idle_s) == pytest.approx((0.05, 0))
    assert step.gaps == pytest.approx({"on the device": 0.03})


def test_host_work_before_an_untimed_pass_is_idle_time(rec, host, stream):
    for _ in range(3):
        with rec.section("augment"):
            host.work(0.02)
        with rec.section("forward"):
            stream.launch(0.03, 0.001)
        compute(rec, stream, 0.06, "backward")
        stream.synchronize()
        rec.step()
    assert last_step(rec, stream).device_idle_s == pytest.approx(0.02)


def test_added_time_has_what_nothing_else_accounts_for(rec, host, stream):
    rec.begin_step()
    for waits in (True, True, False, False):
        host.work(0.03)
        rec.add("data", 0.03)
        compute(rec, stream, 0.1)
        if waits:
            stream.synchronize()
        rec.step()
    last_step(rec, stream)
    assert [step.split["data",] for step in rec.recent_steps()] == pytest.approx(
        [0.03, 0.03, 0.03, 0]
    )


def test_a_step_with_more_calls_than_are_kept_still_adds_up(rec, host, stream):
    for _ in range(2):
        with rec.section("data"):
            host.work(0.03)
        with rec.section("forward", device=stream):
            stream.launch(0.1)
            for _ in range(5000):
                with rec.section("tiny"):
                    host.work(1e-6)
        stream.synchronize()
        rec.step()
    split = last_step(rec, stream).split
    assert split == pytest.approx({("data",): 0.03, ("forward",): 0.1, ("forward", "tiny"): 0.005})


def test_a_section_that_spans_steps_is_shared_between_them(rec, stream):
    with rec.section("epoch", device=stream):
        for _ in range(3):
            stream.launch(0.1)
            rec.step()
    last_step(rec, stream)
    assert [step.split["epoch",] for step in rec.recent_steps()] == pytest.approx([0.1] * 3)


def test_a_pause_keeps_its_device_time_out_of_the_steps(rec, stream):
    for step in range(6):
        if step == 3:
            compute(rec, stream, 2.0, "eval")
            rec.begin_step()
        compute(rec, stream, 0.1)
        rec.step()
    last_step(rec, stream)
    assert [step.duration_s for step in rec.recent_steps()] == pytest.approx([0.1] * 6, rel=0.01)


@pytest.mark.parametrize("name", ["transfer", "all_reduce"])
def test_what_a_side_stream_moves_beside_the_step_is_not_counted(rec, host, stream, name):
    side = SimulatedStream(host, "side")
    for _ in range(30):
        compute(rec, side, 0.04, name, host_s=1e-5)
        compute(rec, stream, 0.1)
        stream.synchronize()
        rec.step()
    step = last_step(rec, stream, side)
    assert (step.duration_s, step.split[name,]) == pytest.approx((0.1, 0), abs=2e-4)
    assert step.device_split[name,] == pytest.approx(0.04, rel=0.01)
    assert [each.cause for each in rec.diagnose()] == ["device"]


@pytest.mark.parametrize(
    ("name", "cause"), [("transfer", "input"), ("all_reduce", "communication")]
)
def test_the_wait_for_a_side_stream_is_its_sections_time(rec, host, stream, name, cause):
    side = SimulatedStream(host, "side")
    for _ in range(30):
        stream.wait_for(side)
        compute(rec, side, 0.1, name, host_s=1e-5)
        compute(rec, stream, 0.06)
        rec.step()
    assert last_step(rec, stream, side).split[name,] == pytest.approx(0.04, rel=0.02)
    (finding,) = rec.diagnose()
    assert (finding.cause, finding.ratio) == (cause, pytest.approx(0.1 / 0.06, rel=0.02))


def test_steps_that_leave_the_device_alone_are_not_judged_by_it(rec, host, stream):
    compute(rec, stream, 0.01, "setup")
    for _ in range(30):
        with rec.section("forward"):
            host.work(0.1)
        rec.step()
    assert [(each.kind, each.cause) for each in rec.diagnose()] == [("all_clear", None)]


@pytest.mark.parametrize(("in_turn", "step_s"), [(False, 0.1), (True, 0.16)])
def test_two_devices_count_once(rec, host, stream, in_turn, step_s):
    second = SimulatedStream(host, "second")
    for _ in range(30):
        compute(rec, stream, 0.1, "first_half", host_s=1e-4)
        if in_turn:
            second.wait_for(stream)
        compute(rec, second, 0.06, "second_half", host_s=1e-4)
        stream.synchronize()
        second.synchronize()
        rec.step()
    step = last_step(rec, stream, second)
    assert (step.duration_s, sum(step.split.values())) == pytest.approx((step_s, step_s), rel=0.01)
    assert [each.cause for each in rec.diagnose()] == ["device"]


def test_the_hosts_clock_as_a_device_makes_no_timeline(rec):
    with rec.section("forward", device="cpu"):
        pass
    rec.step()
    assert (rec.snapshot().steps.host_s, rec.snapshot().steps.pending) == (None, 0)


def test_a_clock_that_runs_only_during_work_leaves_steps_the_hosts_times(rec, host):
    events = ScriptedEvents()
    for _ in range(8):
        with rec.section("forward", device=events):
            events.launch(0.04)
        events.run_all()
        host.work(0.1)
        rec.step()
    step = list(rec.recent_steps())[-2]
    assert (step.duration_s, step.host_s, step.device_split) == (0.1, None, {("forward",): 0.04})


class TestPendingSteps:
    @pytest.fixture
    def outcome(self):
        return Job(sync_every=150).run(finish=False)

    def test_count_but_make_no_figure_wrong(self, outcome):
        snap = outcome.recorder.snapshot()
        steps = snap.steps
        assert (steps.count, steps.work.tokens) == (200, 200 * 4096)
        assert steps.pending == 49
        assert (steps.mean_s, steps.min_s) == pytest.approx((0.1, 0.1), rel=0.02)
        for rates in (steps, snap.throughput.now, snap.throughput.window, snap.throughput.run):
            assert rates.tokens_per_s == pytest.approx(40_960, rel=0.02)
        assert [step.pending for step in outcome.recorder.recent_steps()] == [0] * 151 + [1] * 49

    def test_stay_out_of_the_window_after_a_reset(self, outcome):
        outcome.recorder.reset()
        assert outcome.recorder.snapshot().steps.count == 0
        outcome.stream.synchronize()
        snap = outcome.recorder.snapshot()
        assert (snap.steps.count, snap.throughput.run.steps) == (0, 190)

    def test_are_handed_over_once_and_with_their_times(self, outcome):
        first = outcome.recorder.snapshot_and_reset().steps
        outcome.stream.synchronize()
        second = outcome.recorder.snapshot_and_reset().steps
        assert (first.count, second.count) == (151, 49)
        assert second.mean_s == pytest.approx(0.1, rel=0.01)

    def test_are_saved_as_such_when_the_run_ends_first(self, tmp_path):
        outcome = Job(sync_every=150).run(folder=tmp_path, finish=False)
        outcome.recorder.stop()
        run = sw.read_run(tmp_path)
        assert (run.snapshot.steps.count, run.snapshot.steps.pending) == (200, 49)
        assert run.snapshot.steps.steady.mean_s == pytest.approx(0.1, rel=0.01)
        assert [each.kind for each in run.findings] == ["device_pending", "all_clear"]
        assert outcome.stream.waits == 0

    def test_change_no_comparison_and_no_goodput(self, tmp_path):
        runs = []
        for finish in (True, False):
            folder = tmp_path / str(finish)
            Job(sync_every=150, launch_s=0.03).run(folder=folder, finish=finish).recorder.stop()
            runs.append(sw.read_run(folder))
        assert runs[1].snapshot.steps.pending > 20
        assert sw.compare_runs(*runs).per_token.ratio == pytest.approx(1, abs=0.002)
        assert runs[1].goodput.share > 0.99

    def test_are_bounded_when_the_device_hangs(self, rec, stream):
        stream.depth = None
        stream.launch(1e6)
        for _ in range(20_000):
            compute(rec, stream, 0.001, host_s=1e-5)
            rec.step()
        snap = rec.snapshot()
        assert (snap.steps.count, snap.steps.pending) == (20_000, 20_000)
        assert snap.dropped["device_queue_full"] > 15_000


def test_a_run_file_has_the_same_steps(tmp_path):
    outcome = Job(data_s=0.05, sync_every=3).run(folder=tmp_path)
    outcome.recorder.stop()
    run = sw.read_run(tmp_path)

    def figures(step):
        return step.duration_s, step.split, step.host_s, step.host_split, step.device_idle_s

    saved = [figures(step) for step in run.processes[0].read_steps()]
    assert saved == [figures(step) for step in outcome.recorder.recent_steps()]
    assert run.snapshot.steps.device_idle_s == pytest.approx(sum(each[-1] for each in saved))
    assert [each.message for each in run.findings] == [
        each.message for each in outcome.recorder.diagnose()
    ]
