"""Everything takes the same steps for the warm-up, live and from a file."""

import pytest
from simulated import Job, of_kind, only, ranks_in_step

import stepwatch as sw


def job_with(folder, warmup, **options):
    job = Job(folder, **options)
    job.recorder.configure(warmup=warmup)
    return job


def kinds(findings):
    return [finding.kind for finding in findings]


@pytest.mark.parametrize(("setting", "steps"), [(None, 10), (2, 2), (40, 40)])
def test_every_figure_follows_the_setting(runs, setting, steps):
    job = job_with(runs, setting).steps(steps, data=0.9, compute=0.1)
    live = job.steps(30, data=0.025, compute=0.075).recorder.diagnose()
    run = job.end()
    assert "30 steady steps after the warm-up: 100 ms per step" in repr(run)
    assert run.goodput.startup_s == pytest.approx(steps * 0.9)
    assert sw.compare_runs(run, run).baseline.warmup_steps == steps
    for finding, *others in (live, run.findings):
        assert [each.kind for each in others] == ["low_goodput"]
        assert finding.evidence == pytest.approx({"share": 0.25, "step_s": 0.1})


@pytest.mark.parametrize(("warmup", "found"), [(10, ["slowdown"]), (150, ["all_clear"])])
def test_a_rise_in_the_warm_up_is_no_slowdown(runs, warmup, found):
    job = job_with(runs, warmup).steps(100, compute=0.1).steps(200, compute=0.2)
    assert kinds(job.recorder.diagnose()) == kinds(job.end().findings) == found


@pytest.mark.parametrize(("at", "spikes"), [(9, []), (10, [(10, ("data",))])])
def test_spikes_begin_with_the_first_step_after_it(runs, at, spikes):
    job = Job(runs).steps(1, compute=0.19).steps(at - 1, compute=0.1)
    run = job.steps(1, data=0.3, compute=0.1).steps(40, compute=0.1).end()
    assert [(each.onset_step, each.section) for each in of_kind(run, "spike")] == spikes


@pytest.mark.parametrize("first_s", [0.1, 1])
def test_a_slowdown_soon_after_it_is_no_all_clear(runs, first_s):
    job = Job(runs).steps(3, compute=first_s).steps(18, compute=0.1).steps(20, compute=0.2)
    (finding,) = job.end().findings
    assert (finding.onset_step, finding.evidence["before_s"]) == (21, pytest.approx(0.1))


def test_a_slow_warm_up_hides_no_later_spike(runs):
    job = Job(runs).steps(10, compute=1).steps(10, compute=0.1).steps(1, compute=0.3)
    assert only(job.steps(10, compute=0.1).end(), "spike").onset_step == 20


@pytest.mark.parametrize(("warmup", "stragglers"), [(10, [1]), (30, [])])
def test_a_rank_that_is_slow_only_in_the_warm_up_is_no_straggler(runs, warmup, stragglers):
    fast, slow = (job_with(runs, warmup, rank=rank, world_size=2) for rank in range(2))
    fast.steps(30, compute=0.1, barrier=0.11).steps(30, compute=0.1, barrier=0.01).end()
    run = slow.steps(30, compute=0.2, barrier=0.01).steps(30, compute=0.1, barrier=0.01).end()
    assert [finding.rank for finding in of_kind(run, "straggler")] == stragglers


@pytest.mark.parametrize(("warmup", "at"), [(10, 2), (10, 7), (100, 50), (0, 2)])
def test_a_stall_in_the_warm_up_is_reported(runs, warmup, at):
    job = job_with(runs, warmup).steps(at, compute=0.1)
    with job.recorder.section("data"):
        job.clock.advance(30)
        job.recorder.flush()
        assert kinds(job.recorder.diagnose()) == ["stall"]
        assert only(sw.read_run(runs), "stall").severity == "error"
    run = job.steps(120, compute=0.1).end()
    assert (only(run, "stall").onset_step, only(run, "stall").section) == (at, ("data",))
    assert (run.goodput.stalls_s, run.goodput.startup_s) == pytest.approx((30, 0), abs=1e-6)


def test_a_slow_step_in_the_warm_up_hides_no_stall_after_it(runs):
    job = Job(runs).steps(7, compute=0.1).steps(1, compute=2.5).steps(1, compute=30)
    assert only(job.steps(20, compute=0.1).end(), "stall").onset_step == 8


@pytest.mark.parametrize("steps", [13, 16, 20])
def test_a_short_run_has_its_bottleneck(runs, steps):
    run = Job(runs).steps(steps, data=0.04, compute=0.06).end()
    assert only(run, "bottleneck").evidence["share"] == pytest.approx(0.4)


def test_a_short_run_does_not_put_its_straggler_on_the_network(runs):
    run = ranks_in_step(runs, 13, lambda rank, _: {"compute": 0.2 if rank == 1 else 0.1})
    assert [(each.kind, each.rank) for each in run.findings] == [("straggler", 1)]


@pytest.mark.parametrize(("every", "steps", "served"), [(10, 13, 13), (1, 15, 6 / 5)])
def test_a_short_run_spreads_evaluation_over_the_steps_that_it_serves(runs, every, steps, served):
    job = Job(runs)
    for step in range(steps):
        if step > 0 and step % every == 0:
            job.spend("eval", 1)
            job.recorder.begin_step()
        job.steps(1, compute=0.1)
    assert only(job.end(), "bottleneck").evidence["share"] == pytest.approx(1 / (1 + served * 0.1))


@pytest.mark.parametrize(("steps", "found"), [(5, []), (19, []), (20, ["all_clear"])])
def test_the_all_clear_needs_ten_steady_steps(runs, steps, found):
    assert kinds(Job(runs).steps(steps, compute=0.1).end().findings) == found


def test_a_restart_has_its_own_warm_up_in_a_comparison(runs):
    job_with(runs, 4, rank=0).steps(4, compute=1).steps(30, compute=0.1).end()
    run = job_with(runs, 20, rank=0).steps(20, compute=1).steps(30, compute=0.1).end()
    result = sw.compare_runs(run, run)
    assert (result.baseline.steps, result.per_step.baseline_s) == (60, pytest.approx(0.1))


@pytest.mark.parametrize(
    ("spike_at", "rise_at", "found"),
    [(None, 30, ["all_clear"]), (None, 31, ["slowdown"]), (26, 31, ["slowdown"])],
)
def test_a_long_warm_up_hides_no_slowdown_just_after_it(runs, spike_at, rise_at, found):
    job = job_with(runs, 30)
    for step in range(200):
        job.steps(1, compute=0.4 if step == spike_at else 0.1 if step < rise_at else 0.2)
    assert [kind for kind in kinds(job.end().findings) if kind != "spike"] == found


def test_a_run_that_ends_in_its_warm_up_says_so_and_has_its_start_up(runs):
    run = Job(runs).steps(3, compute=0.3).steps(2, compute=0.02).end()
    assert run.goodput.startup_s == pytest.approx(3 * 0.28)
    assert "run more steps or lower the `warmup` setting" in run.format_report(width=200)


@pytest.mark.parametrize(("seconds", "found"), [(0.3, ["all_clear", "spike"]), (2, ["spike"])])
def test_a_spike_that_costs_much_of_the_run_is_no_all_clear(runs, seconds, found):
    job = Job(runs).steps(30, compute=0.1).steps(1, compute=seconds).steps(30, compute=0.1)
    assert sorted(kinds(job.end().findings)) == found
