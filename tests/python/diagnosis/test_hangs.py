"""Verdicts on run files whose hosts run ahead of their collectives, as with NCCL.

The collectives come from a test double. test_real_hangs.py has real ranks on gloo.
"""

import os
import time
from unittest import mock

import pytest
from simulated import Job, of_kind, only
from simulated_dumps import ranks_after_steps

import stepwatch as sw
from stepwatch import _core
from stepwatch._core import Departure

GROUPS = {"1": range(4)}


class HungJob:
    """Four ranks that have taken their steps."""

    def __init__(self, folder, backend="nccl", steps=20):
        self.folder, self.backend = folder, backend
        self.jobs = [Job(folder, rank=rank, world_size=4) for rank in range(4)]
        self.dumps = ranks_after_steps(4, GROUPS, backend)
        self.notes = [_core.Collectives(job.recorder) for job in self.jobs]
        self.sections = []
        for job in self.jobs:
            job.steps(steps, forward=0.05, backward=0.05)

    def stand(self, ranks, *sections, issues=None, **options):
        for rank in ranks:
            if issues:
                self.dumps[rank].issue(*issues, **options)
            self.notes[rank].set_dump(self.dumps[rank].dump(), self.backend)
            self.sections += [self.jobs[rank].recorder.section(s).__enter__() for s in sections]
        return self

    def wait(self, seconds, ranks=range(4)):
        for rank in ranks:
            self.jobs[rank].clock.advance(seconds)
            self.jobs[rank].recorder.flush()
        return sw.read_run(self.folder)

    def fail(self, ranks, survivors=()):
        """Their collective gives them an error, and they are ended before their next flush."""
        for rank in ranks:
            self.notes[rank].leave(Departure.FAILED_COLLECTIVE, "RuntimeError", None, survivors)
        return self.wait(0.01, ranks)

    def fetch(self, rank, batches, runs_out=False):
        for _ in range(batches):
            self.notes[rank].batch()
        if runs_out:
            self.notes[rank].end_of_data(("make_shard", "data.py", 7))


@pytest.fixture
def job(runs):
    return HungJob(runs)


def verdict(run):
    finding = only(run, "stall")
    return finding.cause, finding.ranks


def test_hosts_that_all_stand_in_one_section_are_told_apart_by_their_counts(job):
    run = job.stand([0, 1, 3], "sync", issues=["0"]).stand([2], "sync").wait(30)
    assert verdict(run) == ("own_code", [2])
    finding = only(run, "stall")
    assert (finding.severity, finding.onset_step, finding.rank) == ("error", 20, 2)
    assert "Ranks 0, 1 and 3 wait in all_reduce #21" in finding.message


def test_a_rank_that_waits_does_not_blame_itself_while_it_runs(job):
    job.stand([0], "forward", issues=["0"]).wait(30, [0])
    (finding,) = [each for each in job.jobs[0].recorder.diagnose() if each.kind == "stall"]
    assert finding.ranks == []
    assert (
        "It waits for another rank, in all_reduce #21 (1,024 bytes) of the default"
        in finding.message
    )


def test_hosts_that_ran_several_steps_ahead_are_in_one_finding(job):
    for rank in (0, 1, 3):
        job.jobs[rank].steps(2 * rank + 2, forward=0.05, backward=0.05)
    run = job.stand([0, 1, 3], "forward", issues=["0"]).stand([2], "data").wait(30)
    assert verdict(run) == ("own_code", [2])
    assert only(run, "stall").section == ("data",)


def test_a_step_that_is_slow_while_its_collectives_go_on_is_no_hang(job):
    job.stand(range(4), "sync").wait(30)
    run = job.stand([0, 1, 3], issues=["0"]).stand([2]).wait(0.1)
    assert verdict(run) == (None, [])


def test_a_rank_that_stopped_writing_has_died_whatever_it_last_had_unfinished(job):
    job.stand([1], issues=["1"]).wait(0, [1])
    time.sleep(2.6)  # files have the wall clock's time
    run = job.stand([0, 2, 3], "sync", issues=["0"]).wait(4, [0, 2, 3])
    assert verdict(run) == ("died", [1])


@pytest.mark.parametrize("group", ["0", "1"])
def test_most_ranks_may_run_out_of_data(job, group):
    for rank in range(4):
        job.fetch(rank, 21 if rank == 0 else 20, runs_out=rank > 0)
    job.stand([1, 2, 3], "communication", issues=[group, "all_reduce_barrier"])
    run = job.stand([0], "sync", issues=["0"]).wait(30)
    assert verdict(run) == ("out_of_data", [1, 2, 3])
    assert (
        "Ranks 1-3 ran out of data after 20 steps and are in barrier" in only(run, "stall").message
    )
    assert only(run, "stall").frames[0].function == "make_shard"


def test_a_host_that_ran_ahead_to_the_end_of_its_own_data_still_outlasts_the_culprit(job):
    for rank in range(4):
        job.fetch(rank, 20 if rank == 1 else 24, runs_out=True)
    run = job.stand([0, 2, 3], "sync", issues=["0"]).stand([1]).wait(30)
    assert verdict(run) == ("out_of_data", [1])


def test_a_rank_that_is_stuck_at_the_end_of_an_epoch_has_not_run_out(job):
    for rank in range(4):
        job.fetch(rank, 20, runs_out=True)
        job.fetch(rank, rank != 1)
    run = job.stand([0, 2, 3], "sync", issues=["0"]).stand([1], "log").wait(30)
    assert verdict(run) == ("own_code", [1])


def test_a_rank_with_as_many_batches_has_left_out_a_step(job):
    for rank in range(4):
        job.fetch(rank, 21, runs_out=rank == 1)
    job.notes[1].leave(Departure.ORDERLY, "", None, ())
    run = job.stand([0, 2, 3], "sync", issues=["0"]).stand([1], issues=["0", "barrier"]).wait(30)
    assert verdict(run) == ("mismatch", [1])
    assert "skipped a step" in only(run, "stall").message


def test_the_wait_for_a_rank_that_goes_from_one_pass_to_the_next_is_no_hang(job):
    job.stand([1, 2, 3], "sync", issues=["0"]).stand([0])
    for _ in range(30):
        with job.jobs[0].recorder.section("eval"):
            run = job.wait(1)
    assert of_kind(run, "stall") == []


def test_two_ranks_that_are_out_of_step_in_fsdp_are_both_named(runs):
    job = HungJob(runs)
    for dump in job.dumps:
        dump.done("0", "all_gather", times=6)
    job.stand([0, 1], "sync", issues=["0", "reduce_scatter"])
    run = job.stand([2, 3], "sync", issues=["0", "all_gather"]).wait(30)
    assert verdict(run) == ("mismatch", [0, 1, 2, 3])


def test_the_wait_for_a_rank_that_saves_for_all_is_no_hang(job):
    run = job.stand([1, 2, 3], "sync", issues=["0"]).stand([0], "checkpoint").wait(120)
    assert of_kind(run, "stall") == []


@pytest.mark.parametrize(("waits_in", "at_fault"), [("barrier", [[0]]), ("broadcast", [])])
def test_a_job_may_hang_before_it_trains_but_a_server_only_waits_for_work(runs, waits_in, at_fault):
    job = HungJob(runs, steps=0).stand([0]).stand([1, 2, 3], issues=["0", waits_in])
    assert of_kind(job.wait(500), "stall") == []
    assert [each.ranks for each in of_kind(job.wait(200), "stall")] == at_fault


def test_ranks_that_differ_in_an_evaluation_need_not_wait_ten_minutes(job):
    job.stand([0], "eval", "sync", issues=["0", "all_gather"])
    assert of_kind(job.stand([1, 2, 3], "eval", "sync", issues=["0"]).wait(5), "stall") == []
    assert verdict(job.wait(10)) == ("mismatch", [0])


def test_what_a_healthy_job_leaves_unfinished_is_no_hang(job):
    job.stand([0], issues=["0", "recv 1"]).stand([1], issues=["0", "recv 0"]).stand([2, 3])
    for each in job.jobs:
        each.steps(300, forward=0.05, backward=0.05)
    assert of_kind(job.wait(0.05), "stall") == []
    assert of_kind([each.end() for each in job.jobs][-1], "stall") == []


def test_a_last_collective_that_nobody_waits_for_has_not_failed(runs):
    job = HungJob(runs, "gloo").stand([0, 1], issues=["0"])
    job.stand([2, 3], issues=["0"], state="completed")
    assert of_kind([each.end() for each in job.jobs][-1], "stall") == []


def test_ranks_that_the_launcher_ended_after_one_had_left_are_not_at_fault(runs):
    job = HungJob(runs, "gloo")
    job.stand(range(4)).wait(0)
    job.notes[2].leave(Departure.EXCEPTION, "ValueError", None, [])
    job.wait(0, [2])
    assert verdict(job.stand([1, 3], issues=["0"]).fail([1, 3])) == ("died", [2])


def test_a_rank_that_gloo_aborted_over_anothers_size_is_not_at_fault(runs):
    job = HungJob(runs, "gloo")
    job.stand(range(4)).wait(0)
    job.stand([1], issues=["0"], elements=5000).stand([2, 3], issues=["0"])
    assert verdict(job.fail([1, 2, 3])) == ("mismatch", [1])


def test_of_two_ranks_that_stopped_writing_only_one_that_was_not_seen_alive_can_have_died(runs):
    job = HungJob(runs, "gloo")
    job.stand(range(4)).wait(0)
    assert verdict(job.stand([1], issues=["0"]).fail([1])) == ("died", [])
    assert of_kind(job.fail([1], survivors=[os.getpid()]), "stall") == []


def test_the_ranks_that_an_elastic_job_dropped_do_not_wait_for_its_restart(runs):
    job = HungJob(runs, "gloo").stand([0, 2, 3], "communication", issues=["0"]).stand([1], "data")
    job.wait(30)
    job.fail([0, 2, 3])
    for rank, dump in enumerate(ranks_after_steps(2, backend="gloo")):
        again = Job(runs, rank=rank, world_size=2).steps(50, forward=0.05, backward=0.05)
        _core.Collectives(again.recorder).set_dump(dump.done("0", times=30).dump(), "gloo")
        run = again.end()
    assert verdict(run) == ("own_code", [1])
    assert of_kind(run, "incomplete") == []


def test_a_host_that_is_stuck_with_a_receive_under_way_is_not_taken_to_wait(runs):
    job = HungJob(runs, "gloo").stand([2], "data", issues=["1", "recv 0"])
    assert verdict(job.stand([0, 1, 3], "communication", issues=["0"]).wait(30)) == (
        "own_code",
        [2],
    )


def test_one_ranks_file_blames_no_rank_for_having_none(job):
    run = job.stand([0, 1, 3], "sync", issues=["0"]).stand([2], "data").wait(30)
    assert verdict(sw.read_run(run.processes[0].file)) == (None, [])


def test_the_verdict_survives_the_shortening_of_the_files(runs):
    start = sw.Recorder.start
    with mock.patch.object(
        sw.Recorder, "start", lambda *given, **more: start(*given, **more, max_file_bytes=2**16)
    ):
        job = HungJob(runs)
    job.stand([0, 1, 3], "sync", issues=["0"]).stand([2], "data")
    for _ in range(1500):
        job.jobs[0].clock.advance(0.02)
        job.jobs[0].recorder.flush()
    run = job.wait(30, [1, 2, 3])
    assert run.processes[0].file.stat().st_size <= 2**16
    assert verdict(run) == ("own_code", [2])
