"""Small latent action models that are really trained, on 16 x 16 pixels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Floats
from lamaudit.data.dataset import Dataset

SIDE, CODE, CHANNELS = 16, 8, 16
CHECKPOINTS = {False: (200, 1500), True: (1500,)}
"""The steps that are kept of a continuous code, and of a binary one."""
INVERSE = (True, False, False)
"""The form of the inverse model."""
_INVERSE_STEPS = 3000


def _image(features: Tensor) -> Tensor:
    return 4 * (features.reshape(-1, SIDE, SIDE, 3).permute(0, 3, 1, 2) - 1)


class Network(nn.Module):
    """An encoder that flattens its feature map or pools it, and a decoder of the change."""

    def __init__(self, flattens: bool, binary: bool, normalised: bool = True) -> None:
        super().__init__()
        self.binary, side = binary, SIDE // 4 if flattens else 1
        self.encoder = nn.Sequential(
            *(nn.Conv2d(6, CHANNELS, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(CHANNELS, 2 * CHANNELS, 4, 2, 1), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(side), nn.Flatten(), nn.Linear(2 * CHANNELS * side**2, CODE)),
            nn.BatchNorm1d(CODE) if normalised else nn.Identity(),
        )
        self.of_source = nn.Conv2d(3, 2 * CHANNELS, 6, 2, 2)
        self.of_code = nn.Linear(CODE, 2 * CHANNELS * (SIDE // 2 if flattens else 1) ** 2)
        self.decoder = nn.Sequential(
            *(nn.ReLU(), nn.Conv2d(2 * CHANNELS, CHANNELS, 3, padding=1)),
            *(nn.ReLU(), nn.ConvTranspose2d(CHANNELS, 3, 4, 2, 1)),
        )

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        code = self.encoder(torch.cat([_image(source), _image(target)], dim=1))
        soft = code.tanh()
        return soft + (code.sign() - soft).detach() if self.binary else code

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        added = self.of_code(self(source, target)).unflatten(1, (2 * CHANNELS, -1))
        added = added.unflatten(2, (round(added.shape[2] ** 0.5), -1))
        change = self.decoder(self.of_source(_image(source)) + added)
        return ((change - _image(target) + _image(source)) ** 2).mean()

    @torch.no_grad()
    def codes(self, source: Floats, target: Floats) -> Floats:
        """The codes of (n, 768) pixel features."""
        ends = (torch.tensor(one, dtype=torch.float32).split(1024) for one in (source, target))
        return torch.cat(list(map(self.eval(), *ends))).numpy()


def _initial(*form: bool) -> Network:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Network(*form)


def trained(dataset: Dataset, flattens: bool, binary: bool) -> Iterator[tuple[int, Network]]:
    """The network at each of its checkpoints. It sees every recording, and no action."""
    network = _initial(flattens, binary)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    features, rng = torch.tensor(dataset.features, dtype=torch.float32), np.random.default_rng(0)
    for step in range(1, max(CHECKPOINTS[binary]) + 1):
        source, target = dataset.pairs(rng.integers(len(dataset.source), size=32)).T
        optimiser.zero_grad()
        network.train().loss(features[source], features[target]).backward()
        optimiser.step()
        if step in CHECKPOINTS[binary]:
            yield step, network


def inverse_model(dataset: Dataset) -> Network:
    """A flattening encoder that is trained to give the action's leading axes, on every recording.

    A quarter of its pairs are still frames, whose action is zero.
    """
    network, rng = _initial(*INVERSE), np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.encoder.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _INVERSE_STEPS)
    action = dataset.action / dataset.action.std(axis=0)
    action = action @ np.linalg.svd(action, full_matrices=False)[2][:CODE].T
    features, action = (torch.tensor(x, dtype=torch.float32) for x in (dataset.features, action))
    for _ in range(_INVERSE_STEPS):
        rows, moves = rng.integers(len(action), size=64), rng.random(64) > 0.25
        source, target = dataset.pairs(rows).T
        code = network(features[source], features[np.where(moves, target, source)])
        optimiser.zero_grad()
        ((code - action[rows] * torch.tensor(moves)[:, None]) ** 2).mean().backward()
        optimiser.step()
        schedule.step()
    return network
