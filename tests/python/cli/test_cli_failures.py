"""No command ends in a traceback, and only a gate gives the status 1."""

import os
import subprocess

import pytest
from simulated import Job
from support import PYTHON, STEPWATCH, environment, run


@pytest.fixture
def saved(runs):
    Job(runs).steps(15, forward=0.01).end()
    return runs


def run_into(output, *arguments):
    command = [STEPWATCH, *arguments]
    return subprocess.run(
        command, stdout=output, stderr=subprocess.PIPE, text=True, env=environment(), timeout=60
    )


@pytest.mark.parametrize("words", ["report RUN", "report RUN --json", "compare RUN RUN", "--help"])
def test_a_full_disk_is_one_line(saved, words):
    with open("/dev/full", "w") as full:
        done = run_into(full, *(saved if word == "RUN" else word for word in words.split()))
    assert done.returncode == 2
    assert done.stderr == "Error: cannot write the output: No space left on device\n"


def test_a_closed_pipe_is_silent(saved):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_into(writer, "report", saved)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_loop_of_links_is_refused(saved, tmp_path):
    (link := tmp_path / "loop").symlink_to(link)
    done = run(STEPWATCH, "report", saved, "--html", link, status=2)
    assert done.stderr.startswith(f"Error: cannot write {link}: Too many levels")


@pytest.mark.parametrize(("fault", "status"), [("KeyError('x')", 2), ("KeyboardInterrupt()", 130)])
def test_a_fault_in_a_command_is_no_failed_gate(fault, status):
    program = f"""
from stepwatch.cli import main
@main.command()
def broken():
    raise {fault}
main(["broken"])
"""
    assert "Traceback" not in run(PYTHON, "-c", program, status=status).stderr


def test_a_gate_that_cannot_decide_can_be_made_to_fail(saved, tmp_path):
    gate = (STEPWATCH, "compare", "--fail-above", "5")
    run(*gate, saved, saved)
    assert "could not decide" in run(*gate, saved, saved, "--fail-if-undecided", status=1).stderr
    Job(long := tmp_path / "long").steps(100, forward=0.01).end()
    Job(again := tmp_path / "again").steps(100, forward=0.01).end()
    run(*gate, long, again, "--fail-if-undecided")
    assert "with itself" in run(*gate, long, long, "--fail-if-undecided", status=1).stderr
    assert "needs --fail-above" in run(STEPWATCH, "compare", "--fail-if-undecided", status=2).stderr
