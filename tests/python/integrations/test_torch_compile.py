import json

import pytest
from support import PROGRAMS, PYTHON, run, without_findings

# Each case of the program, and a metric that it records when it is not compiled.
CASES = {
    "section": "calls/outer/inner",
    "cancelled_section": None,
    "kept_section": "calls/kept",
    "timed": "calls/timed",
    "timed_callees": "calls/decorated",
    "timed_generator": "calls/parts",
    "values_and_steps": "step/count",
    "recorder_methods": "calls/outer/elsewhere",
    "recorder_timed": "calls/recorder_timed",
    "module": "calls/Model.forward",
}


# `import torch` alone leaves the compiler unloaded, so its own module stands for "torch first".
@pytest.fixture(scope="module", params=["stepwatch", "torch._dynamo"])
def outcomes(request):
    done = run(PYTHON, PROGRAMS / "compile_cases.py", request.param)
    assert "stepwatch:" not in without_findings(done.stderr)
    return json.loads(done.stdout)


def assert_compiled_silently(outcome, graphs=1):
    assert outcome["error"] is None, outcome["error"]
    assert outcome["right"]
    assert outcome["graphs"] == graphs
    assert outcome["compiled"] == {}
    assert set(outcome["around"]) == {"calls/around", "time_s/around"}


@pytest.mark.parametrize("case", CASES)
def test_a_timer_does_not_break_a_compiled_graph(outcomes, case):
    assert_compiled_silently(outcomes[case])
    if CASES[case]:
        assert outcomes[case]["eager"][CASES[case]] == 1


def test_a_graph_break_inside_a_section_leaves_both_halves_compiled(outcomes):
    assert_compiled_silently(outcomes["graph_break"], graphs=2)


def test_a_timed_generator_that_cannot_be_compiled_still_runs(outcomes):
    outcome = outcomes["generator_break"]
    assert outcome["error"] is None, outcome["error"]
    assert outcome["right"]


def test_timed_functions_do_not_share_one_recompile_limit(outcomes):
    assert len(outcomes["many"]) == 10
    for outcome in outcomes["many"]:
        assert_compiled_silently(outcome)
