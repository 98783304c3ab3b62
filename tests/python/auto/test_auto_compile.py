"""Automatic recording adds no graph, graph break or recompile."""

import json

import pytest
from support import PROGRAMS, PYTHON, run, without_findings

CASES = ["wrapped", "in_place", "full_graph", "graph_break", "inner_block", "function"]
CASES += ["whole_step", "optimizer_step", "optimizer_in_function", "hugging_face"]


def outcomes_with(auto):
    done = run(PYTHON, PROGRAMS / "auto_compile_cases.py", auto)
    assert "stepwatch" not in without_findings(done.stderr), done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def without():
    return outcomes_with("off")


@pytest.fixture(scope="module", params=["before", "after"])
def outcomes(request):
    return outcomes_with(request.param)


@pytest.mark.parametrize("case", CASES)
def test_the_compiler_does_the_same_and_steps_are_found(without, outcomes, case):
    outcome = outcomes[case]
    assert outcome["compiler"] == without[case]["compiler"]
    assert outcome["compiler"]["graphs"] > 0
    assert outcome["frames"] <= without[case]["frames"]
    assert (outcome["steps"], outcome["samples"]) == (3, 6)
    assert {"data", "forward", "backward", "optimizer", "compile"} <= set(outcome["sections"])
