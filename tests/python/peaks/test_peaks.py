"""Looking a device's peak up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stepwatch as sw


@pytest.mark.parametrize(
    ("device", "percent"), [("H100 SXM", 40.4), ("NVIDIA H100 PCIe", 52.9), ("H100 NVL", 47.9)]
)
def test_400_tflops_is_held_to_the_dense_rate_of_the_right_board(rec, clock, device, percent):
    rec.configure(device=device, dtype="bf16", warmup=0)
    rec.work(flops=400e12)
    clock.advance(1)
    rec.step()
    assert round(100 * rec.snapshot().throughput.run.mfu, 1) == percent


@pytest.mark.parametrize(
    ("name", "tflops"),
    [
        ("NVIDIA L4", 121),
        ("NVIDIA L40", 181.05),
        ("NVIDIA L40S", 362.05),
        ("NVIDIA A10", 125),
        ("NVIDIA A10G", 70),
        ("A100", 312),
        ("nvidia a100 sxm4 80gb", 312),
        ("  NVIDIA\u00a0A100\u2011SXM4\u201180GB\n", 312),
        ("h100-sxm", 989.5),
        ("H100 80GB HBM3", 989.5),
        ("4090", 165.2),
        ("RTX4090", 165.2),
        ("MI300X", 1307.4),
        ("tpu v5e", 197),
    ],
)
def test_a_name_matches_whatever_its_case_spacing_or_prefix(name, tflops):
    assert sw.peak_tflops(name) == tflops


@pytest.mark.parametrize(
    ("name", "dtype", "cause"),
    [
        ("NVIDIA RTX A1000", "bf16", "no bf16 rate"),
        ("NVIDIA T400", "fp16", "no fp16 rate"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "bf16", "no bf16 rate"),
        ("NVIDIA GeForce RTX 4090 D", "bf16", "not in the table"),
        ("AMD A10", "bf16", "not in the table"),
        ("", "bf16", "not in the table"),
        ("H100", "bf16", "ambiguous"),
        ("V100", "fp16", "ambiguous"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "bf16", "MIG slice"),
        ("Tesla T4", "bf16", "no bf16 rate"),
        ("A100 SXM 80GB", "fp8", "no fp8 rate"),
        ("A100 SXM 80GB", "int4", '"int4"'),
        ("cpu", "fp32", "stepwatch doctor --measure"),
    ],
)
def test_no_peak_is_guessed_and_the_hint_says_why(name, dtype, cause):
    peak = sw.find_peak(name, dtype)
    assert (sw.peak_tflops(name, dtype), peak.flops, peak.flops_source) == (None, None, "")
    assert cause in peak.hint
    assert "peak_flops=" in peak.hint
    assert "STEPWATCH_PEAK_TFLOPS" in peak.hint


@given(st.text(st.characters(codec="utf-8")))
@pytest.mark.no_asan
def test_any_name_gives_both_figures_or_a_hint(name):
    peak = sw.find_peak(f"NVIDIA {name}")
    assert bool(peak.hint) == (None in (peak.flops, peak.bandwidth))


def test_a_short_form_gives_only_the_figures_that_its_boards_share():
    peak = sw.find_peak("A100")
    assert (peak.flops, peak.flops_source, peak.bandwidth) == (312e12, "table", None)
    assert "differ in bandwidth" in peak.hint
    peak = sw.find_peak("A100 80GB SXM")
    assert (peak.device, peak.bandwidth, peak.hint) == ("NVIDIA A100-SXM4-80GB", 2039e9, "")


def test_dtypes_go_by_their_usual_names():
    import numpy as np
    import torch

    for dtype in ("BF16", "bfloat16", torch.bfloat16, "half", np.float16, np.dtype("float16")):
        assert sw.peak_tflops("H100 SXM", dtype) == 989.5
    assert sw.peak_tflops("H100 SXM", torch.float8_e4m3fn) == 1979
    assert sw.peak_tflops("H100 SXM", "tf32") == 494.5
    assert sw.peak_tflops("H100 SXM", torch.float32) == 67
    usual = [sw.find_peak(name).dtype for name in ("A100", "T4", torch.device("cpu"))]
    assert usual == ["bf16", "fp16", "fp32"]


def test_the_environment_supplies_a_peak_and_is_named_as_its_source(monkeypatch):
    monkeypatch.setenv("STEPWATCH_PEAK_TFLOPS", " 100.5 ")
    monkeypatch.setenv("STEPWATCH_PEAK_GB_S", "2e3")
    for name in ("Prototype 9", "A100"):
        peak = sw.find_peak(name)
        assert (peak.flops, peak.flops_source) == (100.5e12, "STEPWATCH_PEAK_TFLOPS")
        assert (peak.bandwidth, peak.bandwidth_source) == (2e12, "STEPWATCH_PEAK_GB_S")
    assert sw.peak_tflops("A100") == 312


@pytest.mark.parametrize("variable", ["STEPWATCH_PEAK_TFLOPS", "STEPWATCH_PEAK_GB_S"])
@pytest.mark.parametrize("value", ["0", "-3", "nan", "inf", "312T", "312e12"])
def test_a_bad_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=f'{variable} must be a positive number.*"{value}"'):
        sw.find_peak("A100")


def test_a_bad_variable_does_not_end_a_job(python):
    done = python(
        """
        sw.work(flops=1e9)
        sw.step()
        print(sw.snapshot().throughput.now.mfu, sw.snapshot().format_table())
        """,
        env={"STEPWATCH_PEAK_TFLOPS": "fast"},
    )
    assert done.stdout.startswith("None ")
    assert "STEPWATCH_PEAK_TFLOPS must be a positive number" in done.stdout


def test_arguments_of_the_wrong_kind_are_named():
    with pytest.raises(TypeError, match="device must be"):
        sw.find_peak(0)
    with pytest.raises(TypeError, match="dtype must be"):
        sw.peak_tflops("A100", 16)
    with pytest.raises(ValueError, match="'cuda:x' is no device"):
        sw.find_peak("cuda:x")


def test_finding_the_local_device_loads_no_driver_and_no_torch(python):
    done = python(
        """
        print(sw.find_peak().dtype, sw.find_peak("cuda:0").hint)
        maps = open("/proc/self/maps").read()
        assert "libcuda" not in maps and "libnvidia-ml" not in maps and "torch" not in sys.modules
        """,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    assert done.stdout.startswith('fp32 No GPU was found for "cuda:0" without starting a driver.')
