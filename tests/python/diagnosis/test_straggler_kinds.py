"""Groups of slow ranks, a different slow rank in each step, and what evening them out gains."""

import dataclasses
import json
import random

import pytest
from other_machine import disguise
from simulated import Job, of_kind, only, ranks_in_step
from simulated_device import Host, SimulatedStream
from simulated_pipeline import Pipelines
from simulated_sensors import with_sensors
from simulated_stacks import SampledJob, Thread

import stepwatch as sw


def passes(factor=1.0):
    return {"forward": 0.03 * factor, "backward": 0.06 * factor, "optimizer": 0.01}


def slow(ranks, factor=1.5):
    return lambda rank, _step: passes(factor if rank in ranks else 1)


def drawn(*key):
    return random.Random(str(key))


def gain_of(finding):
    return finding.evidence["gain"]


def test_one_slow_rank_gains_what_the_others_wait(runs):
    run = ranks_in_step(runs, 40, slow({5}), world_size=8, work=lambda *_: {"tokens": 8})
    (finding,) = run.findings
    assert (finding.cause, finding.rank, finding.ranks) == ("slower", 5, [5])
    assert gain_of(finding) == pytest.approx(0.155 / 0.11)
    assert finding.evidence["share_of_loop"] == pytest.approx(0.045 / 0.155)
    assert finding.message.endswith("Balancing the ranks would make the steps about 41% faster.")


def test_a_rank_with_a_task_of_its_own_is_not_told_to_swap_its_device(runs):
    run = ranks_in_step(runs, 40, lambda rank, _: passes() | {"log": 0.0001 if rank else 0.05})
    assert only(run, "straggler").advice.startswith("Look at what that rank does in `log`")


@pytest.mark.parametrize("at_once", [True, False])
def test_a_gain_that_needs_another_straggler_evened_out_says_so(runs, at_once):
    def compute(rank, step):
        is_slow = rank == 1 and (at_once or step < 40)
        is_starved = rank == 6 and (at_once or step >= 40)
        return passes(1.5 if is_slow else 1) | {"data": 0.047 if is_starved else 0.001}

    found = of_kind(ranks_in_step(runs, 80, compute, world_size=8, noise=0.02), "straggler")
    assert sorted(each.rank for each in found) == [1, 6]
    assert ["That includes balancing" in each.message for each in found] == [at_once] * 2


def test_more_work_has_to_be_done_by_some_rank(runs):
    def work(rank, _step):
        return {"tokens": 12 if rank == 1 else 8}

    (finding,) = ranks_in_step(runs, 40, slow({1}), work=work).findings
    assert (finding.cause, finding.ranks) == ("more_work", [1])
    assert gain_of(finding) == pytest.approx(0.155 / (0.11 + 0.045 / 4))


def test_a_slow_host_is_named(runs):
    run = ranks_in_step(runs, 40, slow(range(4, 8)), world_size=12, noise=0.02)
    for process in run.processes[4:8]:
        disguise(process, "host")
    run = sw.read_run(runs)
    (finding,) = run.findings
    assert (finding.cause, finding.rank, finding.ranks) == ("host", None, [4, 5, 6, 7])
    assert f"all the ranks of the host {run.processes[4].host}" in finding.message
    assert gain_of(finding) == pytest.approx(0.155 / 0.11, rel=0.03)


@pytest.mark.parametrize(
    ("world_size", "ranks", "noise"),
    [(8, [2, 7], 0.02), (32, range(8, 16), 0.1), (4, [0, 1, 3], 0.02), (64, range(0, 64, 8), 0.05)],
)
def test_a_group_is_one_finding(runs, world_size, ranks, noise):
    run = ranks_in_step(runs, 50, slow(ranks), world_size=world_size, noise=noise)
    finding = only(run, "straggler")
    assert (finding.cause, finding.ranks) == ("group", list(ranks))


def test_a_group_that_may_be_a_stage_has_both_gains(runs):
    (finding,) = ranks_in_step(runs, 40, slow({6, 7}), world_size=8).findings
    assert "about 28% faster if work has to move" in finding.message
    assert "about 41% faster if not" in finding.message


def test_ranks_that_are_slow_by_different_amounts_are_one_group(runs):
    def compute(rank, _step):
        return passes({3: 2, 9: 1.3}.get(rank, 1))

    finding = only(ranks_in_step(runs, 40, compute, world_size=16, noise=0.02), "straggler")
    assert (finding.ranks, gain_of(finding)) == ([3, 9], pytest.approx(0.2 / 0.11, rel=0.03))


def test_ranks_with_different_faults_are_told_apart(runs):
    def compute(rank, _step):
        return passes() | {1: {"data": 0.05}, 2: {"log": 0.05}}.get(rank, {})

    found = of_kind(ranks_in_step(runs, 60, compute, world_size=6, noise=0.02), "straggler")
    assert sorted((each.ranks, each.section) for each in found) == [
        ([1], ("data",)),
        ([2], ("log",)),
    ]


def test_a_wait_that_has_no_name_of_a_collective_makes_no_culprit(runs):
    def compute(rank, _step):
        return passes(2 if rank == 0 else 1) | {"clip": 0.07 if rank in (1, 2) else 0.001}

    finding = only(ranks_in_step(runs, 40, compute, world_size=8, noise=0.01), "straggler")
    assert finding.ranks == [0]
    assert "That includes balancing the other ranks" in finding.message


def test_a_group_that_goes_bad_late_is_judged_from_then_on(runs):
    def compute(rank, step):
        return passes(1.3 if rank < 2 and step >= 920 else 1)

    finding = only(ranks_in_step(runs, 1000, compute, noise=0.01), "straggler")
    assert (finding.ranks, finding.onset_step) == ([0, 1], 920)


def heavy(stage_at_fault):
    return lambda stage, *_: 0.016 if stage == stage_at_fault else 0.01


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transfer_name": "communication"},
        {"strided": True},
        {"stages": 2, "replicas": 4},
        {"stages": 6, "replicas": 1, "micro_batches": 16, "transfer_name": "comm"},
    ],
    ids=str,
)
def test_a_heavy_stage_is_told_to_give_up_layers(runs, options):
    job = Pipelines(**options)
    job.seconds = heavy(job.stages - 1)
    even = dataclasses.replace(job, seconds=lambda *_: 0.01 + 0.006 / job.stages)
    finding = only(job.run(runs), "straggler")
    assert (finding.cause, finding.ranks) == ("stage", job.ranks_of(job.stages - 1))
    assert f"the last of {job.stages} pipeline stages" in finding.message
    assert finding.advice.startswith("Move layers")
    # One micro-batch passes through every stage in turn, and gains nothing.
    assert gain_of(finding) == pytest.approx(job.step_s() / even.step_s(), rel=0.08)


def test_one_slow_rank_of_a_stage_is_no_heavy_stage(runs):
    job = Pipelines(lambda stage, replica, *_: 0.02 if (stage, replica) == (0, 1) else 0.01)
    finding = only(job.run(runs), "straggler")
    assert (finding.cause, finding.ranks) == (None, [1])
    assert gain_of(finding) == pytest.approx(job.step_s() / Pipelines().step_s(), rel=0.1)


@pytest.mark.parametrize("micro_batches", [2, 8])
def test_a_balanced_pipelines_bubble_is_no_straggler(runs, micro_batches):
    (finding,) = Pipelines(micro_batches=micro_batches, noise=0.05).run(runs).findings
    assert finding.kind == "bottleneck"
    assert "micro-batches" in finding.advice


def test_uneven_batches_that_cost_more_than_a_heavy_stage_leave_no_ranks_at_fault(runs):
    def seconds(stage, replica, step, batch):
        return (0.012 if stage == 1 else 0.01) * drawn(replica, step, batch).uniform(0.2, 1.8)

    job = Pipelines(seconds, stages=2, replicas=12)
    finding = only(job.run(runs), "straggler")
    assert (finding.cause, finding.ranks) == ("varying", [])
    assert "is from ranks 12-23, the last of 2 pipeline stages" in finding.message
    even = dataclasses.replace(job, seconds=lambda *_: 0.011)
    assert gain_of(finding) == pytest.approx(job.step_s() / even.step_s(), rel=0.12)


@pytest.mark.parametrize("world_size", [2, 8, 32])
@pytest.mark.parametrize("has_tokens", [True, False])
def test_uneven_sequences_name_no_rank(runs, world_size, has_tokens):
    def length(rank, step):
        return drawn(rank, step).uniform(0.5, 1.5)

    run = ranks_in_step(
        runs,
        100,
        lambda rank, step: passes(length(rank, step)),
        world_size=world_size,
        work=lambda *key: {"tokens": round(1000 * length(*key))} if has_tokens else {},
        noise=0.02,
    )
    finding = only(run, "straggler")
    assert (finding.rank, finding.ranks) == (None, [])
    assert finding.cause == ("uneven_work" if has_tokens else "varying")
    assert "sequences" in finding.advice
    step_s = json.loads(run.to_json())["headline"]["steady_step_s"]
    assert gain_of(finding) == pytest.approx(step_s / 0.11, rel=0.04)
    assert not any("network" in (each.advice or "") for each in run.findings)


@pytest.mark.parametrize(("world_size", "steps"), [(2, 60), (16, 50), (64, 40)])
@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [("gc", "gc", "gc.disable()"), ("data", "varying", "Prefetch"), ("log", "varying", "`log`")],
)
def test_a_pause_on_a_different_rank_in_each_step_names_its_section(
    runs, world_size, steps, name, cause, advice
):
    def compute(rank, step):
        return passes() | ({name: 0.06} if drawn(step).randrange(world_size) == rank else {})

    run = ranks_in_step(runs, steps, compute, world_size=world_size, noise=0.02)
    finding = only(run, "straggler")
    assert (finding.cause, finding.ranks, finding.section) == (cause, [], (name,))
    assert advice in finding.advice
    assert gain_of(finding) == pytest.approx(0.17 / (0.11 + 0.06 / world_size), rel=0.05)


def test_a_slow_rank_is_named_among_uneven_batches(runs):
    def compute(rank, step):
        return passes(drawn(rank, step).uniform(0.7, 1.3) * (1.4 if rank == 3 else 1))

    found = of_kind(ranks_in_step(runs, 150, compute, world_size=16), "straggler")
    assert sorted(each.ranks for each in found) == [[], [3]]


@pytest.mark.parametrize(("world_size", "steps"), [(2, 20), (4, 16), (8, 40), (64, 20), (64, 60)])
@pytest.mark.parametrize("noise", [0.03, 0.12])
def test_ordinary_noise_is_no_straggler(runs, world_size, steps, noise):
    run = ranks_in_step(runs, steps, lambda *_: passes(), world_size=world_size, noise=noise)
    assert of_kind(run, "straggler") == []


def test_the_wait_that_noise_makes_is_not_put_on_the_network(runs):
    (finding,) = ranks_in_step(runs, 60, slow(()), world_size=32, noise=0.15).findings
    assert (finding.kind, finding.cause) == ("bottleneck", "communication")
    assert "no rank stands out" in finding.message
    assert finding.advice.startswith("A faster network would not help")


def test_one_long_wait_neither_makes_a_straggler_nor_hides_one(runs):
    def compute(rank, step):
        return passes(1.2 if rank == 2 else 1) | ({"io": 2} if (rank, step) == (1, 30) else {})

    assert only(ranks_in_step(runs, 60, compute, noise=0.05), "straggler").ranks == [2]


def test_a_slow_network_is_told_beside_a_small_straggler(runs):
    run = ranks_in_step(runs, 40, slow({1}, 1.3), collective=0.1)
    assert [each.kind for each in run.findings] == ["bottleneck", "straggler"]
    assert run.findings[0].evidence["share"] == pytest.approx(0.1 / 0.227)


def test_a_run_without_common_steps_does_not_claim_to_have_checked(runs):
    jobs = [Job(runs, rank=rank, world_size=2) for rank in range(2)]
    jobs[0].steps(40, compute=0.1, barrier=0.001).end()
    run = jobs[1].steps(11, compute=0.1, barrier=0.001).end()
    assert "stragglers (the files have too few" in only(run, "all_clear").message


def test_a_long_run_of_many_ranks_is_judged_on_a_sample(runs):
    """Three files of a job so large that each rank keeps few steps."""
    for rank in range(3):
        job = Job(runs, rank=rank, world_size=10_000)
        for step in range(4000):
            late = {1: 0.05 * (step % 4 == 0), 2: 0.08 * (step >= 3925)}
            own_s = late.get(rank, 0)
            job.steps(1, compute=0.1 + own_s, barrier=0.01 + max(late.values()) - own_s)
        run = job.end()
    often, lately = sorted(of_kind(run, "straggler"), key=lambda each: each.rank)
    assert often.evidence["steps"] == pytest.approx(1000, rel=0.35)
    assert (often.rank, lately.rank, lately.onset_step) == (1, 2, 3925)


def on_devices(folder, forward_s, *, on_side_stream, collective_s=lambda *_: 0.0):
    """Four ranks whose hosts run ten steps ahead, and never wait in a collective."""
    ranks = []
    for rank in range(4):
        job, host = Job(folder, rank=rank, world_size=4), Host()
        host.clock = job.clock
        ranks.append((job, SimulatedStream(host, "compute"), SimulatedStream(host, "collectives")))
    for step in range(100):
        for rank, (job, stream, _) in enumerate(ranks):
            with job.recorder.section("forward", device=stream):
                stream.launch(forward_s(rank, step), 1e-4)
        reduced = max(stream.free_at for _, stream, _ in ranks) + 5_000_000
        for rank, (job, stream, side) in enumerate(ranks):
            reduces = side if on_side_stream else stream
            reduces.wait_for(stream)
            with job.recorder.section("all_reduce", device=reduces):
                reduces.free_at = reduced + round(collective_s(rank, step) * 1e9)
            with job.recorder.section("backward", device=stream):
                stream.launch(0.05 if collective_s(rank, step) else 0.001, 1e-4)
            with job.recorder.section("optimizer", device=stream):
                stream.wait_for(reduces)
                stream.launch(0.01, 1e-4)
            job.recorder.step()
            if step % 10 == 9:
                stream.synchronize()
    return [job.end() for job, *_ in ranks][-1]


@pytest.mark.parametrize("on_side_stream", [False, True])
@pytest.mark.parametrize(
    ("is_slow", "ranks"),
    [(lambda rank, _: rank in (0, 3), [0, 3]), (lambda rank, step: rank == step % 4, [])],
)
def test_devices_that_run_behind_their_hosts(runs, on_side_stream, is_slow, ranks):
    run = on_devices(
        runs, lambda *key: 0.1 if is_slow(*key) else 0.06, on_side_stream=on_side_stream
    )
    finding = only(run, "straggler")
    assert (finding.ranks, finding.section) == (ranks, ("forward",))
    assert gain_of(finding) == pytest.approx(0.115 / (0.075 if ranks else 0.085), rel=0.03)
    assert ("at most" in finding.message) == on_side_stream


def test_collectives_that_vary_behind_the_computation_are_no_straggler(runs):
    def collective_s(rank, step):
        return 0.001 if rank == step % 4 else 0.04

    run = on_devices(runs, lambda *_: 0.06, on_side_stream=True, collective_s=collective_s)
    assert of_kind(run, "straggler") == []


@pytest.mark.parametrize(
    ("is_slow", "ranks"),
    [(lambda rank, _: rank >= 2, [2, 3]), (lambda rank, step: rank == step % 4, [])],
)
def test_each_kind_names_its_code(runs, is_slow, ranks):
    jobs = [SampledJob(runs, rank=rank, world_size=4) for rank in range(4)]
    for rank, job in enumerate(jobs):
        for step in range(80):
            own = [("forward", 0.05, "main@train.py:9 loss@model.py:70")] * is_slow(rank, step)
            wait = ("barrier", 0.005 if own else 0.055, Thread("main@train.py:12 wait", "blocked"))
            job.run(1, ("forward", 0.1, "main@train.py:9 block@model.py:20"), *own, wait)
    finding = only([job.end() for job in jobs][-1], "straggler")
    assert (finding.ranks, finding.section) == (ranks, ("forward",))
    assert [(frame.function, frame.line) for frame in finding.frames][:1] == [("loss", 70)]


@pytest.mark.parametrize("name", ["embedding-grads-all-reduce", "param_all_gather", "forward-recv"])
def test_megatrons_names_are_communication(runs, name):
    run = Job(runs).steps(20, **{name: 0.04}, compute=0.06).end()
    assert run.snapshot.steps.communication_s == pytest.approx(0.8)


@pytest.mark.parametrize("name", ["backward+allreduce", "bwd_all_reduce", "clip_and_all_reduce"])
def test_a_section_that_also_computes_is_not_communication(runs, name):
    assert Job(runs).steps(20, **{name: 0.04}).end().snapshot.steps.communication_s is None


@pytest.mark.parametrize(
    ("late", "steps", "is_named"),
    [
        (passes(1.25), 60, False),
        (passes(1.25), 300, True),
        (passes(2), 60, True),
        (passes() | {"forward": 0.0525}, 60, True),
        (passes(1.45) | {"forward": 0.063}, 60, True),
    ],
)
def test_a_cpu_core_that_is_slower_for_some_seconds_is_not_named(runs, late, steps, is_named):
    ranks_in_step(
        runs, steps, lambda rank, _: late if rank else passes(), world_size=2, collective=0.001
    )
    run = with_sensors(runs, steps * 0.12, cpu=0.9)
    assert bool(of_kind(run, "straggler")) == is_named
    if not is_named:
        assert "stragglers (a rank was slower" in only(run, "all_clear").message
