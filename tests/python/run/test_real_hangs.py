"""Hangs of four real gloo ranks. `make hang-trials` runs every kind ten times."""

import json

import pytest
from click.testing import CliRunner
from launchers import LOOPBACK
from support import PROGRAMS, PYTHON, run

import stepwatch as sw
from stepwatch.cli import main

KINDS = ["gil", "exception", "out_of_data", "network", "pipeline.dump", "other_collective.dump"]
KINDS += ["short_list", "after_loop"]


@pytest.fixture(scope="module")
def truths(tmp_path_factory):
    done = run(
        PYTHON, PROGRAMS / "hung_jobs.py", tmp_path_factory.mktemp("hangs"), *KINDS, env=LOOPBACK
    )
    return {truth["kind"]: truth for truth in map(json.loads, done.stdout.splitlines())}


def verdict(truth):
    findings = sw.read_run(truth["folder"]).findings
    (finding,) = [each for each in findings if each.kind == "stall" and each.end_step is None]
    return finding


@pytest.mark.parametrize("kind", KINDS)
def test_the_cause_and_the_ranks_are_named(truths, kind):
    finding = verdict(truths[kind])
    assert (finding.cause, finding.ranks) == (truths[kind]["cause"], truths[kind]["ranks"])


@pytest.mark.parametrize("kind", ["gil", "exception", "out_of_data", "other_collective.dump"])
def test_the_culprits_line_is_named(truths, kind):
    assert truths[kind]["function"] in [frame.function for frame in verdict(truths[kind]).frames]


def test_a_rank_saves_its_collectives_while_a_thread_holds_the_gil(truths):
    truth = truths["gil"]
    assert "holding the GIL" in verdict(truth).message
    groups = [process.process_groups[0] for process in sw.read_run(truth["folder"]).processes]
    own = groups.pop(truth["ranks"][0])
    assert (own.completed, own.ranks) == (own.issued, [0, 1, 2, 3])
    assert {(each.issued, each.completed) for each in groups} == {(own.issued + 1, own.issued)}
    gradients = 4 * (8 * 16 + 16 + 16 + 1)
    assert [(each.name, each.bytes) for each in own.recent] == [("all_reduce", gradients)] * 4


def test_a_rank_that_ran_out_of_data_is_told_to_join(truths):
    truth, finding = truths["out_of_data"], verdict(truths["out_of_data"])
    assert f"ran out of data after {truth['step']} steps and is in barrier #1" in finding.message
    assert "wait in DDP's gradient reduction" in finding.message
    assert "join()" in finding.advice


def test_top_has_the_verdict(truths):
    screen = CliRunner().invoke(main, ["top", "--once", truths["out_of_data"]["folder"]]).output
    assert f"Rank {truths['out_of_data']['ranks'][0]} ran out of data" in screen
