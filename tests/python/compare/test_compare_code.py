"""The lines that changed between two runs, from made-up samples."""

import itertools
import json

import pytest
from simulated import Job
from simulated_stacks import SampledJob, Thread, idle_worker, worker

import stepwatch as sw


@pytest.fixture
def record(tmp_path):
    """Save 12 seconds or so of such steps, each run with noise of its own."""
    numbers = itertools.count()

    def record(*parts, steps=120, tokens=None, **options):
        number = next(numbers)
        job = SampledJob(tmp_path / str(number), **{"noise": 0.05, "interval": 0.01, **options})
        job._random.seed(number)
        for _ in range(steps):
            job.recorder.work(tokens=tokens)
            job.run(1, *parts)
        return job.end()

    return record


def program(folder="/old", down=0, attention_s=0.02, script="train.py", log="log"):
    """`down` lines have been added at the top of each file."""
    main, net = f"<module>@{folder}/{script}", f"Net.forward@{folder}/net.py"
    linear = "Linear.forward@lib/linear.py:9"
    return [
        ("forward", 0.02, f"{main}:{30 + down} {net}:{11 + down} {linear}"),
        ("forward", attention_s, f"{main}:{30 + down} {net}:{12 + down} {linear}"),
        ("forward", 0.01, f"{main}:{30 + down} {net}:{13 + down}"),
        ("backward", 0.04, f"{main}:{31 + down} Tensor.backward@lib/tensor.py:5"),
        ("_", 0.01, f"{main}:{32 + down} {log}@{folder}/{script}:{8 + down} dumps@lib/json.py:2"),
    ]


def about(seconds):
    return pytest.approx(seconds, rel=0.12)


def test_the_line_that_grew_is_named_where_it_is_now(record):
    before, after = record(*program()), record(*program("/new", down=1, attention_s=0.05))
    result = sw.compare_runs(before, after)
    (line,) = result.code
    assert (line.function, line.file, line.line) == ("Net.forward", "/new/net.py", 13)
    assert (line.baseline_line, line.calls, line.thread) == (12, "Linear.forward", "stepping")
    assert (line.time.baseline_s, line.time.candidate_s) == (about(0.02), about(0.05))
    assert result.cause.message.endswith("The line that changed most is Net.forward (net.py:13).")
    assert [(frame.line, frame.share) for frame in result.cause.frames] == [(13, about(1))]

    assert "\nlines, per step " in result.format_report()
    assert "\nNet.forward (net.py:13) > Linear.forward " in result.format_report()
    assert "| `Net.forward (net.py:13) > Linear.forward` |" in result.to_markdown()
    document = json.loads(result.to_json())
    (as_json,) = document["code"]
    assert as_json.pop("time")["difference_s"] == line.time.difference_s
    assert as_json == {key: getattr(line, key) for key in as_json}
    assert (document["code_unit"], document["baseline"]["stack_samples"]) == ("step", about(1100))

    (back,) = sw.compare_runs(after, before).code
    assert (back.line, back.time.difference_s) == (12, pytest.approx(-line.time.difference_s))


@pytest.mark.parametrize(
    "edited",
    [
        program("/new", down=1),
        program("/new", down=40, script="train_v2.py"),
        program("/new", log="write_metrics"),
        [
            *program()[:3],
            ("backward", 0.04, "update@/new/a.py:3 Tensor.backward@lib/tensor.py:5"),
            program()[4],
        ],
    ],
    ids=["moved by a line", "in another file", "renamed", "taken out into a function"],
)
def test_lines_that_only_moved_are_no_change(record, edited):
    result = sw.compare_runs(record(*program(), steps=400), record(*edited, steps=400))
    assert result.code == []
    assert "No line of code changed beyond the noise of sampling, in " in result.format_report()


def test_lines_that_changed_places_are_no_change(record):
    first, second = "f@a.py:1 Linear.forward@lib/l.py:9", "f@a.py:2 Linear.forward@lib/l.py:9"
    before = record(("_", 0.02, first), ("_", 0.08, second))
    assert sw.compare_runs(before, record(("_", 0.08, first), ("_", 0.02, second))).code == []


def test_a_new_line_and_one_that_is_gone(record):
    check = ("forward", 0.03, "Net.forward@/new/net.py:12 isnan")
    result = sw.compare_runs(record(*program()), record(*program("/new", down=2)[:4], check))
    new, gone = result.code
    assert (new.line, new.baseline_line, new.calls, new.time.baseline_s) == (
        12,
        None,
        "isnan",
        None,
    )
    assert (gone.file, gone.line, gone.time.candidate_s) == ("/old/train.py", 8, None)
    assert (new.time.difference_s, gone.time.difference_s) == (about(0.03), about(-0.01))


def test_the_noise_of_sampling_is_no_change_even_against_a_short_run(record):
    lines = [("_", 0.03 / at, f"f{at}@a.py:{at}") for at in range(1, 25)]
    runs = [record(*lines, steps=steps, noise=0.3) for steps in (32, 32, 60, 120, 120, 600)]
    runs.append(record(*lines, steps=40, interval=0.1))
    pairs = itertools.combinations(runs, 2)
    assert [line.function for pair in pairs for line in sw.compare_runs(*pair).code] == []


def test_slower_input_is_traced_to_the_workers(record):
    def loading(decode_s):
        wait = Thread("<module>@train.py:9 _Iter.__next__@lib/loader.py:7", "blocked")
        read = worker("Images.__getitem__@data.py:41 read", activity="blocked")
        sleeper = Thread("poll@train.py:3 sleep", "blocked", "other", 5)
        return record(
            ("data", decode_s, wait, read, idle_worker(1), sleeper),
            ("forward", 0.05, "<module>@train.py:10", idle_worker(), idle_worker(1), sleeper),
        )

    result = sw.compare_runs(loading(0.02), loading(0.06))
    assert {(line.thread, line.line): line.time.difference_s for line in result.code} == {
        ("stepping", 9): about(0.04),
        ("worker", 41): about(0.04),
    }
    assert "in the workers is Images.__getitem__ (data.py:41)." in result.cause.message
    assert "lines in workers, per step" in result.format_report()


def test_a_larger_batch_is_compared_per_token(record):
    def batch(size):
        parts = ("forward", 0.04 * size, "f@a.py:1"), ("optimizer", 0.06, "g@a.py:2")
        return record(*parts, tokens=100 * size)

    result = sw.compare_runs(batch(1), batch(3))
    (line,) = result.code
    assert (result.code_unit, line.function) == ("token", "g")
    assert (line.time.baseline_s, line.time.candidate_s) == (about(6e-4), about(2e-4))


def test_the_warm_up_and_evaluations_are_left_out(record, runs):
    job = SampledJob(runs, noise=0.05).run(10, ("_", 1.0, "compile@a.py:1"))
    for _ in range(30):
        job.run(3, *program()).run(1, *program(), ("eval", 0.5, "evaluate@a.py:2"))
    assert sw.compare_runs(record(*program()), job.end()).code == []


def test_a_run_without_stacks_is_not_taken_for_a_change(record, runs):
    result = sw.compare_runs(Job(runs).steps(60, forward=0.1).end(), record(*program()))
    assert (result.code, result.baseline.stack_samples) == ([], 0)
    assert "since the baseline has no stack samples" in result.to_markdown()


def test_a_slow_ranks_line_is_named_and_not_where_the_others_wait(tmp_path):
    def record(name, log_s):
        jobs = [SampledJob(tmp_path / name, rank=rank, world_size=4) for rank in range(4)]
        for rank, job in enumerate(jobs):
            late_s = log_s if rank == 0 else 0
            job.run(
                120,
                ("log", 0.005 + late_s, "<module>@t.py:9 log@t.py:3"),
                ("backward", 0.04, "<module>@t.py:10 Tensor.backward@lib/tensor.py:5"),
                ("communication", 0.005 + log_s - late_s, "<module>@t.py:11 wait@lib/c10d.py:7"),
            )
            job.recorder.stop()
        return sw.read_run(tmp_path / name)

    cause = sw.compare_runs(record("before", 0), record("after", 0.05)).cause
    assert cause.message.endswith("other ranks, the line that changed most is log (t.py:3).")
