"""The steps, phases and findings of traces."""

import random
import time

import pytest
from traced_job import TracedJob

import stepwatch as sw

MS = 1e-3


def verdicts(run):
    return [(each.kind, each.cause) for each in run.findings]


def phases_ms(run):
    steps = run.snapshot.steps
    return {path: seconds / steps.count / MS for path, seconds in steps.split.items()}


def test_a_step_takes_as_long_as_its_device_says_and_work_is_of_its_launch(tmp_path):
    job = TracedJob()
    for _ in job.steps(3):
        job.load(50)
        job.train()

    run = job.read(tmp_path)

    assert [step.index for step in run.processes[0].read_steps()] == [5, 6, 7]
    assert run.snapshot.steps.mean_s == pytest.approx(31 * MS, rel=0.01)
    assert phases_ms(run) == pytest.approx(
        {("data",): 0, ("forward",): 10, ("backward",): 20, ("optimizer",): 1}, abs=0.05
    )
    assert verdicts(run) == [("all_clear", "device")]
    assert run.goodput is None


def test_without_marks_optimizers_end_the_steps_and_a_slow_first_one_is_warmup(tmp_path):
    job = TracedJob()
    for index in range(4):
        job.load(0 if index else 500_000)
        job.train()
        with job.span("Optimizer.step#EMA.step"):
            job.run()

    run = job.read(tmp_path)

    assert (run.snapshot.steps.count, run.snapshot.steps.steady.count) == (4, 3)
    assert verdicts(run) == [("all_clear", "device")]


def test_the_stub_after_the_last_step_is_no_step(tmp_path):
    job = TracedJob()
    for index in job.steps(3):
        job.train() if index < 2 else job.work(30)

    assert job.read(tmp_path).snapshot.steps.count == 2


def test_annotations_are_sections_but_for_one_round_the_loop(tmp_path):
    job = TracedJob()
    with job.span("epoch"):
        for _ in job.steps(2):
            with job.span("## train_step ##"):
                job.train()

    assert set(phases_ms(job.read(tmp_path))) == {
        ("train_step",),
        *(("train_step", name) for name in ("forward", "backward", "optimizer")),
    }


def test_a_closure_is_no_part_of_its_optimizer(tmp_path):
    job = TracedJob()
    for _ in job.steps(2):
        with job.span("Optimizer.step#Adam.step"):
            job.run()
            with job.operator("autograd::engine::evaluate_function: ReluBackward0"):
                job.run(duration=2000)
            job.run("aten::add_", 500)

    assert phases_ms(job.read(tmp_path)) == pytest.approx(
        {("forward",): 1, ("backward",): 2, ("optimizer",): 0.5}, abs=0.01
    )


def slow_input(job):
    job.load(62_000)
    job.train()


def tiny_kernels(job):
    job.train(duration=1)


def reads_a_value(job):
    job.train()
    with job.operator("aten::item"):
        job.synchronize()
    job.work(15_000)


def slow_host(job):
    job.train()
    job.work(62_000)


def exposed_collective(job):
    job.train()
    job.launch("ncclDevKernel_AllReduce", 31_000)


def large_copy(job):
    with job.operator("aten::to"):
        job.launch("Memcpy HtoD (Pinned -> Device)", 31_000, category="gpu_memcpy")
    job.train()


@pytest.mark.parametrize("steps", [1, 6])
@pytest.mark.parametrize(
    ("step", "cause", "least", "most"),
    [
        (slow_input, "input", 0.5, 0.7),
        (tiny_kernels, "launch", 0.8, 0.9),
        (reads_a_value, "sync", 0.3, 0.35),
        (slow_host, "host", 0.48, 0.52),
        (exposed_collective, "communication", 0.48, 0.52),
        (large_copy, "input", 0.48, 0.52),
    ],
)
def test_a_bottleneck_is_named_with_its_gain(tmp_path, steps, step, cause, least, most):
    job = TracedJob()
    for _ in job.steps(steps):
        step(job)

    (finding,) = job.read(tmp_path).findings

    assert (finding.kind, finding.cause) == ("bottleneck", cause)
    assert least < finding.evidence["share"] < most
    assert finding.ratio == pytest.approx(1 / (1 - finding.evidence["share"]))
    assert finding.advice


def test_one_slow_batch_is_no_bottleneck(tmp_path):
    job = TracedJob()
    for index in job.steps(6):
        job.load(200_000 if index == 3 else 10)
        job.train()

    assert not {"bottleneck", "all_clear"} & {each.kind for each in job.read(tmp_path).findings}


def test_a_finding_names_the_programs_own_function(tmp_path):
    job = TracedJob()
    for _ in job.steps(2):
        with (
            job.span("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"),
            job.span("torch/utils/data/_utils/fetch.py(47): fetch", "python_function"),
            job.span("dataset.py(41): decode", "python_function"),
            job.span("stepwatch/_auto/adapter.py(88): wrapper", "python_function"),
            job.span("PIL/Image.py(3409): open", "python_function"),
        ):
            job.work(90_000)
        job.train()

    (finding,) = job.read(tmp_path).findings

    assert [(frame.function, frame.line) for frame in finding.frames] == [
        ("decode", 41),
        ("open", 3409),
    ]
    assert "num_workers" in finding.advice


def test_the_ranks_that_wait_name_their_straggler_in_two_steps(tmp_path):
    for rank in range(3):
        job = TracedJob(rank=rank, world_size=3)
        for _ in job.steps(2):
            job.train(1500 if rank == 1 else 1000)
            job.launch("ncclDevKernel_AllReduce", 1000 if rank == 1 else 16_500)
        job.write(tmp_path / f"rank{rank}.json")

    (finding,) = sw.read_run(tmp_path).findings

    assert (finding.kind, finding.rank) == ("straggler", 1)


def test_ranks_may_have_traced_different_numbers_of_steps(tmp_path):
    for rank, steps in enumerate((1, 4)):
        job = TracedJob(device=None, rank=rank, world_size=2)
        for _ in job.steps(steps):
            with job.span(f"only on rank {rank}"), job.operator("aten::mm"):
                job.work(9000)
            job.work(100)
        job.write(tmp_path / f"rank{rank}.json")

    assert [rank.steps.count for rank in sw.read_run(tmp_path).ranks] == [1, 4]


def test_devices_that_take_turns_are_no_all_clear(tmp_path):
    job = TracedJob()
    for _ in job.steps(2):
        job.train()
    for place, kernel in enumerate(each for each in job.events if each["cat"] == "kernel"):
        kernel["args"]["device"] = place % 2

    run = job.read(tmp_path)

    assert verdicts(run) == [("unclear_limit", None)]
    assert "each works for 50%" in run.operators.note


def test_start_up_is_not_taken_for_an_idle_device(tmp_path):
    job = TracedJob()
    job.run()
    job.call("cudaFree", 4_000_000)
    job.work(1_000_000)
    job.run()

    assert verdicts(job.read(tmp_path)) == [("low_goodput", "startup")]


def test_a_wait_for_kernels_that_are_missing_is_no_idle_device(tmp_path):
    job = TracedJob()
    for _ in job.steps(1):
        job.run()
        job.call("hipMemcpyWithStream", 400_000)
        job.run()

    run = job.read(tmp_path)

    assert verdicts(run) == [("unclear_limit", None)]
    assert run.snapshot.steps.device_idle_s is None


@pytest.mark.parametrize("kept", ["every second kernel", "every second operator", "no kernels"])
def test_a_thinned_trace_gives_no_verdict(tmp_path, kept):
    job = TracedJob()
    for _ in job.steps(6):
        job.train(count=100)
    choose = random_choices()
    if kept == "every second operator":
        lost = {e["args"]["correlation"] for e in job.events if e["cat"] == "kernel" and choose()}
        job.events = [
            each
            for each in job.events
            if each["args"].get("correlation") not in lost and (each["cat"] != "cpu_op" or choose())
        ]
    else:
        job.events = [
            each
            for each in job.events
            if each["cat"] != "kernel" or (kept != "no kernels" and choose())
        ]

    assert verdicts(job.read(tmp_path)) == [("unclear_limit", None)]


def random_choices():
    draw = random.Random(0).random
    return lambda: draw() < 0.5


@pytest.mark.parametrize("last_buffer_first", [False, True])
def test_a_cut_trace_keeps_its_whole_steps_and_gives_no_all_clear(tmp_path, last_buffer_first):
    job = TracedJob()
    for _ in job.steps(6):
        job.train()
        job.synchronize()
    on_host = [each for each in job.events if each["cat"] in ("cpu_op", "user_annotation")]
    rest = [each for each in job.events if each not in on_host]
    job.events = on_host + (rest[-10:] + rest[:-10] if last_buffer_first else rest)
    path = job.write(tmp_path / "trace.json")
    path.write_text(path.read_text()[:-12_000])

    run = sw.read_run(path)

    assert 2 <= run.snapshot.steps.count < 6
    assert run.snapshot.steps.mean_s == pytest.approx(31 * MS, rel=0.01)
    assert [each.kind for each in run.findings] == ["damaged_file"]
    assert run.operators.steps == 0
    assert sw.compare_runs(run, run).operators is None


@pytest.mark.parametrize("is_hidden", [False, True])
def test_there_is_an_mfu_only_where_all_products_are_counted(tmp_path, is_hidden):
    job = TracedJob()
    for _ in job.steps(2):
        job.run("aten::mm", 4000, shapes=[[10_000] * 2] * 2, types=["c10::BFloat16"] * 2)
        if is_hidden:
            job.kernel("replayed_gemm", 4000, job.call("cudaGraphLaunch", 5))

    rates = job.read(tmp_path).snapshot.throughput.run

    assert rates.mfu == (None if is_hidden else pytest.approx(500 / 989, rel=0.01))


def test_two_traces_are_compared_after_their_files_are_gone(tmp_path):
    runs = []
    for duration in (1000, 1500):
        job = TracedJob()
        job.work(duration)
        for _ in job.steps(6):
            job.train(duration)
        runs.append(job.read(tmp_path))
    (tmp_path / "trace.json").unlink()

    assert sw.compare_runs(*runs).per_step.ratio == pytest.approx(1.5, rel=0.01)
    assert runs[0].processes[0].file == tmp_path / "trace.json"


def test_a_real_trace_agrees_with_torchs_own_sums(tmp_path):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Linear(14, 32))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def slow_collate(samples):
        time.sleep(0.05)
        return torch.stack(samples)

    loader = torch.utils.data.DataLoader(torch.randn(16, 3, 16, 16), 4, collate_fn=slow_collate)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(
        activities=activities, record_shapes=True, with_flops=True
    ) as profiler:
        for batch in loader:
            model(batch).sum().backward()
            optimizer.step()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))

    run = sw.read_run(tmp_path / "trace.json")

    theirs = {each.key: each for each in profiler.key_averages()}
    ours = {each.name: each for each in run.operators.operators}
    for name in ("aten::addmm", "aten::mm", "aten::sum", "aten::convolution_backward"):
        assert ours[name].count == theirs[name].count
        assert ours[name].self_s == pytest.approx(theirs[name].self_cpu_time_total / 1e6, abs=2e-5)
    assert run.snapshot.steps.count == 4
    assert {("data",), ("forward",), ("backward",), ("optimizer",)} <= set(phases_ms(run))
    if not torch.cuda.is_available():
        assert ours["aten::addmm"].product.flops == theirs["aten::addmm"].flops
        assert ours["aten::convolution"].product.flops == theirs["aten::conv2d"].flops
        assert ("bottleneck", "input") in verdicts(run)
