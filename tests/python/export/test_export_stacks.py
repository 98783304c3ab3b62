"""Stacks for speedscope and pprof, from made-up samples. pprof itself reads its files."""

import json
import re
import shutil
from collections import Counter

import pytest
from simulated import Job
from simulated_stacks import SampledJob, Thread, idle_worker, worker
from support import STEPWATCH, run

import stepwatch as sw

MAIN = "<module>@/job/train.py:30"
WAIT = Thread(f"{MAIN} _Iter.__next__@lib/loader.py:700 poll", "blocked")
MATMUL = Thread(
    f"{MAIN} Net.forward@/job/net.py:12 Linear.forward@lib/linear.py:9 linear", "native"
)
LOG = Thread(f"{MAIN} log@/job/train.py:8", "waits_for_gil")
DECODE = "Images.__getitem__@/job/data.py:41"
SAVER = Thread("save@/job/train.py:20", role="other", id=7, name="saver")
STEP = [
    ("data", 0.03, WAIT, worker(DECODE), worker(DECODE, 1)),
    ("forward__mlp", 0.05, MATMUL, idle_worker(), worker(DECODE, 1)),
    ("_", 0.02, LOG, SAVER, idle_worker(), idle_worker(1)),
]


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """Ten seconds on each of two ranks."""
    folder = tmp_path_factory.mktemp("stacks") / "runs"
    for rank in (0, 1):
        SampledJob(folder, rank=rank, world_size=2).run(100, *STEP).end()
    return folder


def about(seconds):
    return pytest.approx(seconds, rel=0.06)


def speedscope(path):
    """Give each profile's seconds by stack, and hold the file to the format's rules."""
    file = json.loads(path.read_text("utf-8"))
    assert file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    frames = file["shared"]["frames"]
    assert all(frame.keys() <= {"name", "file", "line"} and frame["name"] for frame in frames)
    profiles = {}
    for profile in file["profiles"]:
        assert (profile["type"], profile["unit"], profile["startValue"]) == (
            "sampled",
            "seconds",
            0,
        )
        assert profile["endValue"] == pytest.approx(sum(profile["weights"]))
        seconds = profiles[profile["name"]] = Counter()
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            seconds[tuple(frames[at]["name"] for at in stack)] += weight
    return frames, profiles


def pprof(path, *options):
    go = shutil.which("go")
    assert go, "these tests need pprof: apt-get install golang-go"
    done = run(go, "tool", "pprof", "-unit=s", "-nodefraction=0", *options, path)
    assert [line for line in done.stderr.splitlines() if "as range" not in line] == []
    return done.stdout


def cumulative(top):
    rows = re.findall(r"(?m)^ *\S+ +\S+% +\S+% +([\d.]+)s? +\S+%  (.*)$", top)
    return {name: float(seconds) for seconds, name in rows}


def test_speedscope_gets_a_profile_for_each_thread_and_worker(training, tmp_path):
    run(STEPWATCH, "export", training, "--format", "speedscope", "-o", tmp_path / "out.json")
    frames, profiles = speedscope(tmp_path / "out.json")
    threads = ["stepping thread", "saver", "worker 0", "worker 1"]
    assert list(profiles) == [f"rank {rank}, {name}" for rank in (0, 1) for name in threads]
    forward = ("[forward]", "[mlp]", "<module>", "Net.forward", "Linear.forward", "linear")
    assert profiles["rank 1, stepping thread"] == {
        ("[data]", "<module>", "_Iter.__next__", "poll", "[blocked]"): about(3),
        (*forward, "[running without the GIL]"): about(5),
        ("<module>", "log", "[waiting for the GIL]"): about(2),
    }
    assert profiles["rank 0, worker 1"]["_worker_loop", "Images.__getitem__"] == about(8)
    assert {"name": "Net.forward", "file": "/job/net.py", "line": 12} in frames


def test_pprof_reads_lines_and_labels(training, tmp_path):
    out = tmp_path / "out.pprof"
    run(STEPWATCH, "export", training, "--format", "pprof", "-o", out, "--rank", 1)
    lines = cumulative(pprof(out, "-top", "-lines", "-tagfocus=thread=stepping"))
    assert lines["<module> /job/train.py:30"] == about(10)
    assert lines["Net.forward /job/net.py:12"] == about(5)

    def kept(*focus):
        return cumulative(pprof(out, "-top", *(f"-tagfocus={each}" for each in focus)))

    assert kept("thread=worker 1")["Images.__getitem__"] == about(8)
    assert kept("activity=waiting for the GIL") == {"<module>": about(2), "log": about(2)}
    assert kept("section=forward/mlp").keys() == {
        "<module>",
        "Net.forward",
        "Linear.forward",
        "linear",
    }
    assert kept("step=0:49")["<module>"] == about(5)
    assert re.findall(r"rank \d", pprof(out, "-tags")) == ["rank 1"]


def test_the_samplers_own_stacks_reach_pprof(python, runs, tmp_path):
    python("""
        def fetch():
            time.sleep(0.1)

        sw.start("runs")
        sw.sample_stacks()
        for _ in range(20):
            with sw.section("data"):
                fetch()
            sw.step()
    """)
    sw.write_pprof(tmp_path / "out.pprof", sw.read_run(runs))
    top = pprof(tmp_path / "out.pprof", "-top", "-lines", "-tagfocus=section=data")
    assert f"fetch {tmp_path}/job.py:5" in cumulative(top)


def test_names_cannot_drive_a_terminal(runs, tmp_path):
    name = 'a\x1b[31m"\\注意'
    done = SampledJob(runs).run(20, (name, 0.1, f"{name}@{name}.py:1")).end()
    sw.write_speedscope(tmp_path / "out.json", done)
    sw.write_pprof(tmp_path / "out.pprof", done)
    shown = 'a\\x1b[31m"\\注意'
    assert speedscope(tmp_path / "out.json")[1] == {
        "stepping thread": {(f"[{shown}]", shown): about(2)}
    }
    assert cumulative(pprof(tmp_path / "out.pprof", "-top")) == {shown: about(2)}


@pytest.mark.parametrize("form", ["speedscope", "pprof"])
def test_a_run_without_stacks_says_how_to_get_them(runs, training, tmp_path, form):
    Job(runs).steps(3, forward=0.1).end()
    export = [STEPWATCH, "export", "--format", form, "-o", tmp_path / "out"]
    message = run(*export, runs, status=2).stderr
    assert "run job has no samples of stacks" in message
    assert "`stepwatch run`" in message
    assert callable(getattr(sw, re.search(r"stepwatch\.(\w+)\(\)", message)[1]))
    assert "no rank 2" in run(*export, training, "--rank", 2, status=2).stderr
    assert list(tmp_path.iterdir()) == [runs]
