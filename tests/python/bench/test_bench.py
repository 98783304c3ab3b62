import json
import math
import mmap
import random
import signal
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stepwatch as sw
from stepwatch import _core, _streams

QUICK = {"budget_s": 0, "warmup_s": 0}
STATISTICS = ["mean_s", "min_s", "max_s", "p50_s", "p95_s"]


def nothing():
    pass


def compare_with_nothing(fn, **options):
    return sw.compare(nothing, fn, **options)


both = pytest.mark.parametrize("measure", [sw.bench, compare_with_nothing])


@given(st.lists(st.floats(0, 1e9, allow_subnormal=False), min_size=1), st.floats(0, 100))
def test_statistics_are_numpys(times, p):
    stats = sw.BenchStats("x", times)
    assert (stats.n, stats.min_s, stats.max_s) == (len(times), min(times), max(times))
    assert stats.times_s == times
    expected = [np.mean(times), *np.percentile(times, [50, 95, p])]
    actual = [stats.mean_s, stats.p50_s, stats.p95_s, stats.percentile(p)]
    assert actual == pytest.approx(expected, rel=1e-14, abs=1e-300)


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, np.float32])
def test_times_come_from_any_iterable(container):
    figures = {"mean_s": 2, "min_s": 1, "max_s": 3, "p50_s": 2, "p95_s": pytest.approx(2.9)}
    assert sw.BenchStats("x", container([3, 1, 2])).as_dict() == {"label": "x", "n": 3, **figures}


def test_statistics_are_absent_without_samples():
    stats = sw.BenchStats("load", [])
    for name in [*STATISTICS, "device", "cache", "batch", "peak_memory"]:
        assert getattr(stats, name) is None
    assert stats.percentile(50) is None
    assert stats.as_dict() == {"label": "load", "n": 0}
    assert repr(stats) == "load: no samples"


@pytest.mark.parametrize("bad", [-1e-9, math.nan, math.inf])
def test_impossible_times_and_percentiles_are_refused(bad):
    with pytest.raises(ValueError, match="index 1"):
        sw.BenchStats("x", [1, bad])
    with pytest.raises(ValueError, match="from 0 to 100"):
        sw.BenchStats("x", [1]).percentile(bad)


@pytest.mark.parametrize("times", [None, 1.5, ["1"], [None]])
def test_times_must_be_numbers(times):
    with pytest.raises(TypeError):
        sw.BenchStats("x", times)


def test_short_calls_are_batched_and_the_conditions_are_stated():
    stats = sw.bench(nothing, device="cpu", budget_s=0.02)
    assert (stats.label, stats.device, stats.cache) == ("nothing", "cpu (host clock)", "warm")
    assert stats.batch > 1
    assert "on cpu (host clock), warm cache" in str(stats)
    assert json.loads(json.dumps(stats.as_dict()))["batch"] == stats.batch


def test_calls_are_one_to_warm_up_and_a_batch_for_each_sample():
    calls = []
    stats = sw.bench(lambda: calls.append(1), label="append", min_samples=3, batch=5, **QUICK)
    assert (stats.label, stats.n, stats.batch, len(calls)) == ("append", 3, 5, 1 + 3 * 5)
    assert "bench_unstable" in [finding.kind for finding in stats.findings]
    assert "warning: the time budget ran out after 3 samples" in str(stats)


def test_a_cold_run_is_labelled_and_not_batched():
    stats = sw.bench(nothing, cache="cold", **QUICK)
    assert (stats.cache, stats.batch) == ("cold", 1)


def test_peak_memory_is_the_functions_and_says_what_it_is():
    size = 64 << 20

    def touch():
        with mmap.mmap(-1, size) as block:
            block[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)

    large = sw.bench(touch, device="cpu", min_samples=1, **QUICK).peak_memory
    small = sw.bench(nothing, device="cpu", **QUICK).peak_memory
    assert large - small > size // 2
    assert large.source == sw.peak_memory("cpu").source
    assert sw.bench(nothing, peak_memory=False, **QUICK).peak_memory is None


def test_compare_judges_the_candidate():
    result = sw.compare(nothing, lambda: time.sleep(0.002), labels=("old", "new"), **QUICK)
    low, high = result.interval
    assert result.verdict == "slower"
    assert 1 < low <= result.ratio <= high
    assert (result.baseline.label, result.candidate.label) == ("old", "new")
    assert result.candidate.min_s >= 0.002
    assert str(result).startswith("slower: new takes ")
    assert json.loads(json.dumps(result.as_dict()))["interval"] == [low, high]


def test_too_few_pairs_have_no_interval():
    result = sw.compare(nothing, nothing, min_samples=2, **QUICK)
    assert (result.verdict, result.interval) == ("inconclusive", None)
    assert "bench_inconclusive" in [finding.kind for finding in result.findings]


def test_the_order_has_its_own_random_state():
    def order(seed):
        calls = []
        first, second = (lambda: calls.append("a")), (lambda: calls.append("b"))
        sw.compare(first, second, seed=seed, batch=1, min_samples=64, **QUICK)
        return calls

    before = random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]
    assert order(1) == order(1) != order(2)
    assert order(None) != order(None)
    assert (
        random.getstate(),
        np.random.get_state()[1].tobytes(),
        np.random.get_state()[2],
    ) == before


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget_s": -1}, "budget"),
        ({"warmup_s": math.inf}, "warm-up"),
        ({"precision": math.nan}, "precision"),
        ({"min_samples": -1}, "min_samples"),
        ({"batch": -1}, "batch"),
        ({"cache": "hot"}, '"warm", "cold", not "hot"'),
        ({"cache": "cold", "batch": 2}, "batch of 1"),
    ],
)
def test_bad_options_are_named(measure, options, message):
    with pytest.raises(ValueError, match=message):
        measure(nothing, **options)


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget_s": "1"}, "budget_s must be a number, not str"),
        ({"precision": None}, "precision must be a number, not NoneType"),
        ({"batch": 1.5}, "batch must be an int, not float"),
        ({"cache": True}, "cache must be a str, not bool"),
    ],
)
def test_an_option_of_a_wrong_type_is_named(measure, options, message):
    with pytest.raises(TypeError, match=message):
        measure(nothing, **options)


@both
def test_what_would_not_run_the_work_is_refused(measure):
    async def coroutine():
        pass

    def generator():
        yield

    with pytest.raises(TypeError, match="must be callable"):
        measure(nothing())
    for fn in (coroutine, generator):
        with pytest.raises(TypeError, match="a function that runs it"):
            measure(fn)


@both
def test_an_exception_passes_on_unchanged(measure):
    error = KeyError("mine")

    def fail():
        raise error

    with pytest.raises(KeyError) as caught:
        measure(fail)
    assert caught.value is error


@pytest.mark.parametrize("functions", [(dict,), (dict, dict)])
def test_ctrl_c_stops_a_benchmark_of_a_builtin(functions):
    measure = sw.bench if len(functions) == 1 else sw.compare
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    started = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            measure(*functions, warmup_s=60)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert time.monotonic() - started < 60


def test_a_function_that_starts_the_device_is_timed_on_it(monkeypatch):
    clock = sw.ManualClock()
    host, device_double = _streams.resolve("cpu"), _core.host_stream(clock)
    streams = {"cpu": host, None: host}
    monkeypatch.setattr(_streams, "resolve", streams.__getitem__)

    def launch():
        streams[None] = device_double
        clock.advance(5)

    assert sw.bench(launch, **QUICK).p50_s == 5


def test_a_device_sample_covers_the_kernel_and_not_only_its_launch():
    cl = pytest.importorskip("pyopencl")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    source = """kernel void spin(global float* out) {
        float x = out[0];
        for (int i = 0; i < 1000000; ++i) x = x * 0.5f + 1;
        out[0] = x;
    }"""
    spin = cl.Program(context, source).build().spin
    out = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    launches = []

    def launch():
        launches.append(spin(queue, (1,), None, out))

    stats = sw.bench(launch, device=queue, batch=1, **QUICK)
    for sample_s, event in zip(stats.times_s, launches[1:], strict=True):
        assert sample_s >= 0.999e-9 * (event.profile.end - event.profile.start)
    assert stats.peak_memory is None
    assert sw.bench(launch, device=queue, cache="cold", **QUICK).cache == "cold"

    def after_its_setup(event):
        assert event.command_execution_status == cl.command_execution_status.COMPLETE

    stats = sw.bench(
        after_its_setup, setup=lambda: spin(queue, (1,), None, out), device=queue, **QUICK
    )
    assert stats.n == 6


def test_a_cost_gives_the_rates_at_the_median(monkeypatch):
    monkeypatch.setenv("STEPWATCH_PEAK_TFLOPS", "2")
    monkeypatch.setenv("STEPWATCH_PEAK_GB_S", "100")
    stats = sw.bench(lambda: sum(range(1000)), flops=1000, bytes=8000, **QUICK)
    rates = stats.throughput
    assert (rates.mfu, rates.mbu) == pytest.approx((1000 / 2e12 / stats.p50_s, 8e-8 / stats.p50_s))
    assert stats.as_dict()["mbu"] == rates.mbu
    assert "STEPWATCH_PEAK_GB_S): memory-bound" in str(stats)
    assert sw.bench(nothing, **QUICK).throughput is None
    with pytest.raises(ValueError, match="flops must be"):
        sw.bench(nothing, flops=-1)
