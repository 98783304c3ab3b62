"""A run's text report: the answer, and then short tables that add up."""

import re

import pytest
from simulated import Job
from simulated_stacks import SampledJob
from staged import Loop
from support import STEPWATCH
from support import run as run_command


def table(report, heading):
    """Each row's name and share."""
    rows = report[report.index(f"\n{heading} ") :].split("\n\n")[0].splitlines()[2:]
    found = [re.match(r"(.*?) +(-?[\d.]+)%", row) for row in rows]
    return {row[1]: float(row[2]) for row in found}


def test_the_answer_is_between_the_headline_and_the_tables(runs):
    job = Job(runs).steps(200, data=0.04, compute=0.06).steps(100, data=0.04, compute=0.08)
    headline, answer, tables = repr(job.end()).split("\n\n")[:3]
    assert "290 steady steps" in headline
    assert re.fullmatch(
        r"What to fix, largest gain first\n"
        r"1\. Data loading is a bottleneck.*\n   Add loader workers .*\n"
        r"2\. Steps are 20% slower .*6\.4%\s+of\s+the\s+loop's\s+time\.\n   Compare `compute` .*",
        answer,
        re.S,
    )
    assert "section " in tables


def test_the_answer_fits_a_screen_and_the_rest_follows_the_tables(runs):
    job = Job(runs).steps(50, compute=0.1)
    for number in range(8):
        job.steps(1, **{f"upload{number}": 10 + number}).steps(20, compute=0.1)
    run = job.end()
    above, _, below = repr(run).partition("\nThe share column")
    assert len(above.splitlines()) <= 24
    assert re.search(r"See below the tables for \d smaller findings", above)
    assert re.findall(r"was\s+in\s+`upload(\d)`", above + below) == list("76543210")
    assert re.findall(r"^(\d)\. ", above + below, re.M) == list("12345678")
    assert "\n8. " in run.format_report(all=True).partition("\nThe share column")[0]


def test_episodes_with_one_cure_are_one_thing_to_fix(runs):
    job = Job(runs).steps(50, compute=0.1)
    for seconds in (5, 7, 6):
        job.steps(1, upload=seconds).steps(19, compute=0.1)
    run = job.end()
    assert "It also happened at steps 50 and 90." in " ".join(repr(run).split())
    assert "\n2. " not in repr(run)
    assert "\n3. " in run.format_report(all=True)


def test_small_rows_are_folded_and_the_shares_still_add_up(runs):
    small = {f"small{number}": 0.0003 for number in range(10)}
    run = Job(runs).steps(30, compute=0.097, **small).end()
    assert table(repr(run), "section") == {"step": 100, "├ compute": 97, "└ 10 more": 3}
    assert run.format_report(all=True).count("small") == 10
    assert run_command(STEPWATCH, "report", runs, "--all").stdout.count("├ small") == 10


def test_a_row_with_no_share_of_the_steady_steps_stays_if_it_took_long(runs):
    run = Job(runs).steps(1, compile=5).steps(30, compute=0.1).end()
    assert any(name.endswith("compile") for name in table(repr(run), "section"))


def test_a_table_has_a_longest_length(runs):
    job = Job(runs).steps(12, **{f"part{number}": 0.01 for number in range(100)})
    for number in range(100):
        job.recorder.bump(f"count{number}")
    snapshot = job.recorder.snapshot()
    report = repr(job.end())
    rows = table(report, "section")
    assert (len(rows), rows["└ 76 more"], sum(rows.values())) == (26, 76, 200)
    assert report.count(" counter") == 24
    assert snapshot.format_table().count("part") == 50
    assert snapshot.format_table(all=True).count("part") == 100


def test_the_gaps_add_up_to_the_unattributed_time(runs):
    loop = Loop(runs)
    for _ in range(30):
        loop.train(loss=0.002).clock.advance(0.001)
        loop.stage("data", 0.001)
    rows = {name.strip("├└ "): share for name, share in table(repr(loop.end()), "section").items()}
    assert rows["elsewhere"] == pytest.approx(100 / 34, abs=0.1)
    parts = rows["between forward and backward"] + rows["elsewhere"]
    assert parts == pytest.approx(rows["unattributed"], abs=0.11)


def test_the_hottest_lines_are_few_and_add_up(runs):
    parts = [("forward", 0.005, f"layer@model.py:{line}") for line in range(1, 13)]
    run = SampledJob(runs).run(100, *parts, ("backward", 0.04, "train@train.py:9")).end()
    rows = table(repr(run), "hottest lines")
    assert (len(rows), list(rows)[-1]) == (9, "other lines")
    assert next(iter(rows.items())) == ("train (train.py:9)", pytest.approx(40, abs=3))
    assert sum(rows.values()) == pytest.approx(100, abs=0.5)
    assert len(table(run.format_report(all=True), "hottest lines")) == 13
