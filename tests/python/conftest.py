import os
import subprocess
import textwrap

import pytest
from hypothesis import settings
from support import PYTHON, environment, run

import stepwatch as sw

settings.register_profile("stepwatch", deadline=None, database=None)
settings.load_profile("stepwatch")


@pytest.fixture
def peak_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch, peak_cache):
    for name in [name for name in os.environ if name.startswith("STEPWATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STEPWATCH_CACHE_DIR", str(peak_cache))


@pytest.fixture
def clock():
    return sw.ManualClock()


@pytest.fixture
def rec(clock):
    return sw.Recorder(clock=clock)


@pytest.fixture
def spend(rec, clock):
    """Record one section that lasts the given seconds."""

    def spend(name, seconds, **options):
        with rec.section(name, **options):
            clock.advance(seconds)

    return spend


@pytest.fixture
def profiler(rec):
    return sw.Profiler(recorder=rec)


@pytest.fixture
def infer(profiler, clock):
    """Record operations, given as name=seconds, in an inference of `span` seconds."""

    def infer(span, into=profiler, **operations):
        into.start_inference()
        for name, seconds in operations.items():
            into.record(name, seconds)
        clock.advance(span)
        into.stop_inference()
        return into.report()

    return infer


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def script(tmp_path):
    """Write a program that has the usual imports, and give its path."""

    def script(source):
        path = tmp_path / "job.py"
        path.write_text("import os, sys, time\nimport stepwatch as sw\n" + textwrap.dedent(source))
        return path

    return script


@pytest.fixture
def python(script, tmp_path):
    """Run a program to its end, in the folder that holds `runs`."""

    def python(source, *arguments, **options):
        return run(PYTHON, script(source), *arguments, cwd=tmp_path, **options)

    return python


@pytest.fixture
def launch(tmp_path):
    """Start a command, and wait until it prints "ready"."""
    started = []

    def launch(*command):
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # away from the terminal, whose signals are treated apart
        )
        started.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    yield launch
    for process in started:
        with process:
            process.kill()
