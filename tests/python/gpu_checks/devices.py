"""What differs between a CUDA GPU and the fake one."""

import contextlib
import functools
import importlib.metadata
import platform
import subprocess

import torch

import stepwatch as sw
from gpu_checks.rows import CannotRun, holds


class Device:
    def event(self):
        """One of torch's, recorded now."""
        event = self.module.Event(enable_timing=True)
        event.record()
        return event

    def seconds_for(self, work):
        start = self.event()
        work()
        end = self.event()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    def require_cuda(self, need):
        if not self.is_real:
            raise CannotRun(f"the fake GPU has no {need}")


class Cuda(Device):
    name, module, is_real = "cuda", torch.cuda, True
    step_s = 0.05
    probe_bytes = 64 << 20

    def __init__(self):
        if not torch.cuda.is_available():
            raise CannotRun("torch finds no CUDA GPU")
        cycles = 200_000_000
        spin = functools.partial(torch.cuda._sleep, cycles)
        # The first ones bring the clock up from idle.
        self._cycles_per_s = cycles / min(self.seconds_for(spin) for _ in range(4))

    def spin(self, seconds):
        torch.cuda._sleep(round(seconds * self._cycles_per_s))

    def with_operators_of(self, _seconds):
        return contextlib.nullcontext()

    def ask_nvidia_smi(self, *fields):
        uuid = str(torch.cuda.get_device_properties(0).uuid)
        uuid = uuid if uuid.startswith("GPU-") else f"GPU-{uuid}"
        query = [f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits", "-i", uuid]
        try:
            answer = subprocess.check_output(["nvidia-smi", *query], text=True, timeout=20)
        except (OSError, subprocess.SubprocessError) as error:
            raise CannotRun(f"nvidia-smi gives no answer: {error}") from error
        return [part.strip() for part in answer.split(",")]

    def describe(self):
        try:
            (driver,) = self.ask_nvidia_smi("driver_version")
        except CannotRun:
            driver = "unknown"
        return f"{torch.cuda.get_device_name()}, driver {driver}, CUDA {torch.version.cuda}"


class FakeGpu(Device):
    name, is_real = "fake_gpu", False
    step_s = 0.04
    probe_bytes = 1 << 20

    def __init__(self):
        import fake_gpu

        self.module, self.spin = fake_gpu, fake_gpu.spin
        fake_gpu.settings.copy_bytes_per_s = 50e6
        fake_gpu.settings.operator_s = 1e-6

    @contextlib.contextmanager
    def with_operators_of(self, seconds):
        settings = self.module.settings
        before, settings.operator_s = settings.operator_s, seconds
        try:
            yield
        finally:
            settings.operator_s = before

    def describe(self):
        return "The fake GPU, a test double that is no evidence about hardware"


@functools.cache
def named(name):
    return {"cuda": Cuda, "fake_gpu": FakeGpu}[name]()


def machine(device):
    versions = [f"stepwatch {sw.__version__}", f"Python {platform.python_version()}"]
    for package in ("torch", "transformers", "jax"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    yield holds("machine", f"{device.describe()}; {', '.join(versions)}.", "", True)
