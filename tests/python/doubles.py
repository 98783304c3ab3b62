"""Test doubles of devices. They are no evidence about hardware."""

import os
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY, run

import stepwatch as sw


class ScriptedEvents(sw.EventBackend):
    """Work is queued by hand, and runs only when the test says so."""

    label = "scripted"

    def __init__(self):
        self.queued_s = 0.0
        self.records = self.reached = self.made = self.waits = 0
        self.capturing = False

    def launch(self, seconds):
        self.queued_s += seconds

    def run_all(self):
        self.reached = self.records

    def record(self, spare):
        if self.capturing:
            return None
        self.made += spare is None
        self.records += 1
        event = spare or {}
        event.update(number=self.records, time=self.queued_s)
        return event

    def is_done(self, event):
        return event["number"] <= self.reached

    def wait(self, event):
        self.waits += 1
        self.reached = max(self.reached, event["number"])

    def elapsed_s(self, start, end):
        return end["time"] - start["time"]


class PromptEvents(sw.EventBackend):
    """A device that never falls behind its host. It stands in for the host's manual clock too."""

    label = "prompt"

    def __init__(self, clock):
        self._clock = clock
        self._now_s = 0.0

    def advance(self, seconds):
        self._clock.advance(seconds)
        self._now_s += seconds

    def record(self, spare):
        return self._now_s

    def is_done(self, event):
        return True

    def wait(self, event):
        pass

    def elapsed_s(self, start, end):
        return end - start


def cuda_toolkit():
    """The toolkit's folder. Only outside CI may it be missing."""
    nvcc = shutil.which("nvcc")
    homes = [
        os.environ.get("CUDA_HOME"),
        nvcc and Path(nvcc).resolve().parents[1],
        "/usr/local/cuda",
    ]
    for home in filter(None, homes):
        if Path(home, "include", "cuda.h").exists() and Path(home, "bin", "nvcc").exists():
            return Path(home)
    assert not os.environ.get("CI"), "CI needs the CUDA toolkit"
    pytest.skip("no CUDA toolkit")


def build_double(source, library):
    """Compile one of the C++ tests' doubles into a shared library."""
    path = REPOSITORY / "tests" / "cpp" / "doubles" / source
    options = ["-std=c++20", "-shared", "-fPIC", f"-I{cuda_toolkit() / 'include'}"]
    run("c++", *options, path, f"-Wl,-soname,{library.name}", "-o", library)
    return library


def with_fake_gpu():
    """The environment in which a program can `import fake_gpu`."""
    folders = [os.environ.get("PYTHONPATH"), str(Path(__file__).resolve().parent)]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
