"""Findings name their code. The stacks are made up, on a manual clock."""

import json

import pytest
from simulated import of_kind, only
from simulated_sensors import with_sensors
from simulated_stacks import SampledJob, Thread, idle_worker, worker

import stepwatch as sw
from stepwatch._core import Facts

MAIN = "<module>@train.py:50"
MODULE = f"{MAIN} _call_impl@lib/torch/nn/modules/module.py:1786"
HOOKED = f"{MODULE} inner@lib/torch/nn/modules/module.py:1840"
ENGINE = f"{MAIN} _engine_run_backward@lib/torch/autograd/graph.py:841"
WAIT = Thread(
    f"{MAIN} _try_get_data@lib/torch/utils/data/dataloader.py:1275"
    " Queue.get@lib/multiprocessing/queues.py:113 poll",
    "blocked",
)
FORWARD = ("forward", 0.03, Thread(f"{MODULE} Net.forward@model.py:12 linear", "native"))
BACKWARD = ("backward", 0.06, Thread(f"{ENGINE} run_backward", "native"))
DECODE = "Photos.__getitem__@data.py:30 decode@data.py:41 open@lib/PIL/Image.py:3409"


def places(finding):
    return [(frame.function, frame.line) for frame in finding.frames]


def bottlenecks(run):
    return {finding.cause: finding for finding in of_kind(run, "bottleneck")}


@pytest.fixture
def job(tmp_path):
    return SampledJob(tmp_path, noise=0.02)


def test_input_names_the_code_in_the_workers_and_says_that_they_are_busy(job):
    resize = "Photos.__getitem__@data.py:31 resize"
    first = ("data", 0.04, WAIT, worker(DECODE, 0), worker(DECODE, 1))
    second = ("data", 0.02, WAIT, worker(DECODE, 0), worker(resize, 1))
    found = only(job.run(150, first, second, FORWARD, BACKWARD).end(), "bottleneck")
    assert places(found)[:2] == [("decode", 41), ("open", 3409)]
    assert found.frames[0].file == "data.py"
    assert found.frames[0].share == pytest.approx(5 / 6, abs=0.03)
    assert "Both loader workers are busy" in found.message
    assert "decode (data.py:41), which calls open (Image.py:3409)" in found.message
    assert "called from Photos.__getitem__ (data.py:30)" in found.message


@pytest.mark.parametrize(
    ("called", "expected"),
    [
        ("Updates._hold_update@lib/stepwatch/_auto/updates.py:124 hold_step", []),
        (
            "Log.write@lib/logs/log.py:7 Loop.begin_fetch@lib/stepwatch/_auto/loop.py:92"
            " signature@lib/inspect.py:30",
            [("write", 7)],
        ),
        ("dump@lib/stepwatch/.venv/lib/python3.12/site-packages/yaml/main.py:9", [("dump", 9)]),
    ],
)
def test_stepwatchs_own_functions_are_not_named_as_what_a_line_calls(job, called, expected):
    run = job.run(60, FORWARD, BACKWARD, ("_", 0.1, f"log@train.py:88 {called}")).end()
    found = only(run, "bottleneck")
    assert places(found) == [("log", 88), *expected]
    assert ("which calls" in found.message) == bool(expected)


def test_the_gain_comes_after_the_code_that_takes_the_time(job):
    run = job.run(60, ("data", 0.09, "read@data.py:4"), FORWARD, BACKWARD).end()
    first, second, third = only(run, "bottleneck").message.split(". ")
    assert first.startswith("Data loading is a bottleneck")
    assert "`data`" not in first
    assert second.endswith("of that time is spent in read (data.py:4)")
    assert third.startswith("Fixing this would make the job at most")


def test_idle_workers_are_not_blamed_and_no_more_are_advised(job):
    wait = ("data", 0.04, WAIT, idle_worker(0), idle_worker(1))
    found = only(job.run(60, wait, FORWARD, BACKWARD).end(), "bottleneck")
    assert "2 workers are idle for nearly all" in found.message
    assert found.advice.startswith("The workers are not the limit")


def test_more_workers_are_not_advised_where_the_loop_itself_unpacks_their_batches(job):
    unpacks = Thread(WAIT.stack.replace("poll", "loads"))
    run = job.run(60, ("data", 0.04, unpacks, worker(DECODE)), FORWARD, BACKWARD).end()
    assert only(run, "bottleneck").advice.startswith("The workers are not the limit")


@pytest.mark.parametrize(("cores", "advises_workers"), [(1, False), (4, True)])
def test_workers_are_advised_only_with_a_free_core(tmp_path, cores, advises_workers):
    job = SampledJob(tmp_path)
    Facts(job.recorder).cores(cores, None, "host")
    job.run(100, ("data", 0.1, WAIT, worker(DECODE)), FORWARD, BACKWARD).end()
    found = only(with_sensors(tmp_path, 20, cpu=0.4), "bottleneck")
    advice = found.advice
    assert ("at most" in found.message) == advises_workers  # or else the loop would speed up too
    assert ("More loader workers would help" in advice) == advises_workers
    assert ("no free core" in advice) != advises_workers


def test_workers_that_wait_for_storage_are_told_from_those_that_compute(job):
    wait = ("data", 0.04, WAIT, worker("fetch@data.py:8 recv", activity="blocked"))
    found = only(job.run(60, wait, FORWARD, BACKWARD).end(), "bottleneck")
    assert places(found) == [("fetch", 8), ("recv", 0)]
    assert found.advice.startswith("The loading mostly waits")


def test_a_wait_in_a_queue_names_each_thread_that_is_at_work(job):
    loop = Thread(f"{MAIN} Queue.get@lib/queue.py:171 acquire", "blocked")
    producer = Thread("produce@feed.py:20 recv", "blocked", "other", 2, "prefetch")
    busy = Thread("monitor@feed.py:70", "holds_gil", "other", 3)
    idle = Thread("log@feed.py:90 Queue.get@lib/queue.py:171 acquire", "blocked", "other", 4)
    run = job.run(60, ("data", 0.05, loop, producer, busy, idle), FORWARD).end()
    found = only(run, "bottleneck")
    assert 'Meanwhile the thread "prefetch" is in produce (feed.py:20)' in found.message
    assert "Meanwhile another thread is in monitor" in found.message
    assert "feed.py:90" not in found.message
    assert found.advice.startswith("The loop waits for another thread")


def test_a_wait_for_a_future_names_only_the_threads_of_a_pool(job):
    futures = "lib/concurrent/futures"
    loop = Thread(f"{MAIN} result@{futures}/_base.py:451 acquire", "blocked")
    pool = Thread(f"_worker@{futures}/thread.py:83 load@feed.py:5 read", "blocked", "other", 2)
    watchdog = Thread("watch@feed.py:70 sleep", "blocked", "other", 3)
    found = only(job.run(60, ("_", 0.05, loop, watchdog, pool), FORWARD).end(), "bottleneck")
    assert ("load", 5) in places(found)
    assert "watch" not in found.message


def test_a_bottleneck_leaves_a_one_off_out_of_its_step_and_its_code(job):
    usual = ("data", 0.03, WAIT, worker(DECODE))
    start = ("data", 2.5, WAIT, worker("set_up@data.py:3"))
    job.run(20, usual, FORWARD).run(1, start, FORWARD).run(30, usual, FORWARD)
    found = only(job.end(), "bottleneck")
    assert [frame.function for frame in found.frames] == ["decode", "open", "__getitem__"]
    assert found.evidence["step_s"] == pytest.approx(0.06, rel=0.05)


@pytest.mark.parametrize(
    ("stack", "advice"),
    [("free@t.py:3 collect", "Call gc.collect() less"), ("rows@t.py:3", "That code triggers")],
)
def test_advice_on_garbage_collection_fits_what_sets_it_off(job, stack, advice):
    found = only(job.run(60, FORWARD, ("gc", 0.02, stack)).end(), "bottleneck")
    assert found.advice.startswith(advice)


def test_time_outside_sections_names_its_function_and_asks_for_no_sections(job):
    log = [("_", 0.01, f"{MAIN} log_weights@train.py:{line} tolist") for line in range(20, 25)]
    found = only(job.run(60, FORWARD, BACKWARD, *log).end(), "bottleneck")
    assert (found.frames[0].function, found.frames[0].share) == ("log_weights", pytest.approx(1))
    assert "section" not in found.advice


def test_a_comprehension_counts_as_its_function(job):
    stack = f"{MAIN} score@m.py:4 score.<locals>.<listcomp>@m.py:5"
    found = only(job.run(60, FORWARD, ("_", 0.05, stack)).end(), "bottleneck")
    assert places(found) == [("score", 5)]


def test_a_slowdown_names_what_was_added_and_not_what_is_largest(job):
    usual = ("update", 0.1, f"{MAIN} fit@train.py:5")
    job.run(150, usual).run(100, usual, ("update", 0.04, f"{MAIN} search@train.py:9 index"))
    found = only(job.end(), "slowdown")
    assert places(found) == [("search", 9), ("index", 0)]
    assert found.frames[0].share > 0.85


def test_a_live_slowdown_names_its_code_too(job):
    job.run(100, FORWARD, BACKWARD).run(40, FORWARD, BACKWARD, ("_", 0.05, "dump@t.py:9"))
    (found,) = (each for each in job.recorder.diagnose() if each.kind == "slowdown")
    assert places(found) == [("dump", 9)]


def test_a_creep_names_the_line_that_grows(job):
    for step in range(400):
        job.run(1, FORWARD, BACKWARD, ("_", step * 0.0002, f"{MAIN} mean@train.py:9 sum"))
    assert places(only(job.end(), "slowdown"))[0] == ("mean", 9)


def test_a_slower_core_blames_no_line(job):
    def parts(factor):
        return [(name, seconds * factor, stack) for name, seconds, stack in (FORWARD, BACKWARD)]

    found = only(job.run(200, *parts(1)).run(200, *parts(1.5)).end(), "slowdown")
    assert found.frames == []
    assert "The measurements point to no cause" in found.message


@pytest.mark.parametrize("interval", [0.005, 0.05])
def test_a_slower_core_blames_no_line_of_a_step_that_is_one_section(job, interval):
    def parts(factor):
        return ("_", 0.03 * factor, "first@t.py:3"), ("_", 0.01 * factor, "second@t.py:7")

    job.interval = interval
    assert only(job.run(200, *parts(1)).run(40, *parts(2)).end(), "slowdown").frames == []


def test_a_step_that_is_one_line_is_named_when_it_slows(job):
    job.run(100, ("_", 0.03, "solve@t.py:3")).run(100, ("_", 0.06, "solve@t.py:3"))
    assert places(only(job.end(), "slowdown")) == [("solve", 3)]


def test_each_group_of_spikes_names_its_own_code(job):
    for step in range(400):
        extra = [("_", 0.3, f"{MAIN} upload@train.py:70 send")] * (step % 50 == 20)
        extra += [("update", 0.4, f"{MAIN} prune@train.py:80")] * (step % 70 == 35)
        job.run(1, FORWARD, BACKWARD, ("update", 0.01, f"{MAIN} clip@t.py:3"), *extra)
    named = {(each.section, each.frames[0].function) for each in of_kind(job.end(), "spike")}
    assert named == {(None, "upload"), (("update",), "prune")}


def test_a_spike_of_input_names_the_one_worker_that_is_late(job):
    for step in range(300):
        late = [("data", 0.4, WAIT, idle_worker(0), worker("retry@d.py:7 sleep", 1, "blocked"))]
        job.run(1, *late * (step % 100 == 50), FORWARD, BACKWARD)
    assert places(only(job.end(), "spike"))[0] == ("retry", 7)


def with_gil_holder(part, seconds):
    section, _, thread = part
    holder = Thread("checksum@log.py:15", "holds_gil", "other", 2, "event-writer")
    return section, seconds, Thread(thread.stack, "waits_for_gil"), holder


def test_a_thread_that_keeps_the_gil_is_named(job):
    found = bottlenecks(job.run(80, FORWARD, with_gil_holder(FORWARD, 0.06), BACKWARD).end())["gil"]
    assert places(found) == [("checksum", 15)]
    assert '"event-writer"' in found.message
    assert found.evidence["share"] == pytest.approx(0.4, abs=0.03)


def test_a_slowdown_from_the_gil_names_the_holder(job):
    waits = with_gil_holder(FORWARD, 0.03), BACKWARD, with_gil_holder(BACKWARD, 0.06)
    found = only(job.run(150, FORWARD, BACKWARD).run(60, FORWARD, *waits).end(), "slowdown")
    assert places(found) == [("checksum", 15)]
    assert "GIL" in found.message
    assert "GIL" in found.advice


def test_a_short_wait_for_the_gil_is_no_bottleneck(job):
    assert not bottlenecks(job.run(80, FORWARD, with_gil_holder(FORWARD, 0.005), BACKWARD).end())


@pytest.mark.parametrize(
    ("section", "thread", "named"),
    [
        ("forward", Thread(f"{HOOKED} log_stats@hooks.py:7 quantile", "native"), "log_stats"),
        ("backward", Thread(f"{ENGINE} log_grad@hooks.py:9 tolist"), "log_grad"),
        ("forward", Thread(f"{MODULE} Net.forward@m.py:3 make_mask@m.py:30"), "make_mask"),
        (
            "forward",
            Thread(f"{MODULE} Net.forward@m.py:4 svd@lib/x-packages/numpy/l.py:1", "native"),
            "forward",
        ),
        ("forward", Thread(f"{HOOKED} Net.forward@m.py:3 attend@m.py:9 matmul", "native"), None),
        ("forward", Thread(f"{MODULE} Net.forward@m.py:3 relu@lib/torch/nn/f.py:9"), None),
        (
            "forward",
            Thread(f"{MODULE} Net.forward@m.py:3 go@lib/x-packages/einops/e.py:9", "native"),
            None,
        ),
        (
            "backward",
            Thread(
                f"{ENGINE} apply@lib/torch/autograd/function.py:3 Op.backward@m.py:9 mm", "native"
            ),
            None,
        ),
    ],
)
def test_own_code_in_a_pass_is_told_from_its_operators(job, section, thread, named):
    found = bottlenecks(job.run(80, FORWARD, (section, 0.06, thread), BACKWARD).end())
    assert [each.frames[0].function for each in found.values()] == ([named] if named else [])
    assert [each.section for each in found.values()] == ([(section,)] if named else [])


@pytest.mark.parametrize(("lines", "is_found"), [(range(3, 9), False), ([3] * 6, True)])
def test_small_operators_are_own_code_only_when_one_line_loops_over_them(job, lines, is_found):
    parts = [
        ("forward", seconds, Thread(f"{MODULE} Net.forward@m.py:{line} add", activity))
        for line in lines
        for seconds, activity in [(0.01, "holds_gil"), (0.005, "native")]
    ]
    assert bool(bottlenecks(job.run(80, *parts, BACKWARD).end())) == is_found


def test_python_code_in_an_optimizer_is_own_code(job):
    stack = f"{MAIN} wrapper@lib/torch/optim/optimizer.py:517 Clipped.step@optim.py:9 tolist"
    found = only(job.run(80, FORWARD, BACKWARD, ("optimizer", 0.1, stack)).end(), "bottleneck")
    assert (found.cause, places(found)[0]) == ("own_code", ("step", 9))


def test_a_straggler_names_what_only_it_runs(tmp_path):
    jobs = [SampledJob(tmp_path, rank=rank, world_size=3) for rank in range(3)]
    for rank, job in enumerate(jobs):
        own = [("_", 0.05, f"{MAIN} plot@train.py:33")] * (rank == 0)
        wait = ("communication", 0.005 if rank == 0 else 0.055, Thread(f"{MAIN} wait", "blocked"))
        job.run(100, FORWARD, BACKWARD, *own, wait)
    found = only([job.end() for job in jobs][-1], "straggler")
    assert (found.rank, places(found)) == (0, [("plot", 33)])


def test_a_stall_gives_each_stuck_thread_live_and_from_a_file_that_never_ended(job):
    stuck = worker("Shards.__getitem__@data.py:30 read_shard@data.py:12 acquire", 1, "blocked")
    locker = Thread(
        "refresh@data.py:60 Event.wait@lib/threading.py:629 acquire",
        "blocked",
        "other",
        2,
        "refresher",
    )
    feeder = Thread("_feed@lib/multiprocessing/queues.py:231 acquire", "blocked", "other", 3)
    job.run(50, ("data", 0.001, WAIT), FORWARD, BACKWARD)
    job.interval = 0.1
    with job.recorder.section("data"):
        job.sample_for(30, WAIT, idle_worker(0), stuck, idle_worker(2), locker, feeder)
        (live,) = (each for each in job.recorder.diagnose() if each.kind == "stall")
        job.recorder.flush()
        saved = only(sw.read_run(job.folder), "stall")
    job.end()
    for found in (live, saved):
        assert places(found)[:3] == [("read_shard", 12), ("acquire", 0), ("__getitem__", 30)]
        assert {("<module>", 50), ("refresh", 60)} < set(places(found))
        assert "Worker 1 is blocked in read_shard (data.py:12)" in found.message
        assert "Worker 0 and worker 2 are idle" in found.message
        assert "_feed" not in found.message
        assert "py-spy" not in found.advice


def test_a_past_stall_in_running_code_is_not_called_a_wait(job):
    job.run(50, FORWARD).run(1, FORWARD, ("match", 9, "clean@t.py:3 match")).run(20, FORWARD)
    found = only(job.end(), "stall")
    assert "was running in clean (t.py:3)" in found.message
    assert found.advice.startswith("That code is running")


def test_the_hottest_lines_and_frames_are_in_json(job):
    run = job.run(100, ("data", 0.06, f"{MAIN} {DECODE}"), FORWARD, BACKWARD).end()
    report = json.loads(run.to_json())
    by_section = {tuple(line.pop("section")): line for line in report["code"]}
    assert by_section["data",] == {
        "function": "decode",
        "file": "data.py",
        "line": 41,
        "share": pytest.approx(0.4, abs=0.02),
    }
    assert sum(line["share"] for line in report["code"]) == pytest.approx(1)
    assert report["findings"][0]["frames"][0]["function"] == "decode"


def test_a_loop_with_no_sections_and_no_stacks_has_findings_with_no_frames(job):
    for step in range(200):
        job.steps(1, _=0.5 if step % 50 == 40 else 0.1)
    assert [(each.kind, each.frames) for each in job.recorder.diagnose()] == [("spike", [])]
