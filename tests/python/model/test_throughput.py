"""The quick estimates, and the meter for a loop with no recorder."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stepwatch as sw

approx = pytest.approx


def test_palm_by_the_quick_estimates():
    peak = 6144 * 275e12
    assert sw.mfu(540e9, 238_300, 1, peak) == approx(0.45697, abs=5e-6)
    per_token = sw.flops_per_token(540e9, 118, 48 * 256, 2048)
    assert per_token == 3_275_634_806_784
    assert per_token * 238_300 / peak == approx(0.46199, abs=5e-6)


def test_megatron_turing_by_the_quick_estimates():
    tokens, peak = 1920 * 2048, 2240 * 312e12
    assert sw.mfu(530e9, tokens, 60.1, peak) == approx(0.297, abs=1e-3)
    per_token = sw.flops_per_token(530e9, 105, 20480, 2048)
    assert per_token - 6 * 530e9 == 52_848_230_400
    assert per_token * tokens / 60.1 / peak == approx(0.302, abs=1e-3)


def test_nanogpt_and_llama_3_by_the_quick_estimates():
    assert sw.flops_per_token(123_551_232, 12, 768, 1024) * 1024 == 875_062_886_400
    assert sw.flops_per_token(123_653_376, 12, 768, 1024) == 855_166_464
    assert sw.flops_per_token(8_030_261_248, 32, 4096, 8192) == 61_066_469_376
    assert sw.mfu(8_030_261_248, 6667, 1, 989e12) == approx(0.3248, abs=5e-5)


def test_the_quick_mfu_is_not_clamped():
    assert sw.mfu(n_params=10, tokens=10, seconds=1, peak_flops=300) == 2


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
@pytest.mark.parametrize("field", ["seconds", "peak_flops"])
def test_a_bad_time_or_peak_is_named(field, bad):
    with pytest.raises(ValueError, match=f"^{field} must be a positive number"):
        sw.mfu(**{"n_params": 1, "tokens": 1, "seconds": 1, "peak_flops": 1, field: bad})


@pytest.mark.parametrize(
    "bad",
    [
        {"flops_per_step": -1},
        {"tokens_per_step": math.nan},
        {"peak_flops": 0},
        {"window": 0},
        {"warmup": -1},
    ],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        sw.Throughput(**bad)


@pytest.fixture
def ticks(clock):
    """Make a started meter, and give a function that ends a step of the given seconds."""

    def ticks(*arguments, **options):
        def tick(seconds, **work):
            clock.advance(seconds)
            return tick.meter.tick(**work)

        tick.meter = sw.Throughput(*arguments, **options, clock=clock)
        assert tick(100) is None
        return tick

    return ticks


def test_a_tick_has_attributes_and_is_a_dict(ticks):
    tick = ticks(4e12, 1000, 10e12)(2)
    assert (tick.dt_s, tick.tokens_per_s, tick.mfu) == (2, 500, 0.2)
    assert tick == {
        "dt_s": 2,
        "dt_avg_s": 2,
        "tokens_per_s": 500,
        "tokens_per_s_avg": 500,
        "tflops": 2,
        "tflops_avg": 2,
        "mfu": 0.2,
        "mfu_avg": 0.2,
    }


def test_the_average_skips_the_warmup_and_slides(ticks):
    tick = ticks(1, 1, 1, window=2, warmup=2)
    assert [tick(seconds).dt_avg_s for seconds in (50, 30, 1, 3, 5, 9)] == [50, 30, 1, 2, 4, 7]


def test_the_average_is_work_over_time_and_not_a_mean_of_rates(ticks):
    tick = ticks(None, None, 100, warmup=0)
    tick(1, tokens=10, flops=90)
    last = tick(9, tokens=10, flops=10)
    assert (last.tokens_per_s_avg, last.mfu_avg) == (2, 0.1)


def test_tokens_alone_scale_the_usual_flops(ticks):
    assert ticks(600, 100, 1000)(1, tokens=50).mfu == 0.3


def test_what_is_not_known_is_none(ticks):
    tick = ticks(2e12, None, None)(1)
    assert (tick.tflops, tick.mfu, tick.mfu_avg, tick.tokens_per_s) == (2, None, None, None)
    instant = ticks(1, 1, 1, warmup=0)(0)
    assert (instant.dt_s, instant.mfu, instant.mfu_avg) == (0, None, None)


def test_a_pause_is_left_out_even_when_it_raises_nests_or_spans_a_tick(ticks, clock):
    tick = ticks(1, 1, 1)
    clock.advance(1)
    with pytest.raises(KeyError), tick.meter.paused():  # noqa: PT012
        with tick.meter.paused():
            clock.advance(10)
        clock.advance(10)
        raise KeyError
    assert tick(2).dt_s == 3
    clock.advance(4)
    tick.meter.pause()
    assert tick(10).dt_s == 4
    clock.advance(10)
    tick.meter.resume()
    tick.meter.resume()
    assert tick(5).dt_s == 5


def test_a_bad_tick_loses_no_time(ticks):
    tick = ticks(1, 1, 1)
    with pytest.raises(ValueError, match=r"^tokens must be"):
        tick(1, tokens=-1)
    assert tick(1).dt_s == 2


def test_a_huge_step_leaves_no_error_behind(ticks):
    tick = ticks(None, None, 1e40, window=3, warmup=0)
    tick(1, flops=1e30)
    assert [tick(1, flops=1e12).tflops_avg for _ in range(9)][2:] == [1] * 7


def test_over_the_peak_warns_once_and_is_not_clamped(ticks, capfd):
    tick = ticks(3, 1, 1, warmup=0)
    assert [tick(1).mfu_avg, tick(1).mfu] == [3, 3]
    assert capfd.readouterr().err.count("over 100%") == 1


@given(
    st.lists(st.tuples(st.integers(1, 10**6), st.integers(0, 10**9)), min_size=1, max_size=40),
    st.integers(1, 7),
    st.integers(0, 5),
)
def test_the_average_agrees_with_a_plain_one(steps, window, warmup):
    clock = sw.ManualClock()
    meter = sw.Throughput(window=window, warmup=warmup, clock=clock)
    meter.tick()
    for count, (milliseconds, tokens) in enumerate(steps, start=1):
        clock.advance(milliseconds / 1000)
        tick = meter.tick(tokens)
        counted = steps[warmup:count][-window:] or [(milliseconds, tokens)]
        seconds, all_tokens = sum(ms for ms, _ in counted) / 1000, sum(n for _, n in counted)
        assert tick.dt_avg_s == approx(seconds / len(counted))
        assert tick.tokens_per_s_avg == approx(all_tokens / seconds)
