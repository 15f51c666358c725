"""A recipe trains one arm of the audit, and returns the model.

lamaudit run features.npz --recipe examples/recipe.py:train --out runs/recipe
"""

import torch
from torch import nn

import lamaudit


class Model(nn.Module):
    def __init__(self, width, code=16):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(2 * width, 64), nn.GELU(), nn.Linear(64, code))
        self.decoder = nn.Linear(code, width)

    def forward(self, source, target):
        return self.encoder(torch.cat([source, target], dim=1))

    def reconstruction_loss(self, source, target):
        return nn.functional.mse_loss(source + self.decoder(self(source, target)), target)


def plain(data, seed, steps=500, code=16, device="cpu"):
    """With no algebraic loss, a recipe takes no objective."""
    torch.manual_seed(seed)
    model = Model(data.shape[0], code).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for batch in data.batches(steps, 64, seed, device):
        optimiser.zero_grad()
        model.reconstruction_loss(batch["source"], batch["target"]).backward()
        optimiser.step()
    return model


def train(data, objective, seed, steps=500, algebra_weight=0.1, device="cpu"):
    torch.manual_seed(seed)
    model = Model(width=data.shape[0]).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for batch in data.batches(steps, 64, seed, device):
        loss = model.reconstruction_loss(batch["source"], batch["target"])
        loss = loss + lamaudit.constraint_loss(model, batch, objective, algebra_weight)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model
