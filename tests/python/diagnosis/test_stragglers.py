import pytest
from simulated import Job, of_kind, only, ranks_in_step


def test_the_rank_that_others_wait_for_is_told_from_them(runs):
    run = ranks_in_step(runs, 50, lambda rank, _: {"compute": 0.15 if rank == 2 else 0.1})
    waits = [rank.steps.communication_s / 50 for rank in run.ranks]
    assert waits == pytest.approx([0.06, 0.06, 0.01, 0.06])
    finding = only(run, "straggler")
    assert (finding.rank, finding.section, finding.cause) == (2, ("compute",), None)
    assert finding.evidence["wait_s"] == pytest.approx(0.05)
    assert "wait for rank 2 in 100% of steps, by 50.0 ms" in finding.message
    assert "may have more work or may be slower" in finding.message


def test_totals_alone_give_no_verdict(runs):
    jobs = [Job(runs, rank=rank, world_size=4).steps(50, all=0.16) for rank in range(4)]
    assert of_kind([job.end() for job in jobs][-1], "straggler") == []


def test_ranks_that_do_not_wait_for_each_other_have_none(runs):
    jobs = [
        Job(runs, rank=rank, world_size=2).steps(50, compute=0.1 + rank / 10, all_reduce=0.01)
        for rank in range(2)
    ]
    assert of_kind([job.end() for job in jobs][-1], "straggler") == []


@pytest.mark.parametrize(("tokens", "cause"), [(1500, "more_work"), (1000, "slower")])
def test_more_work_is_told_from_being_slower(runs, tokens, cause):
    def is_on(rank, step):
        return rank == 1 and step >= 100

    run = ranks_in_step(
        runs,
        200,
        lambda rank, step: {"data": 0.01, "forward": 0.15 if is_on(rank, step) else 0.1},
        work=lambda rank, step: {"tokens": tokens if is_on(rank, step) else 1000},
        noise=0.02,
    )
    finding = only(run, "straggler")
    assert (finding.rank, finding.cause) == (1, cause)
    assert finding.onset_step == pytest.approx(100, abs=3)
    assert finding.evidence["share_of_steps"] == pytest.approx(0.5, abs=0.05)
    assert only(run, "slowdown").rank == 1


@pytest.mark.parametrize("noise", [0.01, 0.15])
def test_a_rank_that_goes_bad_late_is_judged_from_then_on(runs, noise):
    def compute(rank, step):
        return {"compute": 0.15 if rank == 1 and step >= 2900 else 0.1}

    run = ranks_in_step(runs, 3000, compute, world_size=2, noise=noise)
    finding = only(run, "straggler")
    assert (finding.rank, finding.section) == (1, None)
    assert finding.onset_step == pytest.approx(2900, abs=15)
    assert finding.message.startswith(f"Since step {finding.onset_step:,}, the other ranks wait")
    assert finding.evidence["share_of_steps"] > 0.85
    assert finding.evidence["wait_s"] == pytest.approx(0.05, rel=0.15)


def test_a_short_wait_that_is_over_is_a_slowdown_and_no_straggler(runs):
    def compute(rank, step):
        return {"compute": 0.15 if rank == 1 and 1000 <= step < 1100 else 0.1}

    run = ranks_in_step(runs, 3000, compute, world_size=2, noise=0.01)
    assert of_kind(run, "straggler") == []
    assert only(run, "slowdown").rank == 1


@pytest.mark.parametrize("world_size", [2, 16])
def test_noise_makes_some_rank_last_and_none_a_straggler(runs, world_size):
    run = ranks_in_step(runs, 300, lambda *_: {"compute": 0.1}, world_size=world_size, noise=0.15)
    assert of_kind(run, "straggler") == []


def test_the_rank_that_saves_checkpoints_is_no_straggler(runs):
    def compute(rank, step):
        return {"compute": 0.1} | ({"checkpoint": 1} if rank == 0 and step % 10 == 9 else {})

    assert of_kind(ranks_in_step(runs, 200, compute), "straggler") == []
