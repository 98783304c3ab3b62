"""Real jobs of several ranks, on gloo."""

import json

import pytest
from launchers import LOOPBACK, mpirun, torchrun
from support import PROGRAMS, PYTHON, STEPWATCH, run

import stepwatch as sw

# As in programs/ranks.py.
RANKS, STEPS, ROWS = 4, 3, 4
CASES = ["slow_rank", "own_reduction", "accumulation", "declared_sharing", "subgroup"]
CASES += ["tensor_parallel", "fully_sharded", "late_rank"]


@pytest.mark.parametrize("launcher", ["torchrun", "mpirun", "mp.spawn"])
def test_each_rank_of_an_unmodified_job_is_saved(runs, tmp_path, launcher):
    command = {"torchrun": torchrun(2), "mpirun": [*mpirun(2), PYTHON], "mp.spawn": [PYTHON]}
    job = *command[launcher], PROGRAMS / "plain_rank.py", tmp_path / "store"
    assert " is off" not in run(STEPWATCH, "run", "-o", runs, *job, env=LOOPBACK).stderr
    processes = sorted(sw.read_run(runs).processes, key=lambda each: each.rank)
    assert [(each.rank, each.world_size) for each in processes] == [(0, 2), (1, 2)]
    for process in processes:
        steps = process.read_steps()
        assert [step.work.samples for step in steps] == [1 + process.rank] * 3
        assert all(("communication",) in step.split for step in steps)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    done = run(*torchrun(RANKS), PROGRAMS / "ranks.py", folder, *CASES, env=LOOPBACK)
    assert " is off" not in done.stderr
    return folder


def steps_of(job, case):
    """The steps of each rank."""
    ranks = [sw.read_run(job / case / str(rank)).processes[0] for rank in range(RANKS)]
    assert [(each.rank, each.step_count) for each in ranks] == [(n, STEPS) for n in range(RANKS)]
    return [each.read_steps() for each in ranks]


def total(job, case, field):
    return sum(getattr(step.work, field) for steps in steps_of(job, case) for step in steps)


@pytest.mark.parametrize("case", ["slow_rank", "own_reduction"])
def test_the_wait_for_a_slow_rank_is_communication(job, case):
    for rank, steps in enumerate(steps_of(job, case)):
        last = steps[-1]  # DDP rebuilds its buckets in the second step
        top_level = {path[0]: time for path, time in last.split.items() if len(path) == 1}
        top_level |= last.gaps
        longest = max(top_level, key=top_level.get)
        assert longest == ("between forward and backward" if rank == 1 else "communication")


def test_a_rank_that_waits_for_its_reduction_is_seen_there_meanwhile(job):
    assert steps_of(job, "late_rank")[0][-1].split["communication",] > 0


def test_only_a_backward_pass_that_reduces_has_communication(job):
    snap = sw.read_run(job / "accumulation" / "0").snapshot
    assert snap["backward"].count == 2 * STEPS
    assert snap["communication"].count == STEPS + 1  # DDP begins with a broadcast


def test_stepwatch_adds_no_collective(job):
    for rank in range(RANKS):
        without, recorded = json.loads((job / f"collectives-{rank}.json").read_text())
        assert without == recorded > 0


@pytest.mark.parametrize(
    ("case", "batches"),
    [("declared_sharing", 2), ("subgroup", 2), ("tensor_parallel", 2), ("fully_sharded", 4)],
)
def test_ranks_that_share_a_batch_count_it_once(job, case, batches):
    assert total(job, case, "samples") == batches * STEPS * ROWS
    # Only in tensor parallelism does a rank of this job multiply by less than the whole network.
    share = 0.5 if case == "tensor_parallel" else 1
    assert total(job, case, "flops") == share * total(job, "data_parallel", "flops")


@pytest.fixture(scope="module")
def gathered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gather")
    run(PYTHON, PROGRAMS / "gathering.py", folder, env=LOOPBACK)
    return folder, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_ranks_with_no_capture_gather_their_windows(gathered):
    _folder, outcomes = gathered
    assert [each["no capture"] for each in outcomes] == [[[0, 2], [1, 3]], None]


def test_ranks_gather_their_own_files_and_their_workers(gathered):
    folder, outcomes = gathered
    assert [each["capture"] for each in outcomes] == [None, [[0, 0], [0, 4], [1, 0], [1, 5]]]
    assert sw.read_run(folder / "captures").snapshot["collate"].count == 9


def test_a_capture_goes_on_after_a_gather_into_its_folder(gathered):
    folder, outcomes = gathered
    assert outcomes[0]["own folder"] == [[0, 0], [0, 4], [1, 0], [1, 5]]
    processes = sw.read_run(folder / "disk-0").processes
    assert sorted(each.step_count for each in processes if each.rank == 0) == [0, 5]


def test_a_folder_that_cannot_be_written_hangs_no_rank(gathered):
    _folder, outcomes = gathered
    assert outcomes[0]["unwritable"].startswith("cannot gather into")
    assert outcomes[1]["unwritable"] is None


def test_gather_needs_a_process_group(runs):
    with pytest.raises(sw.Error, match="call init_process_group first"):
        sw.gather(runs)
