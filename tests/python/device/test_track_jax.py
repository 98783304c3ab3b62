"""`track` on real JAX, which runs behind Python on a CPU too."""

import ctypes
import textwrap
import threading
import time
import weakref

import jax
import jax.numpy as jnp
import numpy
import pytest
from support import PROGRAMS, run, without_findings

import stepwatch as sw
from stepwatch._jax import _events

STEPS = 50
CALLBACKS = []  # which must outlive their computations


@pytest.fixture(scope="module", autouse=True)
def _jax_call(tmp_path_factory):
    library = tmp_path_factory.mktemp("jax") / "call.so"
    options = ["-std=c++20", "-shared", "-fPIC", f"-I{jax.ffi.include_dir()}"]
    run("c++", *options, PROGRAMS / "jax_call.cpp", "-o", library)
    jax.ffi.register_ffi_target("call", jax.ffi.pycapsule(ctypes.CDLL(str(library)).jax_call))


def computation(during, **options):
    """A jitted step that lasts as long as `during`, which XLA calls on a thread of its own."""
    CALLBACKS.append(ctypes.CFUNCTYPE(None)(during))
    address = numpy.int64(ctypes.cast(CALLBACKS[-1], ctypes.c_void_p).value)

    def step(weights):
        # XLA runs a computation with next to no FLOPs on the caller's thread.
        loss = jax.ffi.ffi_call("call", jnp.float32(0))(weights @ weights, address=address)
        return weights + loss, loss

    return jax.jit(step, **options).lower(start()).compile()


def start():
    return jnp.zeros((64, 64)).block_until_ready()


def train(step_s, data_s, *, reads_loss=False, tracks=True, metrics_s=0):
    """Give the recorder, and the true start and end of each step on the device."""
    spans = []

    def work():
        started = time.perf_counter()
        time.sleep(step_s)
        spans.append((started, time.perf_counter()))

    step, weights = computation(work, donate_argnums=0), start()
    rec = sw.Recorder()
    rec.configure(flops_per_step=1e10, peak_flops=1e12, warmup=5)
    for _ in range(STEPS if tracks else 20):
        with rec.section("data"):
            time.sleep(data_s)
        with rec.section("train"):
            weights, loss = step(weights)
        if tracks:
            rec.track({"loss": loss, "weights": weights})
        if reads_loss:
            float(loss)
        if metrics_s:
            with rec.section("metrics"):
                time.sleep(metrics_s)
        rec.work(tokens=100)
        rec.step()
    loss.block_until_ready()
    rec.wait_for_devices()
    return rec, numpy.array(spans)


def verdict(rec):
    (found,) = [each for each in rec.diagnose() if each.kind in ("bottleneck", "all_clear")]
    return found


def assert_true_times(rec, spans):
    snap, step_s = rec.snapshot(), numpy.diff(spans[:, 1])
    assert (snap.steps.count, snap.steps.pending) == (STEPS, 0)
    assert snap.steps.percentile(50) == pytest.approx(numpy.median(step_s), rel=0.1)
    assert snap.throughput.run.tokens_per_s == pytest.approx(100 / step_s[4:].mean(), rel=0.05)
    assert snap.throughput.run.mfu == pytest.approx(0.01 / step_s[4:].mean(), rel=0.05)
    assert [each.message for each in rec.diagnose() if each.severity == "error"] == []


@pytest.mark.parametrize(
    "loop",
    [
        {"step_s": 0.03, "data_s": 0},
        {"step_s": 0.03, "data_s": 0.015},
        {"step_s": 0.12, "data_s": 0, "reads_loss": True},  # long beside a loaded host's waking
    ],
    ids=["runs ahead", "hides its input", "reads the loss"],
)
def test_a_healthy_loop_has_true_times_and_the_device_is_its_limit(loop):
    rec, spans = train(**loop)
    assert_true_times(rec, spans)
    assert (verdict(rec).kind, verdict(rec).cause) == ("all_clear", "device")


@pytest.mark.parametrize(
    "loop", [{"step_s": 0.06, "data_s": 0.1}, {"step_s": 0.08, "data_s": 0.04, "reads_loss": True}]
)
def test_input_that_the_device_waits_for_is_found_with_its_gain(loop):
    rec, spans = train(**loop)
    assert_true_times(rec, spans)
    found = verdict(rec)
    assert (found.kind, found.cause, found.section) == ("bottleneck", "input", ("data",))
    true_gain = numpy.diff(spans[4:, 1]).sum() / (spans[5:, 1] - spans[5:, 0]).sum()
    assert found.ratio == pytest.approx(true_gain, rel=0.15)


def test_host_code_that_outlasts_the_device_is_named():
    found = verdict(train(step_s=0.03, data_s=0, metrics_s=0.1)[0])
    assert (found.cause, found.section) == ("host", ("metrics",))


def test_without_it_the_warning_leads_to_it():
    rec, _ = train(0.03, 0, tracks=False)
    (found,) = [each for each in rec.snapshot().findings if each.kind == "over_peak"]
    assert "JAX" in found.advice
    assert "track(loss)" in found.advice


@pytest.fixture
def gate():
    """Computations that wait for it stay unfinished until it is set."""
    gate = threading.Event()
    yield gate
    gate.set()


def test_nothing_waits_for_the_device_and_only_small_arrays_are_kept_until_ready(gate):
    rec, step, weights = sw.Recorder(), computation(lambda: gate.wait(60)), start()
    outputs = []
    for _ in range(3):
        weights, loss = step(weights)
        outputs += [weakref.ref(weights), weakref.ref(loss)]
        rec.track((weights, loss, jax.random.key(0), "a label"))
        rec.step()
    assert (rec.snapshot().steps.pending, loss.is_ready()) == (3, False)
    del weights, loss
    assert [output() is not None for output in outputs] == [False, True] * 3
    gate.set()
    rec.wait_for_devices()
    assert rec.snapshot().steps.pending == 0
    assert [output() for output in outputs] == [None] * 6


def test_an_output_that_is_donated_before_it_is_ready_gets_a_warning_and_no_time(gate, capfd):
    rec, step, weights = (
        sw.Recorder(),
        computation(lambda: gate.wait(60), donate_argnums=0),
        start(),
    )
    for _ in range(4):
        weights, _loss = step(weights)
        rec.track(weights)
        rec.step()
    gate.set()
    rec.wait_for_devices()
    assert capfd.readouterr().err.count("was donated or deleted before it was ready") == 1
    snap = rec.snapshot()
    assert (snap.steps.count, snap.steps.pending) == (4, 0)
    assert "device_error" in [each.kind for each in snap.findings]


def test_tracers_and_outputs_that_are_ready_leave_steps_on_the_hosts_clock(rec, clock):
    traced = jax.jit(lambda x: rec.track(x) or x)
    for _ in range(3):
        rec.track(traced(1.0).block_until_ready())
        clock.advance(0.5)
        rec.step()
    assert rec.snapshot().steps.host_s is None
    with pytest.raises(TypeError, match="float holds no JAX array"):
        rec.track(1.5)


class ScriptedArray:
    """A test double of an array."""

    nbytes = 4
    ready = False

    def is_ready(self):
        return self.ready


def test_outputs_finish_in_order_and_between_the_polls_that_bound_them(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(_events, "perf_counter", lambda: now[0])
    monkeypatch.setattr(_events.JaxEvents, "_start_poller", lambda _: None)
    backend, arrays = _events.JaxEvents(), [ScriptedArray() for _ in range(3)]
    origin, events = backend.record(None), []
    for array in arrays:
        backend.hand_over([array])
        events.append(backend.record(None))
    now[0], arrays[1].ready = 10, True
    assert [backend.is_done(event) for event in events] == [False] * 3
    now[0], arrays[0].ready = 16, True
    assert [backend.is_done(event) for event in events] == [True, True, False]
    now[0], arrays[2].ready = 18, True
    events.append(backend.record(None))
    assert [backend.elapsed_s(origin, event) for event in events] == [12, 14, 17, 18]


def test_an_accelerators_outputs_give_its_peak_and_its_number(rec, clock):
    from stepwatch._jax._outputs import _suggest_devices

    class Device:
        platform, device_kind = "tpu", "TPU v4"

    array = ScriptedArray()
    array.sharding = type("Sharding", (), {"addressable_devices": {Device() for _ in range(4)}})
    _suggest_devices(rec, [array, array])
    rec.begin_step()
    clock.advance(1)
    rec.work(flops=275e12)
    rec.step()
    assert rec.snapshot().steps.mfu == pytest.approx(1 / 4)


JOB = """
import logging, threading, warnings
import jax, jax.numpy as jnp

@jax.jit
def spin(x, turns):
    return jax.lax.fori_loop(0, turns, lambda _, x: jnp.tanh(x @ x), x).sum()

x = jnp.ones((128, 128))
spin(x, 1).block_until_ready()
"""


def test_a_failed_computation_a_fork_and_an_exit_with_work_pending_do_no_harm(python):
    source = """
        def fail(total):
            raise ValueError("the step failed")

        logging.disable()
        failing = jax.jit(lambda total: jax.pure_callback(fail, total, total))
        failing = failing.lower(spin(x, 1)).compile()
        failed = failing(spin(x, 5000))
        sw.track(failed)
        sw.step()
        sw.wait_for_devices()
        print(sw.snapshot().steps.pending)
        try:
            failed.block_until_ready()
        except RuntimeError:
            print("the program sees its error")
        jax._src.dispatch.runtime_tokens.clear()  # or JAX raises it again at exit

        loss = spin(x, 10_000)
        sw.track(loss)
        sw.step()
        warnings.simplefilter("ignore")  # JAX's own, of the fork
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            sw.step()
            sw.wait_for_devices()
            os._exit(sw.snapshot().steps.pending)
        print(os.waitpid(child, 0)[1])

        class SlowToFree:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)  # while a thread that takes the GIL would abort the process

        sys.slow = SlowToFree()
        loss = spin(x, 10_000)
        sw.track(loss)
        sw.step()
        print(loss.is_ready())
        """
    done = python(JOB + textwrap.dedent(source), env={"STEPWATCH_DIR": "runs"})
    assert done.stdout.splitlines() == ["0", "the program sees its error", "0", "False"]
    assert without_findings(done.stderr) == ""
