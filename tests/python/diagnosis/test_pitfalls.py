"""How facts about a program are judged. The facts, stacks, sensors and devices are made up."""

import pytest
import simulated_device
from simulated import Job, of_kind, only
from simulated_sensors import with_sensors
from simulated_stacks import SampledJob, idle_worker, worker

import stepwatch as sw
from stepwatch._core import Facts, WorkerStarts

SET_UP = ("set_up", "/job/train.py", 7)
LOOP = ("train", "/job/train.py", 30)
FETCH = "_MapDatasetFetcher.fetch@lib/torch/utils/data/_utils/fetch.py:52 read@data.py:9"


def warnings(run):
    return [(each.kind, each.cause) for each in run.findings if each.severity != "info"]


def functions(finding):
    return [frame.function for frame in finding.frames]


# Threads


def threaded(job, threads, cores, quota=None, variable="", set_at=None, place="host"):
    Facts(job.recorder).cores(cores, quota, place)
    Facts(job.recorder).pool(threads, variable, set_at)
    return job


@pytest.mark.parametrize(
    ("setting", "source"),
    [
        ({"set_at": SET_UP}, "is set in set_up (train.py:7)"),
        ({"variable": "OMP_NUM_THREADS"}, "comes from OMP_NUM_THREADS"),
        ({}, "is torch's default"),
    ],
)
def test_more_threads_than_cores(runs, setting, source):
    threaded(Job(runs), 32, 4, **setting).steps(100, forward=0.1).end()
    run = with_sensors(runs, 10, cpu_wait=0.6)
    (finding,) = run.findings
    assert (finding.kind, finding.cause) == ("pitfall", "threads")
    assert "32 threads run on 4 allowed cores" in finding.message
    assert "60% of the time" in finding.message
    assert source in finding.message
    assert "set_num_threads(4)" in finding.advice
    assert "share_of_loop" not in finding.evidence


@pytest.mark.parametrize(("threads", "wait"), [(32, 0.1), (4, 0.6), (5, 0.6)])
def test_idle_threads_or_a_busy_host_are_not_too_many_threads(runs, threads, wait):
    threaded(Job(runs), threads, 4).steps(100, forward=0.1).end()
    assert warnings(with_sensors(runs, 10, cpu_wait=wait)) == []


@pytest.mark.parametrize(("throttled", "is_found"), [(40, True), (0.5, False)])
def test_a_quota_counts_by_the_time_that_each_core_was_throttled(runs, throttled, is_found):
    threaded(Job(runs), 64, 64, quota=2.5).steps(100, forward=0.1).end()
    found = of_kind(with_sensors(runs, 10, throttled=throttled), "pitfall")
    assert len(found) == is_found
    for finding in found:
        assert "under a CPU quota of 2.5 cores" in finding.message
        assert "set_num_threads(2)" in finding.advice


@pytest.mark.parametrize(
    ("threads", "cores", "is_shared", "advice"),
    [(8, 8, True, "set_num_threads(2)"), (1, 1, True, "more cores"), (8, 8, False, None)],
)
def test_ranks_on_the_same_cores_count_together(runs, threads, cores, is_shared, advice):
    for rank in range(4):
        job = Job(runs, rank=rank, world_size=4)
        threaded(job, threads, cores, place="" if is_shared else str(rank))
        job.steps(100, forward=0.1).end()
    found = of_kind(with_sensors(runs, 10, cpu_wait=0.7), "pitfall")
    assert len(found) == is_shared
    for finding in found:
        assert "4 ranks" in finding.message
        assert advice in finding.advice
        assert finding.rank is None


@pytest.mark.parametrize("are_busy", [True, False])
def test_only_busy_workers_take_cores(runs, are_busy):
    workers = [worker(FETCH, n) if are_busy else idle_worker(n) for n in range(6)]
    job = threaded(SampledJob(runs, interval=0.05), 8, 8)
    job.run(100, ("forward", 0.1, "train@train.py:30", *workers)).end()
    found = of_kind(with_sensors(runs, 10, cpu_wait=0.4), "pitfall")
    assert len(found) == are_busy
    for finding in found:
        assert "8 threads and 6 busy loader workers" in finding.message
        assert "set_num_threads(2)" in finding.advice


# Anomaly detection


def with_anomaly_detection(runs, tracebacks_s, passes=100):
    job = SampledJob(runs)
    Facts(job.recorder).anomaly(passes, SET_UP)
    saving = "train@train.py:30 format_stack@lib/torch/fx/traceback.py:400"
    rest = "train@train.py:30 linear"
    parts = ("forward", tracebacks_s, saving), ("forward", 0.07 - tracebacks_s, rest)
    return job.run(100, *parts, ("backward", 0.03, "train@train.py:31 run_backward"))


def test_anomaly_detection_costs_what_its_tracebacks_take_live_and_from_the_file(runs):
    job = with_anomaly_detection(runs, 0.04)
    for (finding,) in (job.recorder.diagnose(), job.end().findings):
        assert finding.cause == "anomaly_detection"
        assert functions(finding) == ["set_up"]
        assert finding.evidence["share_of_loop"] == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(("tracebacks_s", "passes"), [(0.001, 100), (0.04, 5), (0.04, 0)])
def test_anomaly_detection_that_is_cheap_or_brief_is_no_warning(runs, tracebacks_s, passes):
    assert warnings(with_anomaly_detection(runs, tracebacks_s, passes).end()) == []


# The autograd graph


def with_graph(runs, steps_in_graph, seconds_for_each=0.002, listener=None, forward_s=0.1):
    job = Job(runs)
    job.recorder.on_finding(listener)
    facts = Facts(job.recorder)
    facts.graph_holder("Net.state", SET_UP, LOOP)
    for step in range(300):
        depth = steps_in_graph(step)
        backward_s = 0.02 + seconds_for_each * depth
        if step > 1 and step.bit_count() == 1:
            facts.graph_size(step, 50 * (depth + 1), 50 * depth, backward_s)
        job.steps(1, forward=forward_s, backward=backward_s)
    return job.end()


def test_a_growing_graph_is_one_finding(runs):
    run = with_graph(runs, lambda step: step)
    (finding,) = run.findings
    assert "`Net.state` holds it, set in set_up (train.py:7)" in finding.message
    assert functions(finding)[:2] == ["set_up", "train"]
    assert ".detach()" in finding.advice
    assert finding.evidence["share_of_loop"] == pytest.approx(0.31 / 0.43, abs=0.03)


def test_a_slowdown_is_announced_with_the_pitfall_that_explains_it(runs):
    told = []
    with_graph(runs, lambda step: step, listener=told.append, forward_s=1)
    assert [(each.kind, ".detach()" in each.advice) for each in told] == [("slowdown", True)]


@pytest.mark.parametrize("depth", [lambda _: 0, lambda _: 1, lambda step: min(step, 6)])
def test_a_graph_of_a_few_steps_is_no_warning(runs, depth):
    assert warnings(with_graph(runs, depth)) == []


def test_a_growing_graph_that_costs_nothing_is_no_warning(runs):
    assert warnings(with_graph(runs, lambda step: step, 0)) == []


@pytest.mark.parametrize(("kept", "growth"), [(126, 50e6), (0, 50e6), (126, 0)])
def test_graphs_that_are_kept_explain_growing_memory_and_nothing_else(runs, kept, growth):
    job = Job(runs)
    Facts(job.recorder).kept_graphs(kept)
    Facts(job.recorder).graph_holder("total", SET_UP, LOOP)
    job.steps(200, forward=0.1).end()
    run = with_sensors(runs, 20, resident=growth)
    assert warnings(run) == [("memory_growth", "host")] * bool(growth)
    assert any("`total` holds it" in each.message for each in run.findings) == bool(kept and growth)


# Generation


@pytest.mark.parametrize(
    ("prompt", "tokens", "seconds", "is_found"),
    [(100, 101, 9, True), (4, 20, 9, False), (100, 2, 9, False), (100, 101, 0.2, False)],
)
def test_no_cache_needs_a_long_context_and_time(runs, prompt, tokens, seconds, is_found):
    job = Job(runs)
    Facts(job.recorder).generation(prompt, tokens, seconds, SET_UP, LOOP)
    found = of_kind(job.steps(100, forward=0.1).end(), "pitfall")
    assert len(found) == is_found
    for finding in found:
        assert finding.evidence["positions"] == sum(range(101, 201))
        assert "share_of_loop" not in finding.evidence


def test_no_cache_stands_for_the_tokens_that_grow_slower(runs):
    job = Job(runs).steps(150, forward__decode=0.1).steps(150, forward__decode=0.15)
    assert [each.kind for each in job.recorder.diagnose()] == ["slowdown"]
    Facts(job.recorder).generation(100, 300, 37, SET_UP, LOOP)
    assert warnings(job.end()) == [("pitfall", "no_cache")]


# Workers


def epochs(runs, start_s, batch_s, *, are_new=False, count=12, interval=0.005):
    """One worker, and 25 steps of 40 ms in an epoch."""
    job = SampledJob(runs, interval=interval)
    waiting, training = "train@train.py:29 poll", "train@train.py:30 linear"
    for epoch in range(count):
        job.within("data", (start_s, waiting, worker("open_index@data.py:3 read")))
        job.within("data", (batch_s, waiting, worker(FETCH)))
        busy = ("forward", batch_s, training, worker(FETCH))
        job.run(25, busy, ("forward", 0.04 - batch_s, training, idle_worker()))
        ended = WorkerStarts(1, int(are_new or epoch == 0), 25, 0, start_s + batch_s, 1)
        Facts(job.recorder).loader(SET_UP, 1, False, False, None, ended)
    return job.end()


def test_workers_that_restart_explain_the_spikes_and_the_bottleneck_as_one(runs):
    run = epochs(runs, 0.5, 0.01)
    assert warnings(run) == [("spike", "periodic")]
    finding = only(run, "spike")
    assert functions(finding)[:3] == ["open_index", "read", "set_up"]
    assert finding.message.count("open_index") == 1
    assert finding.advice == "Keep the workers alive with persistent_workers=True."
    assert finding.evidence["share_of_loop"] == pytest.approx(5.5 / 17.6, abs=0.02)


def test_a_loader_that_is_made_for_each_epoch_is_to_be_made_once(runs):
    assert "Make the loader once" in only(epochs(runs, 0.5, 0.01, are_new=True), "spike").advice


@pytest.mark.parametrize(("start_s", "count"), [(0.02, 40), (0.5, 2)])
def test_workers_that_start_fast_or_seldom_are_not_blamed(runs, start_s, count):
    run = epochs(runs, start_s, 0.035, count=count, interval=0.02)
    assert not any("restarts" in each.evidence for each in run.findings)


def test_the_first_batch_of_slow_workers_is_no_cost_of_their_start(runs):
    job = Job(runs)
    for _ in range(10):
        job.steps(1, data=0.8, forward=0.1).steps(39, forward=0.1)
        ended = WorkerStarts(1, 0, 40, 0.01, 0.8, 3.9)
        Facts(job.recorder).loader(SET_UP, 8, False, False, None, ended)
    assert not any("restarts" in each.evidence for each in job.end().findings)


# Recompilation


def recompiling(runs, guards, seconds=1.0):
    job = Job(runs).steps(20, forward=0.1)
    for guard in guards:
        Facts(job.recorder).recompilation("forward:3", guard, LOOP, SET_UP, 1, seconds)
        job.steps(1, forward__compile=seconds, backward=0.1).steps(9, forward=0.1)
    return job.end()


@pytest.mark.parametrize(
    ("guard", "what", "advice"),
    [
        (
            "0/3: tensor 'x' size mismatch at index 1. expected 37, actual 38",
            "dimension 1 of `x`",
            "dynamic=True",
        ),
        ("0/1: 2 <= x.size()[0]  # secret", "the shape of `x`", "dynamic=True"),
        ("0/2: L['name'] == 'secret'  # f(secret) # a.py:3", "the value of `name`", "in a tensor"),
        ("0/2: G['steps'] == 4", "the value of `steps`", "in a tensor"),
        ("1/0: self._modules['a'].t == 0.5", "the value of `self.a.t`", "in a tensor"),
        ("0/2: len(items) == 3", "the length of `items`", "TORCH_LOGS"),
        ("0/2: ___check_obj_id(fn, 1402)", "the object `fn`", "TORCH_LOGS"),
        ("0/2: tensor 'x' dtype mismatch. expected Half", "the dtype of `x`", "TORCH_LOGS"),
        ("0/2: ___dict_contains('secret', d)", None, "TORCH_LOGS"),
        ("", None, "TORCH_LOGS"),
    ],
)
def test_recompilation_says_what_changed_and_saves_no_value(runs, guard, what, advice):
    run = recompiling(runs, [guard] * 5)
    assert warnings(run) == [("spike", "periodic")]
    finding = only(run, "spike")
    assert (f"because {what} changed" if what else "of the loop's time.") in finding.message
    assert advice in finding.advice
    assert functions(finding) == ["set_up", "train"]
    assert finding.evidence["share_of_loop"] == pytest.approx(5 / 11.9, abs=0.04)
    assert all(b"secret" not in file.read_bytes() for file in runs.iterdir())


def test_one_recompilation_for_each_reason_is_no_warning(runs):
    guards = ["tensor 'x' size mismatch at index 0", "GLOBAL_STATE changed: grad_mode", "n == 1"]
    assert not any("compile_s" in each.evidence for each in recompiling(runs, guards).findings)


def test_recompilations_that_cost_little_are_no_warning(runs):
    assert warnings(recompiling(runs, ["n == 1"] * 5, seconds=0.02)) == []


# A GPU, which is simulated


@pytest.mark.parametrize(
    ("is_off", "dtype", "mfu", "is_found"),
    [
        (True, "fp32", 0.6, True),
        (False, "fp32", 0.6, False),
        (True, "bf16", 0.6, False),
        (True, "fp32", 0.05, False),
    ],
)
def test_tf32_matters_where_fp32_products_fill_the_time(runs, is_off, dtype, mfu, is_found):
    job = Job(runs)
    job.recorder.configure(device="A100", dtype=dtype)
    peak = {"fp32": 19.5e12, "bf16": 312e12}[dtype]
    Facts(job.recorder).cuda(is_off, False)
    run = job.steps(50, {"flops": mfu * peak / 10}, forward=0.1).end()
    assert warnings(run) == [("pitfall", "tf32_off")] * is_found


@pytest.mark.parametrize(("blocks", "launch_s"), [(True, 0.1), (False, 0.1), (True, 0.002)])
def test_blocking_launches_explain_a_device_with_no_queue(blocks, launch_s):
    recorder = simulated_device.Job(device_s=0.05, launch_s=launch_s).run().recorder
    Facts(recorder).cuda(False, blocks)
    told = [each for each in recorder.diagnose() if "CUDA_LAUNCH_BLOCKING" in each.message]
    assert len(told) == (blocks and launch_s == 0.1)
    if told:
        assert len(recorder.diagnose()) == 1
        assert told[0].advice.startswith("Unset")


@pytest.mark.parametrize(
    ("copy_s", "is_pinned", "kind"),
    [
        (0.05, False, "bottleneck"),
        (0.008, False, "pitfall"),
        (0.05, True, None),
        (1e-3, False, None),
    ],
)
def test_unpinned_copies_count_by_their_time(copy_s, is_pinned, kind):
    recorder = simulated_device.Job(copy_s=copy_s).run().recorder
    Facts(recorder).copy(64 << 20, is_pinned, LOOP)
    told = [each for each in recorder.diagnose() if "64.0 MiB, in train" in each.message]
    assert [each.kind for each in told] == [kind] * bool(kind)


def test_a_new_run_starts_its_counts_again(runs, tmp_path):
    job = with_anomaly_detection(tmp_path / "first", 0.04)
    job.recorder.start(runs)
    job.steps(100, forward=0.05, backward=0.05).recorder.stop()
    assert warnings(sw.read_run(runs)) == []
