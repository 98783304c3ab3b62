"""A run file says which definitions it uses, and a comparison leaves out those that differ."""

import json

import pytest
from other_machine import rewrite_identity
from simulated import Job, only
from support import REPOSITORY, STEPWATCH, kinds, run

import stepwatch as sw
from stepwatch import _core

SECTIONS = ["auto_forward", "auto_eval", "auto_data"]
COUNTS = ["auto_tokens", "auto_samples", "auto_flops"]


@pytest.fixture
def own(tmp_path):
    """As a file of 0.1.0 is, whoever ended its steps."""

    def own(tokens=100, **sections):
        job = Job(tmp_path / "own").steps(40, {"tokens": tokens}, forward=0.1)
        return job.steps(1, {"tokens": tokens}, forward=0.1, **sections).end()

    return own


@pytest.fixture
def automatic(tmp_path):
    def automatic(seconds, name="automatic", **job_options):
        job = Job(tmp_path / name, **job_options)
        _core.note_automatic_recording(job.recorder)
        stages = _core.Stages(job.recorder)
        for _ in range(3000 if job_options else 40):
            job.spend("forward", seconds)
            stages.work("training", [], 500, None, 5, None)
            stages.hold_step(True)
            stages.commit_step()
        return job.end()

    return automatic


def test_a_program_of_its_own_compares_in_full_with_an_older_file(own):
    older = sw.read_run(REPOSITORY / "tests/fixtures/format-1-ranks")
    result = sw.compare_runs(older, own(eval=1), fail_above_percent=5)
    assert result.incomparable == older.processes[0].definitions == []
    assert (result.unit, "definitions_differ" in kinds(result)) == ("token", False)


def test_automatic_recording_is_noted_and_outlasts_a_shortened_file(automatic):
    saved = automatic(0.1, max_file_bytes=2**16)
    assert saved.processes[0].read_steps()[0].count > 1
    assert json.loads(saved.to_json())["processes"][0]["definitions"] == [
        "auto_step",
        *SECTIONS,
        *COUNTS,
    ]


def test_a_programs_own_steps_and_tokens_stay_comparable(own, tmp_path):
    job = Job(tmp_path / "mixed")
    _core.note_automatic_recording(job.recorder)
    mixed = job.steps(40, {"tokens": 200}, forward=0.2).end()
    assert mixed.processes[0].definitions == [*SECTIONS, "auto_samples", "auto_flops"]
    result = sw.compare_runs(own(eval=1), mixed, fail_above_percent=5)
    assert (result.unit, result.gate, result.incomparable) == (
        "token",
        "passed",
        ["eval", "forward"],
    )


def test_two_automatic_runs_compare_in_full(automatic):
    result = sw.compare_runs(automatic(0.1, "before"), automatic(0.2), fail_above_percent=5)
    assert (result.unit, result.gate, result.findings) == ("token", "failed", [])
    assert result.cause.section == ("forward",)


@pytest.mark.parametrize(("seconds", "gate"), [(0.1, "passed"), (0.2, "failed")])
def test_tokens_that_are_counted_anew_leave_the_gate_to_the_step(own, automatic, seconds, gate):
    result = sw.compare_runs(own(), automatic(seconds), fail_above_percent=5)
    assert (result.unit, result.gate, result.per_token, result.cause) == ("step", gate, None, None)
    assert json.loads(result.to_json())["incomparable"] == ["forward", "samples", "tokens"]
    assert "In the candidate alone, `forward` is" in only(result, "definitions_differ").message
    assert "redefined" in result.format_report()


@pytest.mark.parametrize("section", ["eval", "checkpoint", "generate", "rollout"])
def test_a_step_that_is_defined_anew_is_not_gated(own, automatic, tmp_path, section):
    result = sw.compare_runs(own(**{section: 1}), automatic(0.2), fail_above_percent=5)
    assert (result.verdict, result.gate) == ("inconclusive", "not_comparable")
    done = run(STEPWATCH, "compare", "automatic", "own", "--fail-above", 5, cwd=tmp_path)
    for text in ("Not comparable", "In the baseline alone", "Gate not applied: the runs define"):
        assert text in done.stdout


def test_a_later_releases_definition_is_not_gated(own, tmp_path):
    process = Job(tmp_path / "later").steps(40, forward=0.2).end().processes[0]
    last = process.command[-1].encode()
    rewrite_identity(process, last + b"\0", last + b"\x01\x05later")
    result = sw.compare_runs(own(), sw.read_run(tmp_path / "later"), fail_above_percent=5)
    assert result.gate == "not_comparable"
    assert "`later`" in only(result, "definitions_differ").message
