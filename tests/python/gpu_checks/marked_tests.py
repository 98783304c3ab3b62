"""The tests that are marked `gpu`."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from gpu_checks.rows import CannotRun, holds, not_run

_TESTS = Path(__file__).resolve().parents[1]


def device_tests(device):
    yield from _run(device, [path for path in _files() if path.parent.name == "device"])


def other_tests(device):
    """They time nothing, and some compile for long."""
    options = (
        ["-p", "xdist.plugin", "--numprocesses=4"] if importlib.util.find_spec("xdist") else []
    )
    yield from _run(device, [path for path in _files() if path.parent.name != "device"], *options)


def _files():
    """Only these are imported, since others need packages that the machine may lack."""
    files = sorted(_TESTS.glob("*/test_*.py"))
    return [path for path in files if "@pytest.mark.gpu" in path.read_text("utf-8")]


def _run(device, files, *options):
    if device != "cuda":
        raise CannotRun("they need CUDA")
    options += ("-m", "gpu", "--verbose", "-rA", "--durations=0", "-p", "no:cacheprovider")
    command = [sys.executable, "-m", "pytest", *options, "--junitxml=tests.xml", *files]
    # The machine's own plugins may be slow or broken.
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = subprocess.run(command, env=env, stdin=subprocess.DEVNULL).returncode
    yield from rows_of(Path("tests.xml"), status)


def rows_of(report, status):
    """A row for each test that did not pass, and one for them all."""
    cases = list(ElementTree.parse(report).iter("testcase"))
    passed = skipped = 0
    for case in cases:
        name = f"`{case.get('name')}`"
        faults = case.findall("failure") + case.findall("error")
        if faults:
            yield holds(name, faults[0].get("message", "")[:200], "", False)
        elif (reason := case.find("skipped")) is not None:
            skipped += 1
            yield not_run(name, reason.get("message", ""))
        else:
            passed += 1
    if status == 0 and not passed:
        raise CannotRun("every test was skipped")
    yield holds("tests that passed", passed, len(cases) - skipped, status == 0)
