"""Two ranks under mp.spawn, with no launcher's variables and a disk each, that gather their runs.

gathering.py FOLDER
"""

import json
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader

import stepwatch as sw


@sw.timed
def collate(rows):
    return torch.stack(rows)


def train(steps, workers):
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters())
    start = "fork" if workers else None
    rows = torch.ones(steps, 4)
    for batch in DataLoader(
        rows, collate_fn=collate, num_workers=workers, multiprocessing_context=start
    ):
        model(batch).sum().backward()
        optimizer.step()


def outcome_of(folder, **options):
    try:
        run = sw.gather(folder, **options)
    except sw.Error as error:
        return str(error)
    return run and sorted([each.rank, each.step_count] for each in run.processes)


def main(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    sw.auto()
    train(2 + rank, workers=0)
    outcomes = {"no capture": outcome_of(folder / "windows")}
    sw.start(folder / f"disk-{rank}")
    train(4 + rank, workers=1)
    outcomes["capture"] = outcome_of(folder / "captures", dst=1)
    outcomes["own folder"] = outcome_of(folder / "disk-0")
    outcomes["unwritable"] = outcome_of(Path(__file__) / "folder")
    train(1, workers=0)
    (folder / f"{rank}.json").write_text(json.dumps(outcomes))
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, (Path(sys.argv[1]),), nprocs=2)
