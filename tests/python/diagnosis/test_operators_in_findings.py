"""Findings that name operators, from made-up profiles on a manual clock."""

import json
import math
import random
import statistics

import pytest
from profiled_job import ProfiledJob, Profiler, as_object, costs
from saved_operators import device, operator
from simulated import Job, of_kind, only
from simulated_device import Job as DeviceJob

USUAL = {"mm": 40, "gelu": 5, "add": 5, "layer_norm": 5}
FLASH = "_scaled_dot_product_flash_attention"
MATH = "_scaled_dot_product_attention_math"


def slowdown(runs, after, before=USUAL, **sections):
    job = ProfiledJob(runs).run(100, costs(**before))
    return only(job.run(100, costs(**after), **sections).end(), "slowdown")


@pytest.mark.parametrize(
    ("change", "name", "words", "advice"),
    [
        ({"mm": 80}, "mm", "does the same work more slowly", "denormal"),
        ({"add": (30, 60, 1000)}, "add", "more often, 60 times against 10", "calls `aten::add`"),
        ({"mm": (80, 10, 2000)}, "mm", "larger, such as [2000] against [1000]", "larger tensors"),
        ({"sort": 30}, "sort", "is new", "calls `aten::sort`"),
        ({"mm": (400, 10, 1100)}, "mm", "does the same work more slowly", "denormal"),
    ],
)
def test_a_slowdown_says_which_operator_grew_and_how(runs, change, name, words, advice):
    finding = slowdown(runs, USUAL | change)
    assert finding.operators == [f"aten::{name}"]
    assert words in finding.message
    assert "100% of the added time" in finding.message
    assert advice in finding.advice


def test_a_fall_back_from_fused_attention_is_named_before_its_parts(runs):
    finding = slowdown(runs, USUAL | {MATH: 1, "bmm": 30, "softmax": 20}, USUAL | {FLASH: 20})
    assert finding.operators == [f"aten::{name}" for name in (MATH, "bmm", "softmax")]
    assert f"fallen back from the fused `aten::{FLASH}`" in finding.message
    assert "fused kernel" in finding.advice


def test_shares_of_over_the_whole_rise_are_explained(runs):
    finding = slowdown(runs, USUAL | {MATH: 1, "bmm": 30, "softmax": 20}, USUAL | {FLASH: 20})
    assert "Other operators take 19.0 ms less than before." in finding.message


def test_an_operator_is_named_though_another_became_faster_earlier(runs):
    job = ProfiledJob(runs).run(100, costs(mm=20, sort=40)).run(100, costs(mm=20, sort=10))
    finding = only(job.run(100, costs(mm=60, sort=10)).end(), "slowdown")
    assert finding.operators == ["aten::mm"]
    assert "from 20.0 ms to 60.0 ms" in finding.message


def on_a_noisy_host(runs, before, after, seed):
    """The host's speed moves by up to a third, every few steps. A change comes at step 55."""
    job, noise = ProfiledJob(runs), random.Random(seed)
    speed = 0.0
    for step in range(110):
        if noise.random() < 0.15:
            speed = noise.uniform(0, 0.3)
        factor = math.exp(speed + noise.gauss(0, 0.04))
        now = before if step < 55 else after
        job.run(1, costs(**{name: factor * ms for name, ms in now.items()}))
    return job.end()


def test_a_jump_that_noise_could_explain_is_confirmed_by_its_operators(runs):
    before, after = USUAL | {FLASH: 20}, USUAL | {MATH: 1, "bmm": 30, "softmax": 20}
    found = [
        of_kind(on_a_noisy_host(runs / str(n), before, after, n), "slowdown") for n in range(20)
    ]
    named = [each for all_ in found for each in all_ if each.operators[:1] == [f"aten::{MATH}"]]
    assert len(named) >= 19
    assert statistics.median(each.onset_step for each in named) == 55


def test_a_suspected_jump_with_the_same_operators_is_no_slowdown(runs):
    healthy = [on_a_noisy_host(runs / str(seed), USUAL, USUAL, seed) for seed in range(20)]
    assert sum(len(run.processes[0].operator_profiles) > 1 for run in healthy) >= 8
    assert sum(len(of_kind(run, "slowdown")) for run in healthy) <= 1


def test_one_fused_attention_in_place_of_another_is_no_fall_back(runs):
    after = USUAL | {"_scaled_dot_product_efficient_attention": 50, "softmax": 1}
    assert "fallen back" not in slowdown(runs, after, USUAL | {FLASH: 20}).message


def test_where_all_are_slower_alike_no_operator_gets_the_advice(runs):
    finding = slowdown(runs, {name: 2 * ms for name, ms in USUAL.items()})
    assert "Most operators are slower by a similar factor" in finding.message
    assert "aten::" not in finding.advice


def test_a_slowdown_outside_the_operators_blames_none(runs):
    finding = slowdown(runs, USUAL, logging=0.04)
    assert (finding.operators, finding.section) == ([], ("logging",))
    assert "not in the operators" in finding.message


def test_a_profile_that_missed_the_slowdown_says_nothing_of_it(runs):
    job = (
        ProfiledJob(runs, stop_s=0.25).run(100, costs(**USUAL)).run(60, costs(**USUAL | {"mm": 90}))
    )
    job.run(60, costs(**USUAL)).schedule.request()
    assert "operator" not in only(job.run(20, costs(**USUAL)).end(), "slowdown").message


def test_a_compiled_region_is_not_said_to_do_the_same_work(runs):
    finding = slowdown(runs, {"CompiledFunction": 90}, {"CompiledFunction": 50})
    assert "CompiledFunction" in finding.message
    assert "same work" not in finding.message


def test_a_profile_with_an_evaluation_blames_no_operator(runs):
    job = ProfiledJob(runs).run(100, costs(**USUAL))
    for _ in range(30):
        job.run(4, costs(**USUAL | {"mm": 80})).spend("eval", 1.0)
    run = job.end()
    assert run.processes[0].operator_profiles[-1].reason == "slowdown"
    assert only(run, "slowdown").operators == []


def grown(job, samples):
    job.run(100, costs(**USUAL), {"samples": 8, "flops": 55e9})
    work = {"samples": samples, "flops": 95e9}
    return job.run(100, costs(**USUAL | {"mm": (80, 10, 2000)}), work).end()


def test_more_work_for_each_sample_is_a_slowdown_though_the_rate_of_flops_stays(runs):
    run = grown(ProfiledJob(runs), samples=8)
    finding = only(run, "slowdown")
    assert (finding.onset_step, finding.operators) == (100, ["aten::mm"])
    assert finding.ratio == pytest.approx(95 / 55, rel=0.02)
    assert "more work for each sample" in finding.message
    (saved,) = (
        each for each in json.loads(run.to_json())["findings"] if each["kind"] == "slowdown"
    )
    assert saved["operators"] == ["aten::mm"]


def test_a_larger_batch_is_none(runs):
    assert not of_kind(grown(ProfiledJob(runs), samples=14), "slowdown")


def test_without_profiling_more_work_is_none(runs):
    job = Job(runs).steps(100, {"samples": 8, "flops": 55e9}, forward=0.055)
    run = job.steps(100, {"samples": 8, "flops": 95e9}, forward=0.095).end()
    assert not of_kind(run, "slowdown")


@pytest.mark.parametrize("onset", [0, 150])
def test_a_straggler_says_what_it_does_differently(runs, onset):
    jobs = [ProfiledJob(runs, rank=rank, world_size=4) for rank in range(4)]
    for rank, job in enumerate(jobs):
        job.run(onset, costs(**USUAL), communication=0.005)
        own = USUAL | {"add": (35, 70, 1000)} if rank == 2 else USUAL
        job.run(250, costs(**own), communication=0.005 if rank == 2 else 0.035)
    finding = only([job.end() for job in jobs][-1], "straggler")
    assert (finding.rank, finding.operators) == (2, ["aten::add"])
    assert "35.0 ms per step there, against 5.00 ms on rank" in finding.message
    assert "more often" in finding.message


def on_device(job, kernels_ms, has_operator=True, waiting_ms=0):
    profilers = []

    def before_step(recorder, host):
        def made_up(steps):
            busy = steps * kernels_ms(host.ns / 1e9)
            kernels = [("gemm", steps, busy)] * has_operator
            mm = operator("aten::mm", steps, 1, kernels=kernels, elements=1.0 * steps)
            waiting = steps * waiting_ms
            whole = device(2 * (busy + waiting), busy + waiting, exposed=waiting)
            return as_object(mm, device=whole, cost=0)

        profilers[:] = profilers or [Profiler(recorder, host.work)]
        profilers[0].before_step(made_up)

    return job.run(before_step=before_step).recorder.diagnose()


def test_a_job_that_launches_limit_gets_its_idle_share_and_a_gain():
    job = DeviceJob(launch_s=0.1, device_s=0.04, kernels=20)
    (finding,) = on_device(job, lambda _now_s: 40)
    assert finding.cause == "launch"
    assert finding.evidence["device_idle"] == pytest.approx(0.6, abs=0.02)
    assert finding.ratio == pytest.approx(job.gain_of(launch_s=0), rel=0.03)


def test_kernels_that_fill_the_step_clear_the_launches():
    (finding,) = on_device(DeviceJob(launch_s=0.1, device_s=0.098, kernels=20), lambda _now_s: 98)
    assert (finding.kind, finding.cause) == ("all_clear", "device")


def test_a_collective_that_waits_does_not_clear_the_launches():
    job = DeviceJob(launch_s=0.1, device_s=0.04, kernels=20)
    (finding,) = on_device(job, lambda _now_s: 40, waiting_ms=60)
    assert finding.cause == "launch"
    assert "device_idle" not in finding.evidence


def test_kernels_that_have_no_operator_are_not_cleared_of_a_slowdown():
    job = DeviceJob(steps=300, device_s=lambda step: 0.1 if step < 120 else 0.15)
    findings = on_device(job, lambda now_s: 100 if now_s < 12.2 else 150, has_operator=False)
    (finding,) = (each for each in findings if each.kind == "slowdown")
    assert "not in the kernels" not in finding.message


def test_a_slowdown_of_the_device_is_named_by_its_kernels_time():
    job = DeviceJob(steps=300, device_s=lambda step: 0.1 if step < 120 else 0.15)
    findings = on_device(job, lambda now_s: 100 if now_s < 12.2 else 150)
    (finding,) = (each for each in findings if each.kind == "slowdown")
    assert "`aten::mm` grew from 100 ms to 150 ms per step on the device" in finding.message
