"""What `compare_runs` finds in simulated runs."""

import json
import math
import threading

import pytest
from doubles import ScriptedEvents
from other_machine import disguise
from simulated import Job, only, ranks_in_step
from staged import Loop
from support import kinds, near

import stepwatch as sw

TOKENS = {"tokens": 1000}


@pytest.fixture
def base(tmp_path):
    return tmp_path / "base"


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


def steady(folder, count=60, work=TOKENS, **sections):
    return Job(folder).steps(count, work, **(sections or {"forward": 0.1})).end()


def by_path(result):
    return {section.path: section for section in result.sections}


def test_a_nested_section_explains_the_change(base, new):
    same = {"data": 0.01, "forward__attention": 0.03, "_": 0.01}
    result = sw.compare_runs(
        steady(base, forward__mlp=0.05, **same), steady(new, forward__mlp=0.07, **same)
    )
    assert (result.verdict, result.unit, result.gate, result.findings) == (
        "slower",
        "token",
        None,
        [],
    )
    step, token = result.per_step, result.per_token
    assert (step.baseline_s, step.candidate_s, step.ratio) == near((0.1, 0.12, 1.2))
    assert (token.baseline_s, *token.interval) == pytest.approx((1e-4, 1.2, 1.2))
    assert result.per_sample is None
    assert [section.path for section in result.sections] == [
        ("forward",),
        ("forward", "mlp"),
        ("forward", "attention"),
        ("data",),
    ]
    assert result.cause.section == ("forward", "mlp")
    words = "20.0 ms more. `forward > mlp` accounts for 100% of the difference (from 50.0"
    assert words in result.cause.message


def test_swapping_the_runs_inverts_the_result(base, new):
    first = Job(base, noise=0.05).steps(200, forward=0.1).end()
    second = Job(new, noise=0.1).steps(90, forward=0.15).end()
    there, back = sw.compare_runs(first, second), sw.compare_runs(second, first)
    assert (there.verdict, back.verdict, there.unit) == ("slower", "faster", "step")
    assert back.per_step.interval == pytest.approx([1 / x for x in there.per_step.interval[::-1]])
    assert back.cause.section == ("forward",)
    assert " less. " in back.cause.message


def test_new_and_vanished_sections_are_absent_on_one_side(base, new):
    result = sw.compare_runs(
        steady(base, forward=0.05, unfused=0.02), steady(new, forward=0.05, fused=0.05)
    )
    fused, unfused = by_path(result)["fused",].host, by_path(result)["unfused",].host
    assert (fused.baseline_s, fused.ratio, fused.difference_s) == (None, None, near(0.05))
    assert (unfused.candidate_s, unfused.ratio, unfused.difference_s) == (None, None, near(-0.02))
    assert (
        "It is new. On the other hand, `unfused` is gone, and took 20.0 ms." in result.cause.message
    )


def test_a_section_that_moved_to_another_thread_is_not_gone(base, new):
    job = Job(new)
    (worker := threading.Thread(target=job.recorder.add, args=("decode", 0.02))).start()
    worker.join()
    before, after = steady(base, decode=0.02, forward=0.05), job.steps(80, forward=0.05).end()
    result = sw.compare_runs(before, after)
    assert [each.path for each in result.sections if each.moved] == [("decode",)]
    assert "It has moved from the loop to workers" in result.cause.message
    assert "gone" not in result.format_report()
    assert "It has moved into the loop" in sw.compare_runs(after, before).cause.message


def test_the_parts_add_up_to_the_steps_change(base, new):
    job = Job(new, noise=0.1)
    for step in range(80):
        job.recorder.add("elsewhere", 0.5)
        if step % 20 == 0:
            job.spend("forward__checkpoint", 1)
        job.steps(1, forward__mlp=0.06, _=0.004)
    result = sw.compare_runs(steady(base, data=0.01, forward=0.05, _=0.002), job.end())
    top = [s.host.difference_s for s in result.sections if len(s.path) == 1 and not s.aside]
    rest = result.unattributed.difference_s - result.overlap.difference_s
    assert result.overlap.difference_s > 0.4
    assert sum(top) + rest == near(result.per_step.difference_s)


def test_a_larger_batch_is_judged_by_the_token(base, new):
    doubled = steady(new, work={"tokens": 2000}, forward=0.18)
    result = sw.compare_runs(steady(base), doubled, fail_above_percent=5)
    assert (result.per_step.ratio, result.per_token.ratio) == pytest.approx((1.8, 0.9))
    assert (result.verdict, result.gate) == ("faster", "passed")
    assert "tokens in a step differ by +100.0%" in only(result, "work_differs").message


def test_samples_serve_when_one_run_has_no_tokens(base, new):
    result = sw.compare_runs(
        steady(base, work={"tokens": 9, "samples": 4}), steady(new, work={"samples": 4})
    )
    assert (result.unit, result.per_token, result.verdict) == ("sample", None, "same")
    assert "Only the baseline counts tokens" in only(result, "work_differs").message


def test_the_warm_up_is_left_out_however_long_it_is(base, new):
    compiling = Job(new).steps(1, forward=30).steps(39, forward=0.2).steps(260, forward=0.1).end()
    usual = steady(base, 300)
    result = sw.compare_runs(usual, compiling, fail_above_percent=0)
    assert (result.verdict, result.gate, result.cause) == ("same", "passed", None)
    assert (result.baseline.warmup_steps, result.candidate.warmup_steps) == (10, 40)
    assert (result.baseline.steps, result.candidate.steps) == (290, 260)
    assert "40 are left out" in only(result, "long_warmup").message
    given = sw.compare_runs(usual, compiling, warmup=20)
    assert given.per_step.candidate_s == near((20 * 0.2 + 260 * 0.1) / 280)


def test_a_slow_half_and_a_late_slowdown_are_no_warm_up(base, new, tmp_path):
    usual = steady(base, 300)
    early = Job(new).steps(150, forward=0.2).steps(150, forward=0.1).end()
    assert sw.compare_runs(usual, early).candidate.warmup_steps == 10
    late = Job(tmp_path / "late").steps(150, forward=0.1).steps(150, forward=0.2).end()
    result = sw.compare_runs(usual, late)
    assert result.per_step.ratio == pytest.approx((140 + 2 * 150) / 290)
    assert only(result, "slowdown").message.startswith("In the candidate: ")
    assert "drift" in kinds(result)


def test_a_configured_warm_up_is_used(base, new):
    job = Job(new)
    job.recorder.configure(warmup=2)
    result = sw.compare_runs(steady(base), job.steps(22, forward=0.1).end())
    assert (result.candidate.warmup_steps, result.verdict) == (2, "same")


def test_ranks_in_lockstep_count_once(tmp_path):
    def compared(world_size):
        runs = [
            ranks_in_step(
                tmp_path / f"{world_size}-{scale}",
                100,
                lambda _rank, step, scale=scale: {"forward": scale * (1 + math.sin(step**2) / 9)},
                world_size=world_size,
                work=lambda _rank, _step: TOKENS,
            )
            for scale in (0.1, 0.12)
        ]
        return sw.compare_runs(*runs)

    one, eight = compared(1), compared(8)
    assert one.per_step.margin_s > 1e-3
    assert eight.per_step.interval == pytest.approx(one.per_step.interval)
    assert eight.per_token.baseline_s == pytest.approx(one.per_token.baseline_s / 8)
    assert (eight.baseline.steps, eight.baseline.world_size) == (90, 8)


def test_each_attempt_of_a_rank_warms_up(base, new):
    for _ in range(2):
        restarted = Job(new, rank=0).steps(5, forward=0.3).steps(45, TOKENS, forward=0.1).end()
    result = sw.compare_runs(steady(base), restarted)
    assert (result.candidate.steps, result.candidate.warmup_steps) == (80, 20)
    assert (result.verdict, result.per_token.ratio) == ("same", pytest.approx(1))


def test_a_running_job_is_compared_as_it_was_read(base, new):
    job = Job(new).steps(50, forward=0.1)
    job.recorder.flush()
    so_far = sw.read_run(new)
    job.steps(50, forward=0.3).end()
    result = sw.compare_runs(steady(base), so_far)
    assert (result.candidate.steps, result.verdict) == (40, "same")
    assert "incomplete" in kinds(result)


def test_steps_that_were_merged_on_disk_still_count(base, new):
    job = Job(new, max_file_bytes=65536)
    for _ in range(40):
        job.steps(500, TOKENS, forward=0.11).recorder.flush()
    long = job.end()
    assert long.processes[0].read_steps()[0].count > 1
    result = sw.compare_runs(steady(base), long)
    assert result.per_token.interval == pytest.approx((1.1, 1.1))
    assert result.candidate.steps + result.candidate.warmup_steps == 20000


def test_an_occasional_checkpoint_does_not_hide_a_change(base, new):
    job = Job(new)
    for _ in range(2):
        job.steps(54, forward=0.11).steps(1, forward=0.11, forward__checkpoint=20)
    result = sw.compare_runs(steady(base), job.end(), fail_above_percent=5)
    assert (result.gate, result.per_step.ratio) == ("failed", pytest.approx(1.1))
    checkpoint = by_path(result)["forward", "checkpoint"]
    assert (checkpoint.aside, checkpoint.host.candidate_s) == (True, near(0.4))
    assert by_path(result)["forward",].host.candidate_s == near(0.11)
    assert "outside the step time" in result.format_report()


def with_evaluation_between_steps(folder, seconds):
    loop = Loop(folder)
    for _ in range(6):
        loop.train(10).outside("eval/forward", seconds)
    return loop.train(10).end()


def test_slower_evaluation_between_steps_is_shown_and_warned_of(base, new):
    before = with_evaluation_between_steps(base, 0.1)
    after = with_evaluation_between_steps(new, 0.5)
    result = sw.compare_runs(before, after, fail_above_percent=5)
    assert (result.gate, result.per_step.ratio) == ("passed", pytest.approx(1))
    for path in [("eval",), ("eval", "forward")]:
        section = by_path(result)[path]
        assert section.aside
        assert (section.time.baseline_s, section.time.candidate_s) == near((0.01, 0.05))
    warning = only(result, "slower_outside_steps")
    assert warning.section == ("eval",)
    assert "took 3.00 s in the candidate, against 600 ms in the baseline" in warning.message
    assert "slower_outside_steps" not in kinds(sw.compare_runs(after, before))


def test_a_slower_evaluation_after_the_last_step_is_warned_of(tmp_path):
    def record(name, steps, seconds):
        return Loop(tmp_path / name).train(steps).outside("eval", seconds).end()

    before = record("before", 200, 0.5)
    assert only(sw.compare_runs(before, record("slower", 200, 2)), "slower_outside_steps")
    assert "slower_outside_steps" not in kinds(sw.compare_runs(before, record("short", 40, 0.5)))


@pytest.mark.parametrize("steps_later", [0, 1])
def test_the_wait_for_another_ranks_checkpoint_is_left_out_too(tmp_path, steps_later):
    def record(name, seconds):
        jobs = [Job(tmp_path / name, rank=rank, world_size=3) for rank in range(3)]
        for step in range(100):
            if step % 20 == 15:
                jobs[0].spend("checkpoint", seconds)
            wait = seconds if step % 20 == 15 + steps_later else 0
            for job, own_wait in zip(jobs, [0, wait, wait], strict=True):
                job.steps(1, forward=0.02, communication=0.005 + own_wait)
        return [job.end() for job in jobs][-1]

    result = sw.compare_runs(record("before", 0.1), record("after", 1), fail_above_percent=5)
    assert (result.per_step.baseline_s, result.per_step.candidate_s) == near((0.025, 0.025))
    assert result.gate == "passed"
    assert only(result, "slower_outside_steps").section == ("checkpoint",)


def test_evaluation_in_every_step_is_the_work(base, new):
    result = sw.compare_runs(steady(base, evaluate=0.1), steady(new, evaluate=0.2))
    assert (result.per_step.ratio, result.cause.section) == (pytest.approx(2), ("evaluate",))


def on_a_device(folder, attention_s):
    """The host only launches, and then waits in `sync`. Device time arrives a flush late."""
    job, device = Job(folder), ScriptedEvents()
    for _ in range(50):
        for name, seconds in {"attention": attention_s, "mlp": 0.04}.items():
            with job.recorder.section(name, device=device):
                device.launch(seconds)
                job.clock.advance(0.001)
        job.steps(1, sync=attention_s + 0.04).recorder.flush()
        device.run_all()
        job.recorder.wait_for_devices()
    return job.end()


def test_device_time_explains_what_the_host_only_waits_for(base, new):
    result = sw.compare_runs(on_a_device(base, 0.03), on_a_device(new, 0.05))
    attention = by_path(result)["attention",]
    assert (attention.device.baseline_s, attention.device.candidate_s) == near((0.03, 0.05))
    assert attention.host.difference_s == near(0)
    assert by_path(result)["sync",].device is None
    assert "`attention`, on the device, accounts for 100%" in result.cause.message
    assert "on the device  " in result.format_report()


@pytest.mark.parametrize(
    ("settings", "kind", "words"),
    [
        ({"device": "H100 SXM"}, "hardware_differs", "H100"),
        ({"devices": 8}, "hardware_differs", "8 x "),
        ({"convention": "8N"}, "convention_differs", "`6N` in the baseline, `8N` in the candidate"),
        ({"dtype": "tf32"}, "dtype_differs", "`bf16` in the baseline, `tf32` in the candidate"),
    ],
)
def test_another_set_up_is_warned_of(base, new, settings, kind, words):
    usual = {"flops_per_token": 1e9, "device": "A100-SXM4-80GB", "dtype": "bf16"}
    jobs = [Job(base), Job(new)]
    for job, own in zip(jobs, [{}, settings], strict=True):
        job.recorder.configure(**(usual | {"convention": "6N"} | own))
    result = sw.compare_runs(*(job.steps(40, TOKENS, forward=0.1).end() for job in jobs))
    assert kinds(result) == [kind]
    assert result.findings[0].severity == "warning"
    assert words in result.findings[0].message
    assert "candidate's MFU basis: " in result.format_report()


def test_another_machine_is_warned_of(base, new):
    usual = steady(base)
    disguise(steady(new).processes[0], "device")
    warning = only(sw.compare_runs(usual, sw.read_run(new)), "hardware_differs")
    device = usual.processes[0].device
    assert f"`{device}` in the baseline, `{device[:-1]}~` in the candidate" in warning.message


def test_another_world_size_and_the_same_run_are_warned_of(base, new):
    alone = steady(base)
    four = ranks_in_step(new, 40, lambda _rank, _step: {"forward": 0.09})
    warning = only(sw.compare_runs(alone, four), "world_size_differs")
    assert "`1` in the baseline, `4` in the candidate" in warning.message
    assert kinds(sw.compare_runs(alone, alone)) == ["same_run"]


@pytest.mark.parametrize(
    ("seconds", "noise", "gate"),
    [
        (0.104, 0, "passed"),
        (0.105, 0, "passed"),
        (0.106, 0, "failed"),
        (0.107, 0.3, "inconclusive"),
    ],
)
def test_the_gate_fails_only_beyond_the_limit_and_the_noise(base, new, seconds, noise, gate):
    candidate = Job(new, noise=noise).steps(60, forward=seconds).end()
    assert sw.compare_runs(steady(base), candidate, fail_above_percent=5).gate == gate


@pytest.mark.parametrize(
    ("steps", "words"), [(1, "ended within its warm-up"), (29, "has 19 steps after 10 of warm-up")]
)
def test_too_few_steps_give_figures_but_no_judgement(base, new, steps, words):
    result = sw.compare_runs(steady(base), steady(new, steps, slow=0.3), fail_above_percent=5)
    assert (result.gate, result.verdict, result.cause) == ("too_few_steps", "inconclusive", None)
    assert (result.per_step.ratio, result.per_step.interval) == (pytest.approx(3), None)
    assert [section.host.margin_s for section in result.sections] == [None, None]
    assert words in only(result, "too_few_steps").message


def test_steps_that_take_no_time_have_no_ratio(base, new):
    result = sw.compare_runs(steady(base, forward=0), steady(new), fail_above_percent=5)
    assert (result.per_step.ratio, result.gate) == (None, "inconclusive")
    assert json.loads(result.to_json())["per_step"]["ratio"] is None
    assert "nan" not in result.format_report()


def test_bad_input_names_its_cause(base, new):
    usual, stepless = steady(base), Job(new, run_id="idle")
    stepless.spend("forward", 1)
    with pytest.raises(sw.Error, match="the candidate, run idle, has no steps"):
        sw.compare_runs(usual, stepless.end())
    for option in [{"fail_above_percent": -1}, {"fail_above_percent": math.nan}, {"warmup": -1}]:
        with pytest.raises(ValueError, match=next(iter(option))):
            sw.compare_runs(usual, usual, **option)
    usual.processes[0].file.unlink()
    with pytest.raises(sw.Error, match=str(base)):
        sw.compare_runs(usual, usual)


@pytest.mark.parametrize("generated", [{}, {"tokens": 2}])
def test_prefill_and_decode_tokens_stand_in_for_tokens(tmp_path, generated):
    small = {"prefill_tokens": 8, "decode_tokens": 2} | generated
    result = sw.compare_runs(
        Job(tmp_path / "small").steps(50, small, forward=0.1).end(),
        Job(tmp_path / "large").steps(50, {"prefill_tokens": 80}, forward=0.2).end(),
        fail_above_percent=5,
    )
    assert (result.unit, result.verdict, result.gate) == ("token", "faster", "passed")
    assert result.per_token.ratio == near(0.25)
    assert [finding.severity for finding in result.findings] == ["info"]
