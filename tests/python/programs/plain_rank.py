"""A rank of a DDP job that has never heard of stepwatch. With no launcher, it spawns two.

plain_rank.py STORE_FILE
"""

import os
import sys

import torch


def train(rank):
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(3):
        model(torch.ones(1 + rank, 4)).sum().backward()
        optimizer.step()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    if given := os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK"):
        train(int(given))
    else:
        torch.multiprocessing.spawn(train, nprocs=2)
