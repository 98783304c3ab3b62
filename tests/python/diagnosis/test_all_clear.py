"""What is said when nothing is found, and what takes its place beside a large loss."""

import re

import pytest
from simulated import Job, only
from simulated_stacks import SampledJob

USUAL = {"forward": 0.04, "backward": 0.06}


def live_and_saved(job):
    return job.recorder.diagnose(), job.end().findings


def test_it_says_what_the_time_goes_to_and_what_was_checked(runs):
    job = Job(runs).steps(60, data=0.002, forward=0.036, backward=0.062)
    for (finding,) in live_and_saved(job):
        assert finding.message == (
            "No fault was found in 50 steady steps of 100 ms each. The step time goes to "
            "`backward` (62%), `forward` (36%) and the rest (2%). Checked: slowdowns, spikes, "
            "hangs and waits for input."
        )


def test_it_says_what_could_not_be_checked(runs):
    message = only(Job(runs).steps(25, **USUAL).end(), "all_clear").message
    assert message.endswith(
        "Checked: spikes and hangs. "
        "Not checked: slowdowns (too few steps) and waits for input (not measured)."
    )


def test_its_shares_add_up_where_each_would_round_up(runs):
    run = Job(runs).steps(60, a=0.0336, b=0.0336, c=0.0328).end()
    assert sum(map(int, re.findall(r"\((\d+)%\)", only(run, "all_clear").message))) == 100


def test_it_names_the_hottest_lines(runs):
    parts = [("forward", 0.03, "attend@model.py:7"), ("backward", 0.07, "train@train.py:9")]
    for (finding,) in live_and_saved(SampledJob(runs).run(100, *parts)):
        assert re.search(
            r"are train \(train.py:9\) with .* and attend \(model.py:7", finding.message
        )
        assert [frame.share for frame in finding.frames] == pytest.approx([0.7, 0.3], abs=0.03)


def after_a_long_set_up(job):
    job.clock.advance(60)
    job.recorder.begin_step()
    return job.steps(60, **USUAL)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda job: job.steps(1, compile=4).steps(60, **USUAL), "compilation took 4.00 s (40%)"),
        (lambda job: job.steps(10, forward=1).steps(60, **USUAL), "the warm-up took 9.00 s (56%)"),
        (after_a_long_set_up, "took 60.0 s (91%)"),
    ],
)
def test_a_large_loss_that_has_no_other_finding_takes_its_place(runs, program, words):
    for (finding,) in live_and_saved(program(Job(runs))):
        assert (finding.kind, finding.severity) == ("low_goodput", "info")
        assert words in finding.message
        assert "No fault was found" in finding.message


def test_the_advice_on_such_a_loss_follows_it_and_the_steps_get_their_own_paragraph(runs):
    run = after_a_long_set_up(Job(runs)).end()
    advice = only(run, "low_goodput").advice
    in_text = [" ".join(each.split()) for each in run.format_report().split("\n\n")]
    on_page = re.findall(r"<p>(?:<b>.*?</b> )?(.*?)</p>", run.to_html())
    for paragraphs in (in_text, on_page):
        (at,) = [at for at, each in enumerate(paragraphs) if each.startswith("Productive steps")]
        assert paragraphs[at].endswith(f"start-up took 60.0 s (91%). {advice}")
        assert paragraphs[at + 1].startswith("The steps themselves were also checked. No fault")


def test_such_a_loss_is_told_beside_a_bottleneck_and_above_the_tables(runs):
    run = Job(runs).steps(1, compile=60).steps(60, data=0.05, compute=0.05).end()
    assert [each.kind for each in run.findings] == ["bottleneck", "low_goodput"]
    assert "No fault" not in repr(run)
    assert repr(run).index("compilation took 60.0 s") < repr(run).index("section ")


def test_the_seconds_that_any_job_takes_to_start_are_no_large_loss(runs):
    job = Job(runs)
    job.clock.advance(4)
    job.recorder.begin_step()
    for found in live_and_saved(job.steps(20, **USUAL)):
        assert [each.kind for each in found] == ["all_clear"]


def test_it_is_not_beside_recompilations_that_take_most_of_the_loop(runs):
    job = Job(runs).steps(20, **USUAL)
    for _ in range(8):
        job.steps(1, compile=2, **USUAL).steps(5, **USUAL)
    for found in live_and_saved(job):
        assert [(each.kind, each.section) for each in found] == [("spike", ("compile",))]


@pytest.mark.parametrize(("flops", "is_clear"), [(5e10, True), (5e11, False)])
def test_it_is_not_beside_a_figure_over_the_peak(runs, flops, is_clear):
    job = Job(runs)
    job.recorder.configure(peak_flops=1e12)
    for found in live_and_saved(job.steps(60, {"flops": flops}, **USUAL)):
        assert ("all_clear" in [each.kind for each in found]) == is_clear


def test_it_is_not_beside_shares_of_more_than_the_whole(runs):
    job = Job(runs)
    for _ in range(60):
        job.recorder.add("kernel", 0.5)
        job.steps(1, **USUAL)
    for found in live_and_saved(job):
        assert "all_clear" not in [each.kind for each in found]
