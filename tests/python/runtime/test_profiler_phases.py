"""Prefill, decode and sampled passes."""

import pytest
from support import in_threads, near, row, times, violated

import stepwatch as sw


def test_prefill_is_not_charged_to_decode(profiler, clock):
    profiler.start_inference()
    with profiler.section("prefill"):
        profiler.measure("mlp", clock.advance, 0.1)
    for _ in range(10):
        profiler.measure("mlp", clock.advance, 0.01)
    profiler.stop_inference()
    profiler.set_tokens(10)
    report = profiler.report()
    assert report.tokens_per_s == pytest.approx(100)
    assert (report.prefill.rates.wall_s, report.total_s) == (near(0.1), near(0.2))
    assert [phase.operations["mlp"].count for phase in (report.prefill, report.decode)] == [1, 10]


def test_prefill_goes_by_any_spelling_and_a_warm_up_is_not_in_it(rec, profiler, infer):
    profiler.record("prefill", 0.08)
    profiler.set_tokens(10)
    assert infer(0.2, Prefill=0.1, decode=0.1).tokens_per_s == pytest.approx(100)
    profiler.clear()
    with rec.section("prefill"):
        profiler.record("mlp", 0.1)
    profiler.record("mlp", 0.1)
    profiler.set_tokens(10)
    assert profiler.report().as_dict()["decode/tokens_per_s"] == pytest.approx(100)


def test_a_pass_that_raises_has_its_time_and_no_tokens(profiler, clock):
    with profiler.forward_pass("decode", tokens=8):
        clock.advance(1)
    with pytest.raises(MemoryError), profiler.forward_pass("decode", tokens=8):
        raise MemoryError(clock.advance(1))
    assert profiler.report().tokens_per_s == 4


@pytest.mark.parametrize("every", [1, 2])
def test_a_worker_threads_operations_belong_to_the_sampled_passes(rec, clock, every):
    profiler = sw.Profiler(recorder=rec, sample_every=every)
    for _ in range(4):
        with profiler.forward_pass("decode") as one:
            if one.sampled:
                in_threads(lambda: profiler.measure("lm_head", clock.advance, 1))
            else:
                clock.advance(1)
    report = profiler.report()
    assert (report.total_s, report.covered_s, violated(report)) == (4 / every, 4 / every, [])


def test_a_first_token_that_came_from_prefill_is_not_decoded(profiler):
    profiler.record("prefill", 0.1)
    for _ in range(10):
        profiler.record("lm_head", 0.01)
    profiler.set_tokens(11)
    assert profiler.report().tokens_per_s == pytest.approx(100)


def test_passes_give_rates_from_all_and_operations_from_a_sample(rec, clock):
    rec.configure(peak_bandwidth=1e9)
    profiler = sw.Profiler(recorder=rec, sample_every=5)
    with profiler.forward_pass("prefill", tokens=50):
        profiler.measure("lm_head", clock.advance, 0.1)
    for _ in range(10):
        with profiler.forward_pass("decode", bytes=5e6):
            profiler.measure("lm_head", clock.advance, 0.01)
        profiler.record("between_passes", 1)
    report = profiler.report()
    assert (report.prefill.rates.tokens_per_s, report.tokens_per_s) == pytest.approx((500, 100))
    assert (report.decode.rates.mbu, report.basis.peak.bandwidth) == (pytest.approx(0.5), 1e9)
    assert (report.decode.sampled.count, report.decode.unsampled.count) == (2, 8)
    assert times(report.decode) == {"lm_head": (2, 0.02, 0.02)}
    assert "10 calls outside that time left out" in " ".join(str(report).split())
    assert (report.total_s, report.total_source, violated(report)) == (near(0.12), "passes", [])
    assert row(str(report).split("basis")[0], "decode").split()[3:7] == [
        "10",
        "100",
        "0.5",
        "50.0%",
    ]
