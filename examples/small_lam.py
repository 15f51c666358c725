"""A small latent action model that stands in for yours in docs/tutorial.md.

It follows no protocol of lamaudit's. Run as a script, it trains on episodes of the pixel world that
the data set `pixel-world` does not hold, and saves checkpoints in `runs/checkpoints`.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lamaudit.data import pixel_world

WIDTH, CODE, EPISODES = 16, 4, 300
SAVED_STEPS = (30, 60, 300)


class SmallLam(nn.Module):
    """It takes frames of 32 x 32 pixels, in -1..1."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(6, WIDTH, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(WIDTH, WIDTH, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(WIDTH, CODE),
        )
        self.see = nn.Conv2d(3, WIDTH, 6, stride=2, padding=2)
        self.gate = nn.Linear(CODE, WIDTH)
        self.paint = nn.ConvTranspose2d(WIDTH, 3, 6, stride=2, padding=2)

    def infer_action(self, clips):
        """(batch, CODE) codes of (batch, 2, 3, 32, 32) clips."""
        before, after = clips.unbind(1)
        return 10 * self.encoder(torch.cat([before, 4 * (after - before)], dim=1))

    def next_frame(self, frames, actions):
        """The frames that follow under these codes."""
        gates = self.gate(actions)[..., None, None]
        return frames + self.paint(self.see(frames).relu() * gates) / 4


def unseen_episodes():
    """(EPISODES, frames, 3, 32, 32), in -1..1."""
    numbers = range(pixel_world.RECORDINGS, pixel_world.RECORDINGS + EPISODES)
    frames = [
        [pixel_world.render(state, nuisance=0.05) for state in pixel_world.demonstration(number)[0]]
        for number in numbers
    ]
    return torch.from_numpy(np.array(frames)).movedim(-1, 2) / 127.5 - 1


def train(folder):
    torch.manual_seed(0)
    network, episodes = SmallLam(), unseen_episodes()
    optimiser = torch.optim.AdamW(network.parameters(), lr=5e-3)
    folder.mkdir(parents=True, exist_ok=True)
    for step in range(1, max(SAVED_STEPS) + 1):
        starts = torch.randint(pixel_world.FRAMES - 1, (32, 1))
        clips = episodes[torch.randint(EPISODES, (32, 1)), starts + torch.arange(2)]
        predicted = network.next_frame(clips[:, 0], network.infer_action(clips))
        optimiser.zero_grad()
        (100 * functional.mse_loss(predicted, clips[:, 1])).backward()
        optimiser.step()
        if step in SAVED_STEPS:
            torch.save(network.state_dict(), folder / f"step={step}.pt")


if __name__ == "__main__":
    train(Path("runs/checkpoints"))
