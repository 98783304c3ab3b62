"""A small training job that knows nothing of stepwatch, with a fault from part-way.

fault_trials.py runs it, alone or as each of two ranks, with the arguments FAULT SEED PROBE_FILE.
The file gets the time of a fixed computation after each step: how fast the core really was.
"""

import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

STEPS = 300
ONSET = 150
BATCH = 8
HANG_S = 6

fault, seed, probe_file = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
rank = int(os.environ.get("RANK", 0))
is_faulty = "RANK" not in os.environ or rank == seed % 2
torch.manual_seed(seed)
torch.set_num_threads(1)
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[rank % len(cores)]})
step = 0


def has(name: str) -> bool:
    return fault == name and is_faulty and step >= ONSET


def probe_core() -> float:
    start = time.perf_counter()
    sum(range(10_000))
    return time.perf_counter() - start


class Text(Dataset):
    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, _index: int) -> torch.Tensor:
        if has("dataset"):
            time.sleep(0.0006)
        return torch.randint(256, (64 if has("longer") else 32,))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(256, 128)
        layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(128, 256)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        if has("slow"):
            time.sleep(0.008)
        if has("hang") and step == ONSET:
            time.sleep(HANG_S)
            os.kill(os.getpid(), 9)
        return self.head(self.layers(self.embed(ids)))


model = Model()
if "RANK" in os.environ:
    distributed.init_process_group("gloo", init_method=os.environ["STORE"], rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
competitor = None
probes = []
try:
    for ids in DataLoader(Text(), batch_size=BATCH):
        if has("competitor") and competitor is None:
            competitor = subprocess.Popen(["sh", "-c", "while :; do :; done"])
        if has("gc") and step % 10 == 0:
            gc.collect()
        nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
        probes.append(probe_core())
        step += 1
finally:
    probe_file.write_text(json.dumps(probes))
    if competitor is not None:
        competitor.kill()
