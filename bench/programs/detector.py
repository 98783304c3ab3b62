"""A torchvision detector, on lists of images whose sizes vary."""

import torch
import toy
from torchvision.models import detection

STEPS, ROWS = 16, 2
torch.manual_seed(0)
model = detection.fasterrcnn_mobilenet_v3_large_fpn(
    weights_backbone=None, num_classes=3, min_size=96, max_size=160, box_batch_size_per_image=16
)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
target = {"boxes": torch.tensor([[5.0, 5, 50, 60]]), "labels": torch.tensor([1])}
data = [(torch.rand(3, *torch.randint(70, 160, (2,))), target) for _ in range(STEPS * ROWS)]
loader = torch.utils.data.DataLoader(data, ROWS, collate_fn=lambda rows: [*zip(*rows, strict=True)])
for images, targets in loader:
    optimizer.zero_grad()
    sum(model(list(images), list(targets)).values()).backward()
    optimizer.step()
toy.tell(model, steps=STEPS, samples=len(data))
