"""https://github.com/CorentinJ/Real-Time-Voice-Cloning/issues/893

The collate function gives torch.tensor a list of NumPy arrays, which it reads number by number.
The cure stacks them in NumPy first.
"""

import numpy as np
import torch
from common import FIX, mlp, time_from_here

clips = list(np.random.default_rng(0).standard_normal((640, 4096), dtype=np.float32))
model = mlp(4096, 10, width=128)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def collate_clips(batch: list[np.ndarray]) -> torch.Tensor:
    return torch.tensor(np.stack(batch) if FIX else batch)


loader = torch.utils.data.DataLoader(clips, 64, shuffle=True, collate_fn=collate_clips)
time_from_here()
for _ in range(20):
    for batch in loader:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
