"""Steps on a real OpenCL queue, which runs behind its host."""

import numpy
import pytest

import stepwatch as sw

SPIN = """
kernel void spin(global float* value, int turns) {
  for (int turn = 0; turn < turns; ++turn) *value = sin(*value) + 1;
}
"""


def test_steps_on_an_opencl_queue_that_runs_behind_get_its_times():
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
            with rec.section("forward", device=queue):
                kernels.append(spin(queue, (1,), None, value, numpy.int32(1_000_000)))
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
