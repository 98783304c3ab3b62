import math
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import near

import stepwatch as sw

DAY_NS = 86_400 * 10**9
# Even over the orders of magnitude, not over the range.
NANOSECONDS = st.floats(0, math.log(DAY_NS)).map(lambda power: round(math.exp(power)))


def recorded(samples_ns):
    recorder = sw.Recorder(clock=sw.ManualClock())
    for sample in samples_ns:
        recorder.add("x", sample / 1e9)
    return recorder.snapshot()["x"]


@given(st.lists(NANOSECONDS, min_size=1, max_size=200), st.integers(0, 1000))
@example([1, 2, DAY_NS - 1, DAY_NS], 500)
@example([10**n for n in range(10)], 700)
@example([1] * 7 + [1000] * 93, 70)  # 0.07 * 100 is a little over 7
def test_a_percentile_is_within_one_percent_of_the_nearest_rank(samples, per_mille):
    rank = max(1, math.ceil(Fraction(per_mille * len(samples), 1000)))
    expected = sorted(samples)[rank - 1] / 1e9
    assert recorded(samples).percentile(per_mille / 10) == pytest.approx(expected, rel=0.01, abs=0)


@given(st.lists(NANOSECONDS, min_size=1, max_size=200))
def test_count_total_and_extremes_are_exact(samples):
    stats = recorded(samples)
    assert stats.count == len(samples)
    assert stats.total_s == near(sum(samples) / 1e9)
    assert (stats.min_s, stats.max_s) == near((min(samples) / 1e9, max(samples) / 1e9))
    assert stats.min_s <= stats.p50_s <= stats.p99_s <= stats.max_s


def test_fixed_buckets_do_not_cap_a_percentile(rec, spend):
    for _ in range(1000):
        spend("x", 0.020)
    assert rec.snapshot()["x"].percentile(99) == pytest.approx(0.020, rel=0.01)


@pytest.mark.parametrize("percent", [-1, 101, math.nan])
def test_a_percentile_out_of_range_is_refused(percent):
    with pytest.raises(ValueError, match="percent"):
        recorded([1]).percentile(percent)


@pytest.mark.no_asan
def test_ten_million_sections_keep_memory_flat_and_totals_exact(python, runs):
    done = python("""
        import resource

        def record(count):
            for _ in range(count):
                with sw.section("x"):
                    pass
            sw.flush()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        sw.start("runs")
        early_kib = record(1_000_000)
        print(record(9_000_000) - early_kib, sw.snapshot()["x"].total_s)
    """)
    growth_kib, total_s = map(float, done.stdout.split())
    assert growth_kib < 2048
    assert sum(file.stat().st_size for file in runs.iterdir()) < 2**20
    snapshot = sw.read_run(runs).snapshot
    assert (snapshot["x"].count, snapshot["x"].total_s) == (10_000_000, near(total_s))
    assert 9_000_000 < snapshot.dropped["overwritten_events"] < 10_000_000
