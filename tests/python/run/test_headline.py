"""The lines that a report opens with."""

import json
import re

import pytest
from simulated import Job, ranks_in_step
from support import REPOSITORY, near

import stepwatch as sw

STEADY = "20 steady steps after the warm-up: 100 ms per step"


def headline(run):
    return json.loads(run.to_json())["headline"]


def test_the_pace_is_that_of_the_steady_steps(runs):
    work = {"tokens": 100, "samples": 4}
    saved = Job(runs).steps(10, work, forward=1).steps(20, work, forward=0.1).end()
    assert f"\n30 steps in 12.0 s; {STEADY}, 1,000 tokens/s\n" in repr(saved)
    assert json.loads(saved.to_json())["steps"]["tokens_per_s"] == near(250)


def test_without_tokens_it_gives_samples(runs):
    saved = Job(runs).steps(30, {"samples": 4}, forward=0.1).end()
    assert f"{STEADY}, 40 samples/s\n" in repr(saved)


@pytest.mark.parametrize(
    ("work", "rates"),
    [
        ({"prefill_tokens": 30}, "300 prefill tokens/s"),
        ({"prefill_tokens": 30, "decode_tokens": 2}, "300 prefill tokens/s, 20 decode tokens/s"),
        ({"prefill_tokens": 30, "decode_tokens": 2, "tokens": 3}, "30 tokens/s"),
    ],
)
def test_without_tokens_it_gives_prefill_and_decode_tokens(runs, work, rates):
    saved = Job(runs).steps(30, work, forward=0.1).end()
    assert f"{STEADY}, {rates}" in " ".join(repr(saved).split())


def test_a_run_that_ends_in_its_warm_up_says_so(runs):
    saved = Job(runs).steps(3, {"samples": 4}, forward=0.1).end()
    assert "\n3 steps in 300 ms, 40 samples/s; no step is past the warm-up. For a full" in repr(
        saved
    )
    assert (headline(saved)["steady_steps"], headline(saved)["steady_step_s"]) == (0, None)


def test_a_step_of_all_ranks_is_one_step(runs):
    saved = ranks_in_step(runs, 30, lambda *_: {"forward": 0.09}, world_size=2)
    assert re.search(rf"\n30 steps in .*; {STEADY}\n", repr(saved))
    assert "<span>30 steps</span>" in saved.to_html()
    assert (headline(saved)["steps"], json.loads(saved.to_json())["steps"]["count"]) == (30, 60)


@pytest.mark.parametrize("rank", [None, 0])
def test_processes_that_follow_each_other_add_up(runs, rank):
    Job(runs, rank=rank).steps(15, forward=0.1).end()
    figures = headline(Job(runs, rank=rank).steps(20, forward=0.1).end())
    assert (figures["steps"], figures["steady_steps"]) == (35, 15)


def test_peak_memory_holds_what_was_freed_between_two_readings(python, runs):
    python("b'x' * int(sys.argv[1]); sw.step()", 300 * 2**20, env={"STEPWATCH_DIR": runs})
    saved = sw.read_run(runs)
    assert 300 < headline(saved)["peak_resident_bytes"] / 2**20 < 400
    assert re.search(r"peak memory per process 3\d\d MiB", repr(saved))
    assert "peak memory per process" in saved.to_html()


def test_an_older_file_gives_its_highest_reading_or_nothing():
    saved = sw.read_run(REPOSITORY / "tests/fixtures/format-1-ranks")
    readings = [each.values["resident_bytes"] for p in saved.processes for each in p.read_sensors()]
    assert headline(saved)["peak_resident_bytes"] == max(readings)
    assert "peak memory" not in repr(sw.read_run(REPOSITORY / "tests/fixtures/format-1.stepwatch"))
