"""Lightning: a Monitor that ModelCheckpoint watches, and a recipe that hands over checkpoints.

python examples/with_lightning.py features.npz runs/lightning
lamaudit run features.npz --recipe examples/with_lightning.py:train --checkpoints 100 500 --out DIR
"""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from monitor_loop import training_pairs
from recipe import Model

import lamaudit


class Training(lightning.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.model = Model(width)

    def forward(self, source, target):
        return self.model(source, target)

    def training_step(self, batch):
        return self.model.reconstruction_loss(*batch)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


class LogMonitor(lightning.Callback):
    """Logs the monitor's numbers after every epoch, to whichever logger the trainer has."""

    def __init__(self, monitor):
        self.monitor = monitor

    def on_train_epoch_end(self, trainer, module):
        module.log_dict({f"lamaudit/{name}": x for name, x in self.monitor(module).items()})


def main(features, folder, epochs=5):
    monitor = lamaudit.Monitor(features)
    batches = training_pairs(features, monitor)
    keep_best = ModelCheckpoint(monitor="lamaudit/pick_score", mode="max")
    trainer = lightning.Trainer(
        max_epochs=epochs, callbacks=[LogMonitor(monitor), keep_best], default_root_dir=folder
    )
    trainer.fit(Training(width=batches.dataset[0][0].numel()), batches)
    print(f"Best: {keep_best.best_model_path}")
    return keep_best


def train(data, seed, on_checkpoint, steps=500):
    torch.manual_seed(seed)
    module = Training(width=data.shape[0])
    hand_over = LambdaCallback(
        on_train_batch_end=lambda trainer, module, *_: on_checkpoint(module, trainer.global_step)
    )
    trainer = lightning.Trainer(max_steps=steps, callbacks=[hand_over], devices=1, barebones=True)
    if steps:
        trainer.fit(module, ((b["source"], b["target"]) for b in data.batches(steps, 64, seed)))
    return module


if __name__ == "__main__":
    main(*sys.argv[1:])
