"""What limits the steady state, and where the wall time went."""

import pytest
from doubles import ScriptedEvents
from simulated import Job, of_kind, only, ranks_in_step


@pytest.mark.parametrize(
    ("sections", "cause", "section", "gain"),
    [
        ({"data": 0.04, "compute": 0.06}, "input", ("data",), 1 / 0.6),
        ({"DataLoader": 0.01, "h2d": 0.03, "compute": 0.06}, "input", ("h2d",), 1 / 0.6),
        ({"forward__gc": 0.01, "forward__mlp": 0.09}, "gc", ("forward", "gc"), 1 / 0.9),
        ({"all_reduce": 0.05, "compute": 0.05}, "communication", ("all_reduce",), 2),
        ({"checkpoint": 0.025, "compute": 0.1}, "checkpoints", ("checkpoint",), 1.25),
        ({"_": 0.03, "compute": 0.07}, "unattributed", None, 1 / 0.7),
    ],
)
def test_the_limit_is_named_with_the_most_to_gain(runs, sections, cause, section, gain):
    finding = only(Job(runs).steps(50, **sections).end(), "bottleneck")
    assert (finding.cause, finding.section) == (cause, section)
    assert finding.ratio == pytest.approx(gain)


def test_padding_is_a_limit_on_what_depends_on_the_batch(runs):
    job = Job(runs).steps(50, {"tokens": 50, "padded_tokens": 100}, forward=0.08, optimizer=0.02)
    finding = only(job.end(), "bottleneck")
    assert (finding.cause, finding.ratio) == ("padding", pytest.approx(1 / 0.6))


def test_a_healthy_run_gets_one_finding_and_its_warm_up_does_not_count(runs):
    job = Job(runs, noise=0.03).steps(1, data=1, compile=1).steps(100, data=0.002, compute=0.1)
    run = job.end()
    assert [(each.kind, each.severity) for each in run.findings] == [("all_clear", "info")]
    assert "\n\nNo fault was found in 91 steady steps" in run.format_report()


def test_too_few_steps_or_no_sections_give_no_verdict(tmp_path):
    assert Job(tmp_path / "few").steps(5, data=0.1).end().findings == []
    assert Job(tmp_path / "bare").steps(100, _=0.1).end().findings == []


def device_steps(job, device_s, **host):
    """Its clock stands still while it is idle, so the steps keep the host's times."""
    device = ScriptedEvents()
    for _ in range(50):
        with job.recorder.section("forward", device=device):
            device.launch(device_s)
        device.run_all()
        job.steps(1, **host)
    return job.end()


def test_input_that_a_busy_device_hides_is_no_limit(runs):
    assert of_kind(device_steps(Job(runs), 0.1, data=0.04, sync=0.06), "bottleneck") == []


def test_a_device_left_without_work_points_at_the_host(runs):
    finding = only(device_steps(Job(runs), 0.04, metrics=0.1), "bottleneck")
    assert (finding.cause, finding.ratio) == ("host", pytest.approx(2.5))


def test_a_device_that_only_keeps_up_with_launches_points_at_them(runs):
    job, device = Job(runs), ScriptedEvents()
    job.recorder.configure(flops_per_step=2e9, peak_flops=1e12)
    for _ in range(50):
        with job.recorder.section("forward", device=device):
            device.launch(0.1)
            job.clock.advance(0.1)
        device.run_all()
        job.recorder.step()
    assert only(job.end(), "bottleneck").cause == "launch"


def test_a_wait_for_a_straggler_is_not_put_on_the_network(runs):
    run = ranks_in_step(runs, 50, lambda rank, _: {"compute": 0.2 if rank == 1 else 0.1})
    assert [(each.kind, each.rank) for each in run.findings] == [("straggler", 1)]


def test_goodput_splits_the_wall_time(runs):
    job = Job(runs)
    job.clock.advance(20)
    job.recorder.begin_step()
    job.steps(1, compute__compile=9, compute=0.1).steps(199, compute=0.1).steps(1, compute=10.1)
    job.spend("eval", 7)
    job.recorder.begin_step()
    job.steps(99, compute=0.1).steps(1, compute=0.1, checkpoint=2).steps(100, compute=0.15)
    job.clock.advance(3)
    goodput = job.end().goodput
    parts = ("productive", "startup", "evaluation", "checkpoints", "stalls", "slowdowns", "other")
    seconds = [getattr(goodput, f"{part}_s") for part in parts]
    assert seconds == pytest.approx([40.1, 29, 7, 2, 10, 5, 3], abs=0.15)
    assert sum(seconds) == pytest.approx(goodput.wall_s) == pytest.approx(96.1)
    assert goodput.share == pytest.approx(40.1 / 96.1, abs=0.002)


def test_a_rank_that_stops_early_is_not_productive_after_that(runs):
    Job(runs, rank=0, world_size=2).steps(20, compute=1).end()
    goodput = Job(runs, rank=1, world_size=2).steps(40, compute=1).end().goodput
    assert (goodput.productive_s, goodput.other_s) == pytest.approx((30, 10), abs=0.5)


def test_there_is_no_all_clear_while_a_rank_is_missing(runs):
    assert of_kind(Job(runs, rank=0, world_size=2).steps(50, compute=1).end(), "all_clear") == []
    assert of_kind(Job(runs, rank=1, world_size=2).steps(50, compute=1).end(), "all_clear")


def test_the_section_inside_a_stage_that_has_most_of_it_is_named(runs):
    job = Job(runs).steps(50, data__read=0.05, data__collate=0.002, compute=0.05)
    assert only(job.end(), "bottleneck").section == ("data", "read")
