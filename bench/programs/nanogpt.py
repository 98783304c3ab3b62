"""A compiled GPT, with batches fetched ahead, accumulation, evaluation and checkpoints."""

import torch
import toy
from torch import nn
from torch.nn import functional

STEPS, PARTS, ROWS, LENGTH, WIDTH = 30, 2, 8, 64, 128


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 512), nn.GELU(), nn.Linear(512, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norm(x)).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm(x))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(65, WIDTH), nn.Linear(WIDTH, 65)
        self.blocks = nn.Sequential(Block(), Block())

    def forward(self, ids: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.blocks(self.embed(ids)))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def get_batch() -> tuple[torch.Tensor, torch.Tensor]:
    ids = torch.randint(65, (ROWS, LENGTH + 1))
    return ids[:, :-1].contiguous(), ids[:, 1:].contiguous()


torch.manual_seed(0)
model = GPT()
optimizer = torch.optim.AdamW(model.parameters())
model = torch.compile(model)
batch = get_batch()
for step in range(STEPS):
    if step % 15 == 0:
        model.eval()
        with torch.no_grad():
            print("held-out loss", sum(model(*get_batch()).item() for _ in range(3)) / 3)
        model.train()
        torch.save(model.state_dict(), "model.pt")
    for _ in range(PARTS):
        loss = model(*batch) / PARTS
        batch = get_batch()
        loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
toy.tell(model, steps=STEPS, samples=STEPS * PARTS * ROWS, tokens=STEPS * PARTS * ROWS * LENGTH)
