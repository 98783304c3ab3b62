"""Times, rates and sensors, each against another way to measure it."""

from statistics import fmean, median

import torch

import stepwatch as sw
from gpu_checks.jobs import Products
from gpu_checks.recorded import WARMUP, read, record
from gpu_checks.rows import close, equal, holds, ms, not_run, share
from stepwatch._torch._events import TorchEvents


def events(device):
    usual, side = device.module.current_stream(), device.module.Stream()
    ways = {"default stream": (usual, device.name), "side stream": (side, side)}
    if device.is_real:
        ways["raw handle"] = side, side.cuda_stream
        ways["`torch.Event`"] = side, TorchEvents(torch, side)
    have_waited = []
    for way, (stream, given) in ways.items():
        ours, theirs = [], []
        timer = sw.DeviceTimer(lambda t, ours=ours: ours.append(t), given)
        with device.module.stream(stream):
            device.spin(0.2)  # so that the host is ahead throughout
            for _ in range(9):
                start = device.event()
                with timer.wrap():
                    device.spin(0.02)
                theirs.append((start, device.event()))
        have_waited += [way] * theirs[-2][1].query()
        timer.flush()
        stream.synchronize()
        truth_s = median(start.elapsed_time(end) / 1000 for start, end in theirs)
        yield close(way, median(ours) if len(ours) == 9 else None, truth_s, 0.01, ms)
    yield equal("timers that waited", ", ".join(have_waited) or "none", "none")


def rates_of_products(device, run, flops, steps):
    rates, basis = run.snapshot.throughput.run, run.snapshot.throughput.basis
    tflops = flops / fmean(steps[WARMUP:]) / 1e12
    yield close("TFLOP/s of steps", rates.tflops, tflops, 0.02, share)
    yield equal("dtype of the peak", basis and basis.peak.dtype, "bf16")
    peak = sw.peak_tflops(torch.cuda.get_device_name(), "bf16") if device.is_real else None
    if peak is None:
        yield not_run("MFU", "this device's peak is not in the table")
    else:
        yield close(f"MFU, of {peak:g} TFLOP/s", rates.mfu, tflops / peak, 0.02, share)


def mfu(device):
    job = Products(device, torch.bfloat16)
    run, steps = record(job.run)
    yield from rates_of_products(device, run, job.flops, steps)

    recorder, flops, count = sw.Recorder(), 2 * job.size**3, 100

    def multiply():
        for _ in range(count):
            with recorder.section("product", device=device.name, flops=flops):
                job.inputs @ job.inputs

    with device.with_operators_of(2e-3):
        job.inputs @ job.inputs
        device.spin(0.2)  # so that the host is ahead throughout
        truth = count * flops / device.seconds_for(multiply) / 1e12
    recorder.wait_for_devices()
    measured = recorder.snapshot()["product"].throughput.tflops
    yield close("TFLOP/s of a section", measured, truth, 0.03, share)


# A sensor, the same in nvidia-smi, its unit, and how far two readings of a steady GPU may differ.
_SENSORS = (
    ("gpu_clock_mhz", "clocks.sm", "MHz", 0.05),
    ("gpu_memory_clock_mhz", "clocks.mem", "MHz", 0.01),
    ("gpu_temperature_c", "temperature.gpu", "°C", 0.1),
    ("gpu_power_w", "power.draw", "W", 0.15),
    ("gpu_busy_share", "utilization.gpu", "%", 0.05),
)


def nvml(device):
    device.require_cuda("NVML")
    fields = [field for _, field, _, _ in _SENSORS] + ["memory.used", "memory.reserved"]
    device.ask_nvidia_smi(*fields)
    device.spin(1.5)  # for the power to settle
    device.module.synchronize()

    recorder, answers, before = sw.Recorder(), [], None
    recorder.start("run")
    try:
        for _ in range(8):
            with recorder.section("spin", device=device.name):
                device.spin(0.5)
            end = device.event()
            recorder.step()
            if before is not None:  # the GPU has the next step meanwhile, so it is never idle
                before.synchronize()
                answers.append(device.ask_nvidia_smi(*fields))
            before = end
        device.module.synchronize()
    finally:
        recorder.stop()
    samples = read("run").processes[0].read_sensors()
    print(*(sample.values for sample in samples), *answers, sep="\n")

    def ours(sensor):
        values = [sample.values[sensor] for sample in samples if sensor in sample.values]
        return median(values) * (100 if sensor.endswith("_share") else 1) if values else None

    def theirs(field):
        texts = (answer[fields.index(field)] for answer in answers)
        values = [float(text) for text in texts if text[:1].isdigit()]  # or it says [N/A]
        return median(values) if values else None

    for sensor, field, unit, within in _SENSORS:
        if (truth := theirs(field)) is None:
            yield not_run(f"`{sensor}`", f"nvidia-smi has no {field}")
        else:
            yield close(f"`{sensor}`", ours(sensor), truth, within, f"{{:.0f}} {unit}".format)

    if (used := theirs("memory.used")) is None:
        yield not_run("`gpu_memory_bytes`", "nvidia-smi has no memory.used")
        return
    # NVML's first call for memory counts what the driver reserves, and nvidia-smi shows it apart.
    reserved, measured = theirs("memory.reserved") or 0, (ours("gpu_memory_bytes") or 0) / 2**20
    truth = f"{used:.0f} MiB used + {reserved:.0f} MiB reserved ± 32 MiB"
    is_near = abs(measured - used - reserved) <= 32
    yield holds("`gpu_memory_bytes`", f"{measured:.0f} MiB", truth, is_near)
