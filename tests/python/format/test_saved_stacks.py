"""Made-up stacks in run files: bounded, unbiased when thinned, and safe to read when damaged."""

import random

import pytest
from simulated import of_kind
from simulated_stacks import SampledJob, Thread, worker

import stepwatch as sw
from stepwatch import _core


def shares_by_function(run):
    shares = {}
    for code in run.code:
        shares[code.function] = shares.get(code.function, 0) + code.share
    return shares


def test_a_file_stays_within_its_limit_and_keeps_the_shares_however_many_stacks_there_are(runs):
    limit, jitter = 800_000, random.Random(1)
    job = SampledJob(runs, interval=0.02, max_file_bytes=limit)
    sizes = []
    for step in range(8000):
        new = " ".join(f"f{jitter.getrandbits(40)}@lib/made_{step}.py:1" for _ in range(3))
        job.run(1, ("a", 0.075, "large@t.py:1"), ("b", 0.025, f"small@t.py:2 {new}"))
        if step % 50 == 0:
            job.recorder.flush()
            sizes.append(next(runs.iterdir()).stat().st_size)
    assert sizes != sorted(sizes), "it was never shortened"
    assert max(sizes) <= limit
    assert shares_by_function(job.end())["large"] == pytest.approx(0.75, abs=0.03)


def test_an_early_spike_keeps_its_code_in_a_run_whose_samples_are_thinned(runs):
    idle = [
        Thread("wait@lib/threading.py:1", "blocked", "other", number) for number in range(2, 30)
    ]
    job = SampledJob(runs, interval=0.05)
    for step in range(800):
        spike = [("upload", 0.9, "send@t.py:9", *idle)] * (step == 30)
        job.run(1, ("fit", 0.8, "fit@t.py:1", *idle), *spike)
        if step % 20 == 0:
            job.recorder.flush()
    (found,) = of_kind(job.end(), "spike")
    assert [frame.function for frame in found.frames] == ["send"]


def test_samples_in_a_gap_get_its_name_once_it_is_over_even_from_a_later_chunk(runs):
    job = SampledJob(runs)
    stages = _core.Stages(job.recorder)
    for job.step in range(40):
        for section, gap, seconds, stack in [
            ("forward", "between forward and backward", 0.04, "loss@t.py:3"),
            ("optimizer", "after optimizer", 0.05, "log@t.py:7"),
        ]:
            stages.begin(section, None, "")
            job.sample_for(0.01, "model@t.py:1")
            stages.end()
            job.sample_for(seconds, stack)
            job.recorder.flush()
            stages.name_gap(gap)
        job.recorder.step()
    named = {
        each.message.split(",")[0]: [frame.function for frame in each.frames]
        for each in of_kind(job.end(), "bottleneck")
    }
    assert named == {
        "The time after optimizer": ["log"],
        "The time between forward and backward": ["loss"],
    }


def test_a_damaged_chunk_of_stacks_costs_only_its_own_samples(runs):
    job = SampledJob(runs)
    for _ in range(4):
        job.run(30, ("data", 0.05, "load@t.py:1", worker("read@d.py:2")))
        job.recorder.flush()
    job.end()
    (file,) = runs.iterdir()
    whole = file.read_bytes()
    at = whole.index(b"STAK") + 40
    file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    run = sw.read_run(runs)
    assert of_kind(run, "damaged_file")
    assert run.snapshot.steps.count == 120
    assert shares_by_function(run) == {"load": pytest.approx(1)}
