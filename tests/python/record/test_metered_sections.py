"""Sections that declare their FLOPs or bytes."""

import pytest
from doubles import ScriptedEvents
from support import kinds, row


@pytest.fixture(autouse=True)
def _peaks(rec):
    rec.configure(peak_flops=100e12, peak_bandwidth=1e12)


@pytest.mark.parametrize(
    ("cost", "bound"),
    [
        ({"flops": 10e12, "bytes": 1e9}, "compute"),
        ({"flops": 10e12, "bytes": 200e9}, "memory"),
        ({"flops": 50e12}, "compute"),
        ({"bytes": 500e9}, "memory"),
        ({"flops": 49e12}, None),
    ],
)
def test_what_bounds_it(rec, spend, cost, bound):
    spend("kernel", 1, **cost)
    assert rec.snapshot()["kernel"].throughput.bound == bound


def test_the_rate_is_of_just_the_calls_that_declared_it(rec, spend):
    spend("gemm", 1, flops=10e12, layer=0)
    spend("gemm", 3, flops=70e12, bytes=300e9, layer=1)
    spend("gemm", 50)
    spend("other", 1)
    snap = rec.snapshot()
    rates = snap["gemm"].throughput
    assert (rates.calls, rates.tflops, rates.mfu) == (2, 20, 0.2)
    assert (rates.bytes_per_s, rates.mbu, snap["gemm"].count) == (100e9, 0.1, 3)
    assert (snap["other"].throughput, snap.as_dict()["tflops/gemm"]) == (None, 20)
    metered = snap.format_table().split("metered section")[1]
    assert row(metered, "gemm").split() == "gemm 2 20 20.0% 100 10.0% compute-bound".split()  # noqa: SIM905


def test_it_is_not_added_to_the_steps_work(rec, spend):
    spend("gemm", 1, flops=1)
    rec.step()
    assert rec.snapshot().steps.work.flops is None


def test_a_device_section_is_rated_on_device_time(rec, spend):
    stream = ScriptedEvents()
    with rec.section("gemm", device=stream, flops=10e12):
        stream.launch(0.5)
    assert rec.snapshot()["gemm"].throughput is None
    stream.run_all()
    rates = rec.snapshot()["gemm"].throughput
    assert (rates.calls, rates.tflops) == (1, 20)


def test_a_timed_launch_is_over_the_peak(rec, spend):
    spend("gemm", 0.001, flops=1e12)
    (finding,) = rec.snapshot().findings
    assert (finding.kind, finding.section) == ("over_peak", ("gemm",))
    assert "1000.0%" in finding.message


def test_decorators_declare_it_too(rec, clock):
    for decorator in (rec.timed("gemm", flops=2e12), rec.section("gemm", flops=2e12)):
        decorator(lambda: clock.advance(1))()
    rates = rec.snapshot()["gemm"].throughput
    assert (rates.calls, rates.tflops) == (2, 2)
    with pytest.raises(TypeError, match="cannot declare flops"):
        rec.timed(flops=1)(lambda: (yield))


def test_a_bad_cost_loses_no_time(rec, spend):
    spend("gemm", 1, flops=-1)
    with rec.section("gemm", flops=1) as section:
        section.cancel()
    snap = rec.snapshot()
    assert (snap["gemm"].total_s, snap["gemm"].throughput) == (1, None)
    assert kinds(snap) == ["invalid_value"]
    with pytest.raises(TypeError, match="bytes must be a number"):
        rec.section("gemm", bytes="many")
