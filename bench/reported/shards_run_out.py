"""https://github.com/karpathy/nanochat/issues/371

A stream of batches that should be endless hangs once a small dataset has been read. The report
gives only that; here the loop over epochs never goes back to the first shard, and so spins with
nothing to yield. The cure goes back.
"""

from collections.abc import Iterator

import torch
from common import FIX, mlp, time_from_here

shards = [torch.randn(40, 64, 256) for _ in range(3)]
model = mlp(256, 10)
optimizer = torch.optim.Adam(model.parameters())


def stream_shards(shard: int = 0) -> Iterator[torch.Tensor]:
    while True:
        while shard < len(shards):
            yield from shards[shard]
            shard += 1
        if FIX:
            shard = 0


stream = stream_shards()
time_from_here()
for _ in range(300):
    batch = next(stream)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
