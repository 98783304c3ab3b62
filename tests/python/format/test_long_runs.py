"""What a report still knows once a run's file has been shortened."""

import struct

import pytest
from simulated import Job, of_kind, only

import stepwatch as sw


def eventful_run(folder, **options):
    job = Job(folder, noise=0.02, **options)
    job.recorder.configure(stall_after_s=20)
    job.steps(1, data=0.005, compute=15)
    for block in range(100):
        job.steps(99, data=0.05 if 20 <= block < 23 else 0.005, compute=0.095)
        job.steps(1, data=30 if block == 40 else 0.005, compute=0.095, gc=1)
        job.recorder.flush()
    return job.end()


def test_a_shortened_file_has_the_findings_and_goodput_of_a_whole_one(tmp_path):
    whole = eventful_run(tmp_path / "whole")
    short = eventful_run(tmp_path / "short", max_file_bytes=65536)
    assert short.processes[0].read_steps()[0].count > 1
    for kind in ("slowdown", "spike", "stall"):
        assert only(short, kind).message.split(". ")[0] == only(whole, kind).message.split(". ")[0]
        assert only(short, kind).section == only(whole, kind).section
    for part in ("productive_s", "startup_s", "stalls_s", "slowdowns_s"):
        assert getattr(short.goodput, part) == pytest.approx(getattr(whole.goodput, part), rel=0.01)


def test_no_one_damaged_chunk_of_a_shortened_file_costs_more_than_a_flush(runs):
    file = eventful_run(runs, max_file_bytes=65536).processes[0].file
    whole, at = file.read_bytes(), 12
    while at < len(whole):
        file.write_bytes(whole[: at + 20] + bytes([whole[at + 20] ^ 1]) + whole[at + 21 :])
        saved = sw.read_run(runs)
        assert saved.snapshot["compute"].count >= 9_901
        assert of_kind(saved, "damaged_file")
        assert of_kind(saved, "stall")
        at += 20 + struct.unpack_from("<I", whole, at + 8)[0]


def test_a_file_whose_start_is_damaged_still_keeps_to_its_limit(runs):
    job = Job(runs, max_file_bytes=65536)
    (file,) = runs.iterdir()
    with file.open("r+b") as opened:
        opened.seek(34)
        opened.write(b"\xff")
    for _ in range(100):
        assert job.steps(100, data=0.005, compute=0.095).recorder.flush()
    assert job.end().snapshot.steps.count == 10_000
    assert file.stat().st_size < 100_000


def test_a_lasting_slowdown_does_not_hide_a_later_one(runs):
    job = Job(runs, noise=0.02).steps(600, data=0.005, compute=0.095)
    job.steps(2000, data=0.015, compute=0.095).steps(300, data=0.015, compute=0.3)
    found = of_kind(job.steps(300, data=0.015, compute=0.095).end(), "slowdown")
    first, second = sorted(found, key=lambda finding: finding.onset_step)
    assert (first.section, first.end_step) == (("data",), None)
    assert second.section == ("compute",)
    assert [first.onset_step, second.onset_step, second.end_step] == pytest.approx(
        [600, 2600, 2900], abs=5
    )
    assert [first.ratio, second.ratio] == pytest.approx([1.1, 2.86], rel=0.03)


def test_one_step_with_another_measure_of_work_does_not_end_the_watch(runs):
    job = Job(runs).steps(300, {"tokens": 8}, compute=0.1)
    job.steps(1, {"tokens": 8, "flops": 1e9}, compute=0.1).steps(100, {"tokens": 8}, compute=0.14)
    assert only(job.end(), "slowdown").onset_step == 301


def test_the_time_while_recording_is_off_is_in_no_step(runs):
    job = Job(runs).steps(50, compute=0.1)
    job.recorder.set_enabled(False)
    job.clock.advance(600)
    job.recorder.flush()
    assert of_kind(sw.read_run(runs), "stall") == []
    job.recorder.set_enabled(True)
    steps = job.steps(50, compute=0.1).end().snapshot.steps
    assert (steps.count, steps.max_s) == (100, pytest.approx(0.1))


def test_a_large_counter_does_not_swallow_small_amounts_in_a_later_window(rec):
    rec.bump("bytes", 1e17)
    rec.reset()
    rec.bump("bytes", 0.5)
    assert rec.snapshot().counters == {"bytes": 0.5}
