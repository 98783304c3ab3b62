"""The warm-up and compilation stay out of every share, and in every total."""

import json

import pytest
from simulated import Job, of_kind, ranks_in_step
from support import REPOSITORY, row

import stepwatch as sw
from stepwatch import _core
from stepwatch._report.document import page
from stepwatch._report.ranks import rank_map

near = pytest.approx
STEP = {"data": 0.02, "forward": 0.03, "backward": 0.05}
TOKENS = {"tokens": 1000}
NOTE = "The share column covers the 40 steady steps, and the totals and calls cover all 51."


@pytest.fixture
def job(runs):
    """The first step takes minutes, mostly outside sections, and a later one compiles."""
    job = Job(runs).steps(1, TOKENS, data=30, forward=120, _=200).steps(29, TOKENS, **STEP)
    job.recorder.flush()
    return job.steps(1, TOKENS, forward__compile=60).steps(20, TOKENS, **STEP)


@pytest.fixture(params=["live", "saved"])
def snapshot(job, request):
    live = job.recorder.snapshot()
    return live if request.param == "live" else job.end().snapshot


def test_the_steady_steps_have_sums_of_their_own(snapshot):
    steps, steady = snapshot.steps, snapshot.steps.steady
    assert (steps.count, steps.split["forward",]) == (51, near(180 + 49 * 0.03))
    assert (steady.count, steady.total_s, steady.unattributed_s) == (40, near(4), 0)
    assert steady.split == {(name,): near(40 * seconds) for name, seconds in STEP.items()}
    assert (steady.max_s, steady.data_wait_s) == (near(0.1, rel=0.01), near(0.8))
    assert steady.tokens_per_s == near(10_000)


def test_the_tree_has_steady_shares_beside_whole_totals(snapshot):
    table = snapshot.format_table()
    assert NOTE in table
    assert row(table, "forward").split()[2:6] == ["30.0%", "███", "181", "s"]
    assert row(table, "compile").split()[3:6] == ["0.0%", "60.0", "s"]
    assert row(table, "unattributed").split()[2:] == ["0.0%", "200", "s"]
    assert table.index("backward") < table.index("forward")
    assert "data wait 20.0 ms per steady step" in table
    assert NOTE in snapshot._repr_html_()


def test_coverage_is_of_the_steady_steps(snapshot):
    assert snapshot.checks["wall_coverage"] == "passed"


def test_a_long_first_pass_does_not_hide_steps_that_sections_do_not_cover(runs):
    run = Job(runs).steps(1, forward=120).steps(40, forward=0.02, _=0.08).end()
    (finding,) = of_kind(run, "wall_coverage")
    assert finding.message.startswith("Sections cover 20.0% of the steady steps")


def test_the_exports_have_steady_shares(job):
    run = job.end()
    headline = "100 ms per step, 10,000 tokens/s, data wait 20.0 ms per step"
    assert headline in run.format_report(width=200)
    flat = run.snapshot.as_dict()
    assert (flat["share/forward"], flat["step/steady_count"]) == (near(0.3), 40)
    assert 'step_section_ratio{section="backward",depth="1"} 0.5\n' in sw.to_prometheus(run)
    steps = json.loads(run.to_json())["steps"]
    assert (steps["data_wait_s"], steps["steady"]["data_wait_s"]) == near((30.98, 0.8))
    html = page(run)
    assert NOTE in html
    assert "--share:0.3;" in html


def test_top_leaves_the_warm_up_behind(runs):
    job, live = Job(runs), _core.LiveJob(runs, "")

    def view():
        job.recorder.flush()
        live.refresh(0)
        return live.format(width=100, height=50, color=False, unicode=True)

    job.steps(1, forward=120).steps(2, **STEP)
    assert "all 3 steps" in view()
    job.steps(47, **STEP)
    assert "40 steady steps" in view()
    assert "30.0%" in row(view(), "forward")
    job.steps(1, forward__compile=60).steps(10, **STEP)
    assert row(view(), "forward").split()[1:] == ["30.0%", "███", "30.0", "ms", "30.0", "ms"]


def test_ranks_are_compared_by_their_steady_steps(runs):
    def compute(rank, step):
        return {"forward": 120 if (rank, step) == (0, 0) else (0.07, 0.09)[rank]}

    run = ranks_in_step(runs, 50, compute, world_size=2, work=lambda *_: TOKENS)
    spread = run.spread["forward",]
    assert (spread.least_s, spread.most_s, spread.slowest_rank) == (near(0.07), near(0.09), 1)
    report = run.format_report()
    assert "Each rank's times and rates cover its steady steps." in report
    assert row(report, "1").split()[-5:] == ["90.0", "ms", "10.0", "ms", "10,000"]
    assert rank_map(run)["cells"][0] == [(0, near(0.07)), (1, near(0.09))]


def test_steady_steps_bear_their_part_of_a_rollout_in_the_warm_up(runs):
    job = Job(runs).steps(1, rollout__env=4, optimizer=0.1).steps(39, optimizer=0.1)
    run = job.end()
    steady = run.snapshot.steps.steady
    assert steady.split == near({("rollout",): 3, ("rollout", "env"): 3, ("optimizer",): 3})
    assert steady.mean_s == near(run.snapshot.throughput.run.wall_s / 30) == near(0.2)


def test_a_window_has_its_own_steady_steps(job):
    job.recorder.reset()
    steps = job.steps(5, TOKENS, forward=0.2).recorder.snapshot().steps
    assert (steps.steady.count, steps.steady.tokens_per_s) == (5, near(5000))
    assert "steady" not in job.recorder.format_table()


def test_without_steady_steps_shares_are_of_all(runs):
    snapshot = Job(runs).steps(1, forward=0.9).steps(1, **STEP).end().snapshot
    assert snapshot.steps.steady is None
    assert "93.0%" in row(snapshot.format_table(), "forward")


def test_a_file_that_does_not_say_which_steps_are_steady_has_none():
    snapshot = sw.read_run(REPOSITORY / "tests" / "fixtures" / "format-1-ranks").snapshot
    assert snapshot.throughput.run.steps > 0
    assert snapshot.throughput.warmup.steps > 0
    assert snapshot.steps.steady is None
