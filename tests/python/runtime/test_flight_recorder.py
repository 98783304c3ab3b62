import pytest
from doubles import ScriptedEvents
from simulated import Job

USUAL = {"data": 0.01, "forward__mlp": 0.09}


def traces(job, reason):
    return [trace for trace in job.end().processes[0].read_traces() if trace.reason == reason]


def events_in(trace, step):
    end = step.start_s + step.duration_s - 1e-9
    inside = [event for event in trace.events if step.start_s - 1e-9 <= event.start_s < end]
    return [(event.path, pytest.approx(event.duration_s)) for event in inside]


def test_a_spike_saves_the_steps_round_it_and_a_normal_one(runs):
    job = Job(runs).steps(100, **USUAL).steps(1, **USUAL | {"data": 0.5}).steps(5000, **USUAL)
    (trace,) = traces(job, "spike")
    normal, *others = trace.steps
    assert (trace.step, [step.index for step in others]) == (100, [99, 100, 101])
    assert [step.normal for step in trace.steps] == [True, False, False, False]
    inner = [(("forward",), 0.09), (("forward", "mlp"), 0.09)]
    assert events_in(trace, others[1]) == [(("data",), 0.5), *inner]
    assert events_in(trace, normal) == [(("data",), 0.01), *inner]


def test_a_slowdown_has_a_normal_step_though_the_ring_has_long_lost_it(runs):
    job = Job(runs)
    for step in range(150):
        for _ in range(1500):
            job.spend("layer", 1e-4 if step < 100 else 2e-4)
        job.recorder.step()
    (trace,) = traces(job, "slowdown")
    normal, slow = trace.steps[0], trace.steps[-1]
    assert (trace.step, normal.normal, normal.partial, slow.partial) == (100, True, False, False)
    assert events_in(trace, normal) == [(("layer",), 1e-4)] * 1500
    assert events_in(trace, slow) == [(("layer",), 2e-4)] * 1500


def test_a_step_with_more_events_than_the_ring_says_so(runs):
    job = Job(runs)
    for _ in range(5000):
        job.spend("layer", 1e-4)
    job.recorder.step()
    assert job.recorder.save_trace()
    assert [step.partial for step in traces(job, "call")[0].steps] == [True]


def test_a_call_saves_the_open_step_too_and_is_limited_in_rate(runs, rec):
    job = Job(runs).steps(20, **USUAL)
    with job.recorder.section("backward"):
        job.clock.advance(0.25)
        assert [job.recorder.save_trace("loss is NaN") for _ in range(10)].count(True) == 8
        job.clock.advance(10)
        assert job.recorder.save_trace("later")
    event = traces(job, "loss is NaN")[0].events[-1]
    assert (event.path, event.open, event.duration_s) == (("backward",), True, 0.25)
    assert not rec.save_trace()
    with pytest.raises(ValueError, match="the reason is empty"):
        rec.save_trace("")


def test_many_spikes_save_few_traces_and_leave_room_for_a_slowdown(runs):
    job = Job(runs)
    for _ in range(100):
        job.steps(19, **USUAL).steps(1, **USUAL | {"data": 0.2})
    run = job.steps(50, **USUAL | {"data": 0.03}).end()
    reasons = [trace.reason for trace in run.processes[0].read_traces()]
    assert reasons == ["spike"] * 4 + ["slowdown", "end"]


def test_traces_do_not_outgrow_a_small_file(runs):
    job = Job(runs, max_file_bytes=65536)
    for _ in range(200):
        job.steps(2, **{f"part{index}": 0.1 for index in range(60)})
        assert job.recorder.save_trace()
        job.recorder.flush()
    (file,) = runs.iterdir()
    assert file.stat().st_size < 65536
    assert traces(job, "call")[-1].steps[-1].index == 399


def test_device_work_is_placed_after_its_launch_and_the_work_before_it(runs):
    job, device = Job(runs), ScriptedEvents()
    for name in ("forward", "backward"):
        with job.recorder.section(name, device=device):
            job.clock.advance(0.001)
            device.launch(0.05)
    device.run_all()
    (trace,) = traces(job.steps(1, wait=0.1), "end")
    on_device = [(each.path, each.start_s) for each in trace.events if each.stream]
    assert on_device == [(("forward",), 0), (("backward",), pytest.approx(0.05))]
