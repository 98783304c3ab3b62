"""https://github.com/Lightning-AI/torchmetrics/issues/938

Only rank 0 evaluates, but its metric gathers from every rank when it is computed. It waits for the
other, which waits for it in the next step. The cure turns that gathering off.
"""

import os
import tempfile

import torch
import torchmetrics
from common import FIX, mlp, time_from_here
from torch import distributed, nn


def report_accuracy(metric: torchmetrics.Metric) -> None:
    print(f"accuracy {metric.compute():.2f}")


def train(rank: int, store: str) -> None:
    distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(mlp(256, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    inputs, labels = torch.randn(256, 256), torch.randint(10, (256,))
    for _ in range(3):
        for _ in range(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        if rank == 0:
            metric = torchmetrics.Accuracy("multiclass", num_classes=10, sync_on_compute=not FIX)
            with torch.no_grad():
                metric.update(model.module(inputs), labels)
            report_accuracy(metric)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        time_from_here()
        torch.multiprocessing.spawn(train, (f"file://{folder}/store",), nprocs=2)
