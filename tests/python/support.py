"""Helpers that are not fixtures."""

import os
import re
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest

PYTHON = sys.executable
SCRIPTS = Path(sysconfig.get_path("scripts"))
STEPWATCH = SCRIPTS / "stepwatch"
PROGRAMS = Path(__file__).resolve().parent / "programs"
REPOSITORY = PROGRAMS.parents[2]

# A token is multiplied by 1,408 weights.
TOY_CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 16,
    "vocab_size": 32,
    "tie_word_embeddings": False,
}

_SETTINGS = ("STEPWATCH_", "RANK", "WORLD_SIZE", "OMPI_", "PMI_", "SLURM_", "MASTER_", "NO_COLOR")


def environment(**extra):
    """The environment without what would change a capture, and with this Python's tools."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    plain["STEPWATCH_CACHE_DIR"] = os.environ.get("STEPWATCH_CACHE_DIR", "")
    plain["PATH"] = f"{SCRIPTS}{os.pathsep}{plain['PATH']}"
    return plain | {name: str(value) for name, value in extra.items()}


def run(*command, status=0, env=None, timeout=300, **options):
    done = subprocess.run(
        [str(part) for part in command],
        env=environment(**(env or {})),
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def without_findings(stderr):
    """On a real clock, any steps may truly have spikes or slow down."""
    return re.sub(r"(?m)^stepwatch: ([\d,]+ spikes|Steps (are|were|have been)) .*\n", "", stderr)


def near(expected):
    """Equal to within half a nanosecond, or a float's own rounding."""
    return pytest.approx(expected, rel=1e-12, abs=5e-10)


def counts(snapshot):
    return {path: stats.count for path, stats in snapshot.sections.items()}


def totals(snapshot):
    return {path: stats.total_s for path, stats in snapshot.sections.items()}


def times(table):
    return {
        name: (op.count, near(op.total_s), near(op.own_s)) for name, op in table.operations.items()
    }


def kinds(snapshot_or_run):
    return [finding.kind for finding in snapshot_or_run.findings]


def violated(report):
    return [finding.kind for finding in report.violations]


def cmake_build(source, build, *options):
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build, "--parallel", os.cpu_count(), timeout=1800)


def llama_prefix():
    """The folder of an installed llama.cpp. Without one, the test is skipped."""
    prefix = Path(os.environ.get("LLAMA_PREFIX", REPOSITORY / ".venv" / "llama"))
    if not (prefix / "include" / "llama.h").exists():
        assert not os.environ.get("CI"), "CI needs llama.cpp"
        pytest.skip("no llama.cpp: set LLAMA_PREFIX")
    return prefix


def row(table, name):
    """The one line of a table's tree that is about `name`."""
    (line,) = [line for line in table.splitlines() if line.lstrip("│├└|` ").startswith(f"{name}  ")]
    return line


def in_threads(function, count=1):
    threads = [threading.Thread(target=function) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
