"""https://github.com/HarryVolek/PyTorch_Speaker_Verification/pull/33

The loss compares each utterance with each speaker in Python loops, one tiny operator at a time,
and backward then walks that graph. The cure is one call for all the pairs.
"""

import torch
from common import FIX, mlp, time_from_here
from torch.nn import functional

SPEAKERS, UTTERANCES = 8, 6
model = mlp(400, 64, width=768)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
labels = torch.arange(SPEAKERS).repeat_interleave(UTTERANCES)


def similarity_matrix(voices: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    if FIX:
        return functional.normalize(voices) @ functional.normalize(centres).T
    matrix = torch.zeros(len(voices), len(centres))
    for row, voice in enumerate(voices):
        for column, centre in enumerate(centres):
            matrix[row, column] = functional.cosine_similarity(voice, centre, dim=0)
    return matrix


time_from_here()
for _ in range(100):
    voices = model(torch.randn(SPEAKERS * UTTERANCES, 400))
    centres = voices.view(SPEAKERS, UTTERANCES, -1).mean(dim=1)
    loss = functional.cross_entropy(similarity_matrix(voices, centres), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
