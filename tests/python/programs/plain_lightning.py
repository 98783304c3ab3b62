"""A Lightning job that has never heard of stepwatch. The argument is the package to use."""

import importlib
import sys

import torch
from torch.utils.data import DataLoader

lightning = importlib.import_module(sys.argv[1])


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, batch):
        return self.layer(batch)

    def training_step(self, batch):
        return self(batch).sum()

    def validation_step(self, batch):
        self.log("loss", self(batch).sum())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, logger=False)
trainer.fit(Regressor(), DataLoader(torch.ones(6, 4), 2), DataLoader(torch.ones(4, 4), 2))
