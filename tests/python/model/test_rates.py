"""Tokens a second, MFU and MBU in a snapshot."""

import math

import numpy as np
import pytest
from support import TOY_CONFIG, kinds, row

import stepwatch as sw

approx = pytest.approx


@pytest.fixture
def step(rec, clock):
    def step(seconds=1, **work):
        clock.advance(seconds)
        rec.work(**work)
        rec.step()

    return step


def one_line(table):
    return " ".join(table.split())


@pytest.mark.parametrize(
    ("device", "mfu"), [("H100 SXM", 0.404), ("H100 PCIe", 0.529), ("H100 NVL", 0.479)]
)
def test_the_dense_bf16_peak_is_used(rec, step, device, mfu):
    rec.configure(device=device, dtype="bf16")
    step(flops=400e12)
    assert rec.snapshot().steps.mfu == approx(mfu, abs=5e-4)


@pytest.mark.parametrize(
    ("devices", "tflops", "published"), [(8192, 430, 0.43), (16384, 400, 0.41), (16384, 380, 0.38)]
)
def test_llama_3_405b(rec, step, devices, tflops, published):
    rec.configure(device="NVIDIA H100 80GB HBM3", dtype="bf16", devices=devices)
    step(flops=devices * tflops * 1e12)
    assert rec.snapshot().steps.mfu == approx(published, abs=0.01)


def test_an_unknown_device_has_tflops_and_a_hint_but_no_mfu(rec, step):
    rec.configure(device="Acme 9000")
    step(flops=5e12)
    snap = rec.snapshot()
    assert (snap.steps.tflops, snap.steps.mfu, snap.throughput.now.mfu) == (5, None, None)
    assert not any(key.endswith("mfu") for key in snap.as_dict())
    assert "no peak TFLOP/s" in one_line(snap.format_table())
    assert "STEPWATCH_PEAK_TFLOPS" in snap.format_table()


def test_flops_need_no_configuring(rec, step, monkeypatch):
    monkeypatch.setenv("STEPWATCH_PEAK_TFLOPS", "10")
    step(flops=5e12)
    stats = rec.snapshot().throughput
    assert (stats.now.mfu, stats.basis.convention) == (0.5, "as given")
    assert stats.basis.peak.flops_source == "STEPWATCH_PEAK_TFLOPS"


def test_a_bad_variable_costs_only_the_mfu(rec, step, monkeypatch):
    monkeypatch.setenv("STEPWATCH_PEAK_TFLOPS", "-3")
    step(flops=5e12)
    snap = rec.snapshot()
    assert (snap.steps.tflops, snap.steps.mfu) == (5, None)
    assert "STEPWATCH_PEAK_TFLOPS" in snap.throughput.basis.peak.hint


def test_without_flops_there_is_no_basis_and_no_table(rec, step):
    step(tokens=5)
    snap = rec.snapshot()
    assert (snap.throughput.basis, snap.throughput.now.tokens_per_s) == (None, 5)
    assert "throughput" not in snap.format_table()


def test_now_window_run_and_warmup(rec, step):
    rec.configure(flops_per_token=10, peak_flops=1000, window=2, warmup=2)
    for seconds in (50, 30, 1, 3, 4):
        step(seconds, tokens=60, padded_tokens=80)
    snap = rec.snapshot()
    spans = [getattr(snap.throughput, name) for name in ("now", "window", "run", "warmup")]
    assert [(rates.steps, rates.wall_s) for rates in spans] == [(1, 4), (2, 7), (3, 8), (2, 80)]
    assert [rates.mfu for rates in spans] == approx([0.15, 1.2 / 7, 0.225, 0.015])
    assert (spans[0].tokens_per_s, spans[0].padded_tokens_per_s) == (15, 20)
    assert snap.steps.mfu == approx(3 / 88)
    flat = snap.as_dict()
    assert (flat["throughput/run/mfu"], flat["step/mfu"]) == (spans[2].mfu, snap.steps.mfu)
    assert row(snap.format_table(), "steady").split()[-1] == "22.5%"


def test_a_reset_leaves_the_run_alone(rec, step):
    rec.configure(flops_per_step=1, peak_flops=1, warmup=1)
    for seconds in (9, 2):
        step(seconds)
    rec.reset()
    assert not rec.snapshot()
    step(4)
    snap = rec.snapshot()
    assert (snap.steps.mfu, snap.throughput.run.mfu) == (0.25, approx(2 / 6))
    assert snap.throughput.warmup.steps == 1


def test_time_left_out_of_steps_is_left_out_of_rates(rec, step, clock):
    rec.configure(warmup=0)
    step(tokens=10)
    clock.advance(100)
    rec.begin_step()
    step(tokens=10)
    stats = rec.snapshot().throughput
    assert (stats.run.tokens_per_s, stats.window.tokens_per_s) == (10, 10)


def test_every_microbatch_counts(rec, step):
    for _ in range(8):
        rec.work(tokens=100)
    step(2)
    assert rec.snapshot().throughput.now.tokens_per_s == 400


@pytest.mark.parametrize("kind", [list, tuple, np.array, iter])
def test_padding_is_not_tokens(rec, step, kind):
    step(lengths=kind([3, 8]), padded_tokens=16)
    work = rec.snapshot().steps.work
    assert (work.tokens, work.padded_tokens, work.samples, work.flops) == (11, 16, 2, None)


def test_a_resumed_job_counts_only_its_own_tokens(rec, step, runs):
    step(1, tokens=1_000_000)
    rec.start(runs)
    rec.begin_step()
    step(1, tokens=1000)
    rec.stop()
    saved = sw.read_run(runs).snapshot
    assert saved.steps.tokens_per_s == 1000
    for stats in (saved.throughput, rec.snapshot().throughput):
        assert (stats.warmup.tokens_per_s, stats.now.tokens_per_s) == (1000, 1000)


@pytest.mark.parametrize(("attention", "flops"), [("full", 9216), ("halved", 8832), ("none", 8448)])
def test_each_convention_is_counted_and_labelled(rec, step, attention, flops):
    rec.configure(TOY_CONFIG, attention=attention)
    step(lengths=4)
    snap = rec.snapshot()
    assert snap.steps.work.flops == 4 * flops
    assert f"{attention.replace('none', 'no')} attention" in snap.throughput.basis.convention
    shown = snap.throughput.basis.convention.replace("6M", "per token: 6 \u00d7 matmul parameters")
    assert f"FLOPs {shown}" in one_line(snap.format_table())


@pytest.mark.parametrize(
    ("settings", "work", "pairs", "words"),
    [
        ({"seq_len": 8}, {"lengths": [2, 6]}, 40, "at real lengths"),
        ({"seq_len": 8}, {"tokens": 8, "samples": 2}, 32, "at each step's mean length"),
        ({"seq_len": 8}, {"tokens": 8}, 64, "at length 8"),
        ({}, {"tokens": 8}, 0, "for want of lengths"),
    ],
)
def test_attention_is_from_the_best_lengths_there_are(rec, step, settings, work, pairs, words):
    rec.configure(TOY_CONFIG, **settings)
    step(**work)
    snap = rec.snapshot()
    assert snap.steps.work.flops == 8 * 8448 + 6 * 32 * pairs
    assert words in snap.throughput.basis.convention


def test_given_flops_stand_in_place_of_the_models(rec, step):
    rec.configure(TOY_CONFIG, convention="by my count")
    step(lengths=[4], flops=7)
    step(tokens=4, flops=7)
    snap = rec.snapshot()
    assert (snap.steps.work.flops, snap.throughput.basis.convention) == (14, "by my count")


def test_hfu_stands_beside_mfu(rec, step):
    model = sw.Model.from_config(TOY_CONFIG, recompute=1, recompute_head=1)
    rec.configure(model, peak_flops=4 * 9216)
    step(2, lengths=[4])
    step(2, tokens=4, samples=1)
    snap = rec.snapshot()
    assert (snap.steps.mfu, snap.steps.hfu) == (0.5, approx(2 / 3))
    assert row(snap.format_table(), "last").split()[-2:] == ["50.0%", "66.7%"]


def test_decoding_gives_mbu(rec, step):
    model = sw.Model.from_config(TOY_CONFIG | {"dtype": "bfloat16"})
    rec.configure(model, peak_bandwidth=model.decode_bytes([5, 9]))
    step(prefill=[4, 8])
    assert rec.snapshot_and_reset().steps.work.flops == sum(map(model.prefill_flops, (4, 8)))
    step(4, decode=[5, 9])
    steps = rec.snapshot().steps
    assert (steps.work.tokens, steps.mbu) == (2, 0.25)
    assert steps.work.flops == model.decode_flops(5) + model.decode_flops(9)


def test_a_model_of_unknown_width_has_no_mbu_and_says_why(rec, step):
    rec.configure(TOY_CONFIG, peak_bandwidth=1e9)
    step(decode=5)
    snap = rec.snapshot()
    assert (snap.steps.mbu, kinds(snap)) == (None, [])
    assert "weight_bits" in snap.throughput.basis.convention


def test_flop_totals_do_not_overflow(rec, step):
    for _ in range(10):
        step(32, flops=4_510_970_753_323_106_304)
    rec.configure(device="A100", devices=1024)
    steps = rec.snapshot().steps
    assert (steps.work.flops, steps.mfu) == (approx(4.510970753e19), approx(0.4412, abs=5e-5))


def test_over_the_peak_warns_and_is_not_clamped(rec, step, capfd):
    rec.configure(peak_flops=3e12)
    step(0.1, flops=3e11)
    assert kinds(rec.snapshot_and_reset()) == []
    step(flops=6e12)
    snap = rec.snapshot()
    assert (snap.steps.mfu, kinds(snap), kinds(rec.snapshot())) == (2, ["over_peak"], ["over_peak"])
    assert capfd.readouterr().err.count("MFU is 200.0%") == 1


def test_one_line_gives_the_whole_basis(rec, step):
    rec.configure(TOY_CONFIG, device="a100-sxm4-40gb", devices=8)
    step(lengths=[4], bytes=1)
    assert (
        "basis: 8 x NVIDIA A100-SXM4-40GB, bf16 (assumed), peak 312 TFLOP/s (table), "
        "peak 1,555 GB/s (table); FLOPs per token: 6 x matmul parameters + full attention, "
        "at real lengths"
    ) in one_line(rec.snapshot().format_table(unicode=False))


@pytest.mark.parametrize(
    ("error", "settings"),
    [
        (ValueError, {"peak_flops": 0}),
        (ValueError, {"peak_bandwidth": -1}),
        (ValueError, {"flops_per_token": math.nan}),
        (ValueError, {"flops_per_token": 1, "flops_per_step": 1}),
        (ValueError, {"attention": "causal"}),
        (ValueError, {"devices": 0}),
        (ValueError, {"window": 1025}),
        (ValueError, {"convention": ""}),
        (TypeError, {"seq_len": "long"}),
        (TypeError, {"peak_flops": "989"}),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(rec, step, error, settings):
    rec.configure(flops_per_step=1, peak_flops=2)
    with pytest.raises(error, match=next(iter(settings))):
        rec.configure(**{"model_parallel": 4, **settings})
    step()
    assert rec.snapshot().steps.mfu == 0.5


def test_bad_lengths_are_dropped_and_the_rest_is_kept(rec, step):
    rec.configure(TOY_CONFIG)
    step(lengths=[4, -1], padded_tokens=8)
    step(lengths=[2**70])
    snap = rec.snapshot_and_reset()
    assert (snap.steps.work.flops, snap.steps.work.padded_tokens) == (None, 8)
    assert snap.dropped["invalid_values"] == 2
    step(lengths=[4, 0])
    step(lengths=[])
    step(prefill=0)
    assert (rec.snapshot().steps.work.flops, kinds(rec.snapshot())) == (4 * 9216, [])
    for bad in ([[1, 2]], [1.5], "4"):
        with pytest.raises(TypeError, match="lengths must be"):
            rec.work(lengths=bad)
    with pytest.raises(TypeError, match="one of lengths, prefill and decode"):
        rec.work(prefill=1, decode=1)
