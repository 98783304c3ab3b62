"""`track` on streams, and steps on a real OpenCL queue. test_track_jax.py has JAX's arrays."""

import numpy
import pytest
from doubles import ScriptedEvents, with_fake_gpu

import stepwatch as sw

SPIN = """
kernel void spin(global float* value, int turns) {
  for (int turn = 0; turn < turns; ++turn) *value = sin(*value) + 1;
}
"""


def test_a_step_lasts_until_its_tracked_stream_has_finished(rec, clock):
    stream = ScriptedEvents()
    rec.track(stream)
    for _ in range(4):
        stream.launch(0.1)
        rec.track(stream)
        rec.step()
    assert (rec.snapshot().steps.pending, stream.waits) == (4, 0)
    clock.advance(0.4)
    stream.run_all()
    rec.snapshot()
    assert [step.duration_s for step in rec.recent_steps()] == pytest.approx([0.1] * 4)


def test_a_torch_tensor_stands_for_its_devices_current_stream(python):
    """On the fake GPU, a test double."""
    done = python(
        """
        import fake_gpu, torch
        sw.track(torch.ones(1))
        sw.step()
        print(sw.snapshot().steps.host_s)
        loss = torch.ones(1, device="fake_gpu")
        waits = fake_gpu.waits()
        fake_gpu.spin(1)  # to keep it behind, however slow the host is
        for _ in range(5):
            fake_gpu.spin(0.05)
            sw.track(loss)
            sw.step()
        assert fake_gpu.waits() == waits
        sw.wait_for_devices()
        print(round(sw.recent_steps()[-1].duration_s, 2))
        """,
        env=with_fake_gpu(),
    )
    assert done.stdout.split() == ["None", "0.05"]


def test_it_takes_what_is_on_a_device_and_does_nothing_while_disabled(rec):
    with pytest.raises(TypeError, match="list is not on a device"):
        rec.track([1.5])
    rec.set_enabled(False)
    stream = ScriptedEvents()
    rec.track(stream)
    assert stream.records == 0


@pytest.mark.parametrize("by_section", [True, False], ids=["device section", "track"])
def test_steps_on_an_opencl_queue_that_runs_behind_get_its_times(by_section):
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    spin, value = cl.Program(context, SPIN).build().spin, cl.Buffer(context, 0, 4)
    cl.enqueue_fill_buffer(queue, value, numpy.float32(0), 0, 4)
    spin(queue, (1,), None, value, numpy.int32(1)).wait()

    # The gate keeps the queue behind, however slow the host is.
    gate, rec, kernels = cl.UserEvent(context), sw.Recorder(), []
    cl.enqueue_barrier(queue, wait_for=[gate])
    try:
        for _ in range(30):
            with rec.section("forward", device=queue if by_section else None):
                kernels.append(spin(queue, (1,), None, value, numpy.int32(1_000_000)))
                if not by_section:
                    rec.track(queue)
            rec.step()
        assert rec.snapshot().steps.pending == 30
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    rec.wait_for_devices()

    true_s = numpy.diff([kernel.profile.end for kernel in kernels]) / 1e9
    steps = rec.recent_steps()[1:]
    assert numpy.median([step.duration_s for step in steps]) == pytest.approx(
        numpy.median(true_s), rel=0.1
    )
    assert sum(step.duration_s for step in steps) == pytest.approx(true_s.sum(), rel=0.05)
