"""The baseline: the additive reference model in plain PyTorch, one model at a time.

It shares no training code with lamaudit, so the tests also use it to check the trained weights.
"""

import torch
from torch import nn


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class PlainModel(nn.Module):
    def __init__(self, features: int, learned: bool, hidden: int = 128, width: int = 64) -> None:
        super().__init__()
        state = width if learned else features
        self.learned = learned
        self.embed = two_layers(features, hidden, state) if learned else nn.Identity()
        self.relate = two_layers(2 * state, hidden, width)
        self.decode = nn.Linear(width, state, bias=False)

    def code(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return self.relate(torch.cat([source, target], dim=1))

    def loss(
        self, features: torch.Tensor, triples: torch.Tensor, constrained: bool
    ) -> torch.Tensor:
        a, b = self.embed(features[triples[:, 0]]), self.embed(features[triples[:, 1]])
        z_ab = self.code(a, b)
        loss = nn.functional.mse_loss(a + self.decode(z_ab), b)
        if self.learned:
            spread = torch.sqrt(a.var(dim=0, unbiased=False) + 1e-4)
            loss = loss + torch.relu(1 - spread).mean()
            covariance = torch.cov(a.T)
            off_diagonal = covariance - covariance.diag().diag()
            loss = loss + 0.04 * off_diagonal.square().sum() / a.shape[1]
        if constrained:
            c = self.embed(features[triples[:, 2]])
            z_bc, z_ac, z_ba = self.code(b, c), self.code(a, c), self.code(b, a)
            additivity = (z_ac - z_ab - z_bc).norm(dim=1) / z_ac.norm(dim=1).clamp_min(1e-6)
            reversibility = (z_ba + z_ab).norm(dim=1) / z_ab.norm(dim=1).clamp_min(1e-6)
            loss = loss + 0.1 * (additivity.mean() + reversibility.mean())
        return loss


def train_plain(
    model: PlainModel,
    features: torch.Tensor,
    triples: torch.Tensor,
    batches: torch.Tensor,
    constrained: bool,
) -> None:
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for batch in batches:
        loss = model.loss(features, triples[batch], constrained)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
