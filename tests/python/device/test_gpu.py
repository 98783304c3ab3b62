"""What only a real CUDA GPU can show. `make test-gpu` runs these, beside its own checks."""

import pytest
from doubles import cuda_toolkit
from support import PYTHON, REPOSITORY, run

import stepwatch as sw

SPIN_CYCLES = 40_000_000  # about 20 ms
CONFIG = (PYTHON, "-m", "stepwatch", "config")  # `make test-gpu` installs no command


@pytest.fixture(scope="module")
def cuda_example(tmp_path_factory):
    folder, toolkit = tmp_path_factory.mktemp("saxpy"), cuda_toolkit()
    include = run(*CONFIG, "--include-dir").stdout.strip()
    source = REPOSITORY / "examples" / "cuda" / "saxpy.cu"
    run(toolkit / "bin" / "nvcc", "-std=c++20", f"-I{include}", "-c", source, cwd=folder)
    libraries = run(*CONFIG, "--libs").stdout.split()
    libraries += [f"-L{toolkit / 'lib64'}", "-lcudart_static"]
    run("c++", "saxpy.o", *libraries, "-o", "saxpy", cwd=folder)
    return folder / "saxpy"


@pytest.fixture(scope="module")
def torch():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    torch.cuda._sleep(1000)
    torch.cuda.synchronize()
    return torch


def test_the_cuda_example_compiles_and_says_when_there_is_no_gpu(cuda_example):
    done = run(cuda_example, status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.stderr.startswith("CUDA is not available")


@pytest.mark.gpu
def test_the_cuda_example_agrees_with_cudas_events(torch, cuda_example):
    output = run(cuda_example).stdout
    print(output)
    assert "in timed work" in output


@pytest.mark.gpu
def test_device_time_goes_to_the_step_that_launched_it(torch):
    rec = sw.Recorder()
    for multiple in (1, 3):
        with rec.section("spin", device="cuda"):
            torch.cuda._sleep(multiple * SPIN_CYCLES)
        rec.step()
    assert rec.snapshot().device_pending > 0
    rec.wait_for_devices()
    first, second = (step.device_split["spin",] for step in rec.recent_steps())
    assert second / first == pytest.approx(3, rel=0.25)


@pytest.mark.gpu
def test_a_timer_inside_a_graph_capture_is_skipped_and_replays_are_timed(torch):
    times = []
    timer = sw.DeviceTimer(lambda t: times.append(t))
    total = torch.zeros(1, device="cuda")
    with timer.wrap():
        total += 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with timer.wrap():
            total += 1
        timer.poll()
    for _ in range(3):
        with timer.wrap():
            graph.replay()
    timer.flush()
    assert (total.item(), len(times), timer.counts.skipped, timer.counts.failed) == (3, 4, 1, 0)


@pytest.mark.gpu
def test_an_event_timer_does_not_wait_for_another_stream(torch):
    busy, own = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(busy):
        torch.cuda._sleep(50 * SPIN_CYCLES)
    with torch.cuda.stream(own), sw.EventTimer() as timer:
        torch.cuda._sleep(SPIN_CYCLES // 10)
    assert not busy.query()
    assert timer.elapsed_s > 0
    busy.synchronize()


@pytest.mark.gpu
def test_every_gpu_has_its_own_stream_and_peak(torch):
    rec = sw.Recorder()
    for index in range(torch.cuda.device_count()):
        device = torch.device("cuda", index)
        sw.reset_peak_memory(device)
        with rec.section("fill", device=device):
            torch.ones(64 << 20, dtype=torch.uint8, device=device)
        assert sw.peak_memory(device) == torch.cuda.max_memory_allocated(device) >= 64 << 20
    rec.wait_for_devices()
    assert len(rec.snapshot().streams) == torch.cuda.device_count()


@pytest.mark.gpu
def test_automatic_recording_times_the_device_and_counts_tokens_without_waiting(torch):
    class Spinning(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask):
            torch.cuda._sleep(SPIN_CYCLES)
            return super().forward(input_ids) * attention_mask[..., None]

    rec, model = sw.Recorder(), Spinning(8, 8, device="cuda")
    optimizer = torch.optim.SGD(model.parameters())
    rows = [{"input_ids": torch.arange(4), "attention_mask": torch.tensor([1, 1, 1, 0])}] * 10
    with sw.auto(recorder=rec):
        for batch in torch.utils.data.DataLoader(rows, 2, pin_memory=True):
            batch = {name: each.to("cuda", non_blocking=True) for name, each in batch.items()}
            model(**batch).sum().backward()
            optimizer.step()
    rec.wait_for_devices()
    snap = rec.snapshot()
    assert (snap.steps.count, snap.steps.work.tokens, snap.steps.work.padded_tokens) == (5, 30, 40)
    assert (snap["transfer"].count, snap["transfer"].device.count) == (10, 10)
    assert snap["backward"].device.count == snap["optimizer"].device.count == 5
    # A wait for the device would put the spin in the host's time too.
    assert snap["forward"].device.p50_s > 2 * snap["forward"].p50_s
