"""A section's name means the same to every figure and finding."""

import re

import pytest
from manual import page_named, prose
from simulated import Job, only

(INPUT_NAMES,) = re.findall(r"\| Input \|(.*?)\|", prose(page_named("findings.md")))


@pytest.mark.parametrize("name", [*re.findall(r"`(\w+)`", INPUT_NAMES), "DataLoader"])
def test_each_name_of_input_is_the_wait_for_data(runs, name):
    run = Job(runs).steps(20, **{name: 0.04}, compute=0.06).end()
    assert only(run, "bottleneck").cause == "input"
    assert run.snapshot.steps.data_wait_s == pytest.approx(0.8)
    assert "data wait 40.0 ms per step" in " ".join(repr(run).split())


def test_input_counts_once_and_not_in_an_evaluation(runs):
    run = Job(runs).steps(10, data__h2d=0.01, forward__transfer=0.02, eval__data=0.5).end()
    assert run.snapshot.steps.data_wait_s == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["optimizer_step", "Optimizer"])
def test_padding_costs_nothing_in_an_optimizer_of_any_name(runs, name):
    job = Job(runs).steps(50, {"tokens": 50, "padded_tokens": 100}, forward=0.08, **{name: 0.02})
    assert only(job.end(), "bottleneck").evidence["share"] == pytest.approx(0.4)


def test_a_step_that_compiles_in_its_evaluation_is_steady_to_neither(runs):
    job = Job(runs).steps(30, compute=0.1).steps(1, eval__compile=1, compute=0.13)
    run = job.steps(9, compute=0.1).end()
    assert "29 steady steps after the warm-up: 100 ms per step" in repr(run)
    assert only(run, "all_clear").evidence["step_s"] == pytest.approx(0.1)
