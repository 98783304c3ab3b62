"""The lines of code that `stepwatch top` shows, from made-up samples."""

import re
import time

import pytest
from simulated_stacks import SampledJob, Thread, idle_worker, worker
from terminal_names import NAMES, cells, is_plain_text

from stepwatch import _core

WAIT = Thread("train@/job/train.py:9 _Iter.__next__@lib/loader.py:7 poll", "blocked")
FORWARD = "train@/job/train.py:10 Net.forward@/job/net.py:12 Linear.forward@lib/linear.py:9"
DECODE = worker("Images.__getitem__@/job/data.py:41 open@lib/Image.py:3")
MONITOR = Thread("TMonitor.run@lib/tqdm.py:60 acquire", "blocked", "other", 9)


def top(folder, width=110, height=60, later_s=0, **style):
    job = _core.LiveJob(folder, "")
    job.refresh(time.time() + later_s)
    return job.format(width=width, height=height, **{"color": False, "unicode": True, **style})


def table(screen, heading):
    lines = re.search(rf"(?ms)^{heading}.*?(?=\n\n|\Z)", screen)[0].splitlines()
    return [re.split(" {2,}", line) for line in lines[1:]]


def shares(screen, heading):
    return {row[0]: float(row[1].rstrip("%")) for row in table(screen, heading)}


def test_the_hottest_lines_are_of_the_latest_steps_and_of_busy_workers(runs):
    job = SampledJob(runs).run(200, ("forward", 0.1, "earlier@/job/train.py:3"))
    saver = Thread("save@/job/train.py:20", "native", "other", 7)
    job.run(
        60,
        ("data", 0.03, WAIT, DECODE, idle_worker(1), MONITOR, saver),
        ("forward", 0.07, FORWARD, idle_worker(), idle_worker(1), MONITOR),
    )
    job.recorder.flush()
    screen = top(runs)
    lines = {"Net.forward (net.py:12)": 70, "train (train.py:9)": 30}
    assert shares(screen, r"hottest lines, last 5\.0. s") == pytest.approx(lines, abs=2)
    assert table(screen, "hottest")[1][2] == "_Iter.__next__ > poll"
    in_workers = shares(screen, "in workers, 1[456]% busy")
    assert in_workers == pytest.approx({"Images.__getitem__ (data.py:41)": 15}, abs=1)
    assert shares(screen, "in other") == pytest.approx({"save (train.py:20)": 30}, abs=2)
    assert "stuck at" not in screen


def test_a_job_that_is_over_shows_its_loop_and_not_its_start_or_end(runs):
    job = SampledJob(runs).run(10, ("_", 0.3, "compile@a.py:1")).run(20, ("forward", 0.1, FORWARD))
    job.sample_for(3, "save@a.py:9")
    job.end()
    assert shares(top(runs), "hottest") == {"Net.forward (net.py:12)": 100}


def test_a_stuck_job_shows_where_each_rank_and_worker_stands(runs):
    reduce = Thread("train@/job/train.py:11 all_reduce@lib/dist.py:5", "blocked")
    fetch = worker("Images.__getitem__@/job/data.py:44 recv", activity="blocked")
    jobs = [SampledJob(runs, rank=rank, world_size=3, interval=0.1) for rank in range(3)]
    for rank, job in enumerate(jobs):
        job.run(30, ("forward", 0.1, FORWARD))
        with job.recorder.section("data" if rank == 1 else "communication"):
            job.sample_for(
                100, *([WAIT, fetch, idle_worker(1)] if rank == 1 else [reduce]), MONITOR
            )
            job.recorder.flush()
    screen = top(runs, width=130)
    assert screen.startswith("stalled")
    assert table(screen, "stuck at") == [
        ["train (train.py:9)", "_Iter.__next__ > poll", "stepping thread", "blocked", "rank 1"],
        ["train (train.py:11)", "all_reduce", "stepping thread", "blocked", "ranks 0 and 2"],
        ["Images.__getitem__ (data.py:44)", "recv", "worker 0", "blocked", "rank 1"],
        ["Queue.get (queues.py:113)", "poll", "worker 1", "idle", "rank 1"],
    ]
    assert "train (train.py:9)" in top(runs, width=60, height=14)


def test_a_job_that_stopped_writing_shows_where_it_was_last_seen(runs):
    job = SampledJob(runs).run(30, ("forward", 0.1, FORWARD))
    job.sample_for(0.05, "save@/job/train.py:20")
    job.recorder.flush()
    assert table(top(runs, later_s=60), "last seen at") == [
        ["save (train.py:20)", "stepping thread", "running"]
    ]


def test_long_and_odd_names_fit_and_keep_their_line(runs):
    names = ["".join(name.replace("@", "").split()) or "x" for name in [*NAMES, "long" * 50]]
    parts = [("_", 0.01, f"{name}@a.py:7 {name}@lib/b.py:1") for name in names]
    SampledJob(runs).run(50, *parts[:-1], ("_", 0.1, parts[-1][2])).end()
    for width in (40, 80, 200):
        screen = top(runs, width)
        assert is_plain_text(screen)
        assert max(map(cells, screen.splitlines())) <= width
        assert table(screen, "hottest")[0][0].endswith("... (a.py:7)")
    assert top(runs, unicode=False).isascii()
