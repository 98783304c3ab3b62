"""One rank of a job on gloo. It runs the cases that are named, each with a folder for its run.

ranks.py FOLDER CASE...
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import stepwatch as sw

STEPS, ROWS, SLOW_S = 3, 4, 0.25
FOLDER = Path(sys.argv[1])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))


def train(model, before_backward=lambda: None):
    optimizer = torch.optim.SGD(model.parameters(), foreach=False)
    for batch in DataLoader(torch.ones(STEPS * ROWS, 8), ROWS):
        loss = model(batch).sum()
        before_backward()
        loss.backward()
        optimizer.step()


def data_parallel():
    train(DistributedDataParallel(network()))


def slow_rank():
    delay = SLOW_S if distributed.get_rank() == 1 else 0
    train(DistributedDataParallel(network()), lambda: time.sleep(delay))


def late_rank():
    """Rank 1 goes on only once rank 0's file shows where that is held up."""

    def open_on_rank_0():
        (process,) = sw.read_run(FOLDER / "late_rank" / "0").processes
        return [each.path for each in process.open_sections]

    deadline = time.monotonic() + 60
    steps = iter(range(STEPS))

    def wait():
        is_late = distributed.get_rank() == 1 and next(steps) == STEPS - 1
        while is_late and open_on_rank_0() != [("communication",)]:
            assert time.monotonic() < deadline, open_on_rank_0()
            time.sleep(0.1)

    train(DistributedDataParallel(network()), wait)


def own_reduction():
    delay = SLOW_S if distributed.get_rank() == 1 else 0

    def reduce():
        time.sleep(delay)
        distributed.all_reduce(torch.ones(1), async_op=True).wait()
        distributed.barrier()

    train(network(), reduce)


def accumulation():
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(STEPS):
        with model.no_sync():
            model(torch.ones(ROWS, 8)).sum().backward()
        model(torch.ones(ROWS, 8)).sum().backward()
        optimizer.step()


def declared_sharing():
    os.environ["STEPWATCH_MODEL_PARALLEL"] = "2"
    train(network())
    del os.environ["STEPWATCH_MODEL_PARALLEL"]


def subgroup():
    own, _all = distributed.new_subgroups(distributed.get_world_size() // 2)
    train(DistributedDataParallel(network(), process_group=own))


def tensor_parallel():
    mesh = init_device_mesh(
        "cpu", (distributed.get_world_size() // 2, 2), mesh_dim_names=("dp", "tp")
    )
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    train(parallel.parallelize_module(network(), mesh["tp"], plan))


def fully_sharded():
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (distributed.get_world_size(),))
    train(fully_shard(network(), mesh=mesh))


def collectives_in(action):
    group = distributed.group.WORLD
    before = group._get_sequence_number_for_group()
    action()
    return group._get_sequence_number_for_group() - before


def record(case):
    recorder = sw.Recorder()
    recorder.start(FOLDER / case.__name__ / str(distributed.get_rank()))
    with sw.auto(recorder=recorder):
        case()
    recorder.stop()


def main():
    distributed.init_process_group("gloo")
    cases = [globals()[name] for name in sys.argv[2:]]
    for case in cases:
        record(case)
    counts = [collectives_in(data_parallel), collectives_in(lambda: record(data_parallel))]
    (FOLDER / f"collectives-{distributed.get_rank()}.json").write_text(json.dumps(counts))
    distributed.destroy_process_group()


main()
