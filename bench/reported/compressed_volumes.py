"""https://github.com/MIC-DKFZ/nnUNet/issues/566

Each sample is one slice of a compressed volume, so a loader's worker unpacks the whole volume for
it. The cure saves the volumes unpacked, and maps them.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from common import FIX, mlp, time_from_here

DEPTH, SIDE = 96, 48


class Slices(torch.utils.data.Dataset):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        volume = np.random.default_rng(0).integers(0, 999, (DEPTH, SIDE, SIDE)).astype(np.float32)
        np.save(folder / "scan.npy", volume)
        np.savez_compressed(folder / "scan.npz", volume=volume)

    def read_slice(self, depth: int) -> np.ndarray:
        if FIX:
            return np.load(self.folder / "scan.npy", mmap_mode="r")[depth]
        return np.load(self.folder / "scan.npz")["volume"][depth]

    def __len__(self) -> int:
        return 1200

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.read_slice(index % DEPTH).flatten() / 999)


if __name__ == "__main__":
    model = mlp(SIDE * SIDE, 10)
    optimizer = torch.optim.Adam(model.parameters())
    with tempfile.TemporaryDirectory() as folder:
        loader = torch.utils.data.DataLoader(Slices(Path(folder)), 12, num_workers=1)
        time_from_here()
        for batch in loader:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
