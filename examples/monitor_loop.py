"""Log a Monitor's numbers to TensorBoard from a plain training loop.

python examples/monitor_loop.py features.npz runs/loop
"""

import sys

import numpy as np
import torch
from recipe import Model
from torch.utils.data import DataLoader, TensorDataset

import lamaudit


def training_pairs(features, monitor):
    """Batches of (source, target), from the recordings that the monitor does not score on."""
    arrays = np.load(features)
    kept = np.isin(arrays["recording"].astype(str), list(monitor.training_recordings))
    pairs = (torch.tensor(arrays[end][kept], dtype=torch.float32) for end in ("pre", "post"))
    return DataLoader(TensorDataset(*pairs), batch_size=64, shuffle=True)


def main(features, folder, epochs=5):
    from torch.utils.tensorboard import SummaryWriter

    monitor = lamaudit.Monitor(features)
    batches = training_pairs(features, monitor)
    model = Model(width=batches.dataset[0][0].numel())
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    with SummaryWriter(folder) as writer:
        for epoch in range(1, epochs + 1):
            for source, target in batches:
                optimiser.zero_grad()
                model.reconstruction_loss(source, target).backward()
                optimiser.step()
            for name, value in monitor(model).items():
                writer.add_scalar(f"lamaudit/{name}", value, epoch)


if __name__ == "__main__":
    main(*sys.argv[1:])
