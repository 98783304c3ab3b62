"""Each verdict, on a job that is built to have it. A gain's truth is from running the cured job."""

from dataclasses import replace
from statistics import fmean, median

import torch
from torch import nn

from gpu_checks.jobs import FORWARD_SHARE, WIDTH, Job, Products, loader, train
from gpu_checks.recorded import WARMUP, finding_of, record, step_time, verdict
from gpu_checks.rows import CannotRun, close, equal, holds, ms, share, times

DEVICE_IS_THE_LIMIT = "all_clear: device"


def device(gpu):
    run, steps = record(lambda: Job().run(gpu))
    yield verdict(run, DEVICE_IS_THE_LIMIT)
    yield step_time(run, fmean(steps[WARMUP:]))


def run_ahead(gpu):
    """Nothing waits for the device, but for the launches once its queue is full."""
    run, steps = record(lambda: Job(read_every=None).run(gpu))
    yield verdict(run, DEVICE_IS_THE_LIMIT)
    yield close("median step", run.snapshot.steps.percentile(50), median(steps), 0.02, ms)
    steady = list(run.processes[0].read_steps())[WARMUP:]
    measured = sum(step.split["forward",] for step in steady) / sum(steps[WARMUP:])
    truth = FORWARD_SHARE * gpu.step_s / fmean(steps[WARMUP:])
    yield close("share of `forward`", measured, truth, 0.1, share)


def _true_gain(gpu, steps, job, cure):
    cured = replace(job, steps=2 * WARMUP, **cure).run(gpu)
    return median(steps[WARMUP:]) / median(cured[WARMUP:])


def _bottleneck(gpu, job, expected, **cure):
    run, steps = record(lambda: job.run(gpu))
    yield verdict(run, f"bottleneck: {expected}")
    finding = finding_of(run, f"bottleneck: {expected}")
    if job.copy_bytes:
        advice = finding.advice if finding else "no finding"
        yield holds("advice", advice, "to pin the memory", "pin_memory=True" in advice)
    yield close("gain", finding and finding.ratio, _true_gain(gpu, steps, job, cure), 0.1, times)


def input(gpu):
    yield from _bottleneck(gpu, Job(load=0.5), "input in data", load=0)


def hidden_input(gpu):
    job = Job(load=0.5, read_every=None)
    run, steps = record(lambda: job.run(gpu))
    yield verdict(run, DEVICE_IS_THE_LIMIT)
    yield close("gain of a faster loader", 1, _true_gain(gpu, steps, job, {"load": 0}), 0.1, times)


def copies(gpu):
    probe = torch.ones(gpu.probe_bytes, dtype=torch.uint8)
    probe_s = median(gpu.seconds_for(lambda: probe.to(gpu.name)) for _ in range(5))
    job = Job(copy_bytes=round(gpu.probe_bytes * 0.5 * gpu.step_s / probe_s), read_every=None)
    yield from _bottleneck(gpu, job, "input in transfer", copy_bytes=0)


def tf32(gpu):
    if not gpu.is_real or torch.cuda.get_device_capability() < (8, 0):
        raise CannotRun("the device has no TF32")
    run, _ = record(Products(gpu, torch.float32).run)
    yield verdict(run, "pitfall: tf32_off")
    torch.set_float32_matmul_precision("high")
    try:
        run, _ = record(Products(gpu, torch.float32).run, "cured")
    finally:
        torch.set_float32_matmul_precision("highest")
    yield verdict(run, DEVICE_IS_THE_LIMIT)


def sync(gpu):
    yield from _bottleneck(gpu, Job(logging=0.5), "sync", read_every=None)


def launch(gpu):
    layers = (each for _ in range(48) for each in (nn.Linear(WIDTH, WIDTH), nn.Tanh()))
    model = nn.Sequential(*layers).to(gpu.name)
    batch = torch.ones(8, WIDTH, device=gpu.name)

    def job(steps):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        return train(gpu, lambda inputs: model(inputs).mean(), optimizer, loader(batch, steps))

    # On a GPU it lasts for a few readings of NVML. Without those, the verdict rests on the stepping
    # thread's CPU time, of which a busy machine leaves too little unless it runs backward too.
    with torch.autograd.set_multithreading_enabled(gpu.is_real):
        run, steps = record(lambda: job(800 if gpu.is_real else 60))
    # Its steps are only as steady as the host's cores, and the device is idle between its phases.
    yield verdict(run, "bottleneck: launch", may_have=("spike", "slowdown", "bottleneck: host"))
    finding = finding_of(run, "bottleneck: launch")
    yield equal("gain", finding.ratio if finding else "no finding", None)
    # Behind a long kernel, a step's launches are all queued before the device starts on them.
    gpu.spin(0.1 + 10 * median(steps))
    (kernels_s,) = job(1)
    busy = kernels_s / median(steps)
    yield holds("the job keeps the device busy for", f"{busy:.0%}", "under 60%", busy < 0.6)


def _slowdown(gpu, job, culprit):
    run, steps = record(lambda: job.run(gpu))
    onset = job.steps // 2
    found = [finding for finding in run.findings if finding.kind == "slowdown"]
    yield equal("slowdowns", len(found), 1)
    if found:
        finding = found[0]
        is_near = abs(finding.onset_step - onset) <= 2
        yield holds("first slow step", finding.onset_step, f"{onset} ± 2", is_near)
        truth = median(steps[onset:]) / median(steps[WARMUP:onset])
        yield close("ratio", finding.ratio, truth, 0.1, times)
        of_device = finding.evidence["device_share"]
        blamed = "device" if of_device > 0.5 else "host"
        measured = f"{blamed} (`device_share` {of_device:.2f})"
        yield holds("what slowed", measured, culprit, blamed == culprit)


def device_slowdown(gpu):
    yield from _slowdown(gpu, Job(steps=80, read_every=20, halfway=(1.3, 0)), "device")


def host_slowdown(gpu):
    yield from _slowdown(gpu, Job(steps=80, launches=0.3, halfway=(1, 1.5)), "host")
