"""MFU in a saved run, of one process or several."""

import json

import pytest
from support import STEPWATCH, run

import stepwatch as sw

# Real start times differ by milliseconds, and steps by the manual clock last for hours.
HOUR = 3600


def near(expected):
    return pytest.approx(expected, rel=1e-3)


@pytest.fixture
def process(runs, monkeypatch):
    """Record as one process of a run does."""
    monkeypatch.setenv("STEPWATCH_RUN_ID", "job")

    def process(hours, *, wait=0, pause=0, **settings):
        clock = sw.ManualClock()
        rec = sw.Recorder(clock=clock)
        rec.configure(**{"peak_flops": 100, "warmup": 1, **settings})
        rec.start(runs)
        for number, length in enumerate(hours):
            clock.advance((pause if number else wait) * HOUR)
            rec.begin_step()
            clock.advance(length * HOUR)
            rec.work(tokens=10 * HOUR, flops=40 * HOUR)
            rec.step()
        rec.stop()
        return sw.read_run(runs).snapshot

    return process


def test_the_report_has_what_the_snapshot_has(rec, clock, spend, runs):
    rec.configure(flops_per_token=1e12, device="L4", dtype="fp16", window=2, warmup=1)
    rec.start(runs, max_file_bytes=1 << 16)
    for number in range(6000):
        spend("gemm", 1 + number % 3, flops=3e12, bytes=1e9)
        rec.work(tokens=10, padded_tokens=16, bytes=2e9)
        rec.step()
        if number % 100 == 0:
            rec.flush()
    rec.stop()
    saved = sw.read_run(runs)
    assert len(saved.processes[0].read_steps()) < 6000, "the file was never shortened"
    assert saved.snapshot.as_dict() == pytest.approx(rec.snapshot().as_dict())

    report = json.loads(run(STEPWATCH, "report", runs, "--json").stdout)
    assert report["steps"]["mfu"] == near(5 / 121)
    assert report["throughput"]["window"]["mfu"] == near(4 / 121)
    assert report["throughput"]["now"]["mbu"] == near(2 / 3 / 300)
    assert report["sections"][0]["throughput"]["bound"] == "compute"
    assert report["throughput"]["basis"] == {
        "device": "NVIDIA L4",
        "devices": 1,
        "dtype": "fp16",
        "dtype_assumed": False,
        "peak_flops": 121e12,
        "flops_source": "table",
        "peak_bandwidth": 300e9,
        "bandwidth_source": "table",
        "convention": "as given for a token",
        "hint": None,
    }


def test_ranks_add_their_tokens_and_their_devices(process):
    process([5, 1, 1], pause=7)
    snap = process([5, 1, 1], pause=7)
    stats = snap.throughput
    assert stats.basis.devices == 2
    for rates in (stats.run, stats.window, stats.now):
        assert (rates.tokens_per_s, rates.mfu) == (near(20), near(0.4))
    assert snap.steps.tokens_per_s == near(60 / 7)


def test_a_restart_adds_no_device_and_no_downtime(process):
    process([2, 2])
    stats = process([1, 1], wait=100).throughput
    assert (stats.basis.devices, stats.now.tokens_per_s) == (1, near(10))
    assert (stats.run.tokens_per_s, stats.run.mfu) == (near(20 / 3), near(0.8 / 3))


def test_ranks_that_share_a_batch_count_it_once(process):
    process([1, 1], model_parallel=2)
    rates = process([1, 1], model_parallel=2).throughput.run
    assert (rates.tokens_per_s, rates.mfu) == (near(10), near(0.2))


def test_different_devices_are_each_held_to_their_own_peak(process):
    process([1, 1], device="L4")
    stats = process([1, 1], device="L40", peak_flops=300).throughput
    assert (stats.run.mfu, stats.basis.peak.flops) == (near(0.2), 200)
    assert set(stats.basis.peak.device.split(" / ")) == {"NVIDIA L4", "NVIDIA L40"}


def test_one_rank_without_a_peak_leaves_the_mfu_unknown(process):
    process([1, 1])
    stats = process([1, 1], device="Acme 9000", peak_flops=None).throughput
    assert (stats.run.mfu, stats.run.tflops) == (None, near(80e-12))


def test_ranks_on_the_same_cores_share_their_measured_peak(process):
    peak = sw.measure_peak(budget_s=0.05).flops
    process([1, 1], device="cpu", peak_flops=None)
    stats = process([1, 1], device="cpu", peak_flops=None).throughput
    assert (stats.basis.devices, stats.basis.peak.flops_source) == (1, "measured")
    assert stats.run.mfu * peak == near(80)


def test_a_forked_child_keeps_the_settings(python):
    done = python("""
        sw.configure(flops_per_token=7)
        if os.fork() == 0:
            sw.work(tokens=2)
            sw.step()
            print(sw.snapshot().steps.work.flops)
        else:
            os.wait()
    """)
    assert done.stdout == "14\n"
