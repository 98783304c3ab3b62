"""A whole training step that is captured in a CUDA graph, and then only replayed."""

from statistics import fmean

import torch

from gpu_checks.jobs import WIDTH, Spinning, seconds_between
from gpu_checks.recorded import WARMUP, record, step_time
from gpu_checks.rows import equal

EAGER_STEPS, REPLAYS = 3, 70  # the replays last longer than a stall must


def _job(device):
    """As in torch's manual, under "Whole-network capture"."""
    torch.manual_seed(0)
    model = Spinning(device, device.step_s)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batches = torch.randn(REPLAYS, 8, WIDTH, device="cuda")
    inputs = batches[0].clone()

    def step():
        model(inputs).square().mean().backward()
        optimizer.step()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(EAGER_STEPS):
            optimizer.zero_grad()
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    optimizer.zero_grad()
    with torch.cuda.graph(graph):
        step()

    ends = [device.event()]
    for batch in batches:
        inputs.copy_(batch)
        graph.replay()
        ends.append(device.event())
    return seconds_between(device, ends), [weight.tolist() for weight in model.parameters()]


def graph(device):
    device.require_cuda("CUDA graphs")
    run, (replays, weights) = record(lambda: _job(device))
    yield equal("steps, eager and replayed", run.snapshot.steps.count, EAGER_STEPS + REPLAYS)
    yield step_time(run, fmean(replays[WARMUP - EAGER_STEPS :]))
    warnings = [finding.kind for finding in run.findings if finding.severity != "info"]
    yield equal("warnings", ", ".join(warnings) or "none", "none")
    are_same = weights == _job(device)[1]
    yield equal("weights, against a plain run", "same" if are_same else "different", "same")
