"""A small pixel model in LAPA's manner, and its recipe.

The difference of two frames' embeddings is quantised to a few tokens, from which a decoder must
paint the target over the source.

    lamaudit run RECORDINGS --recipe examples/pixel_vq.py:train --out runs/vq
"""

import torch
from torch import nn
from torch.nn import functional

import lamaudit

WIDTH, CODE, ENTRIES = 16, 8, 8


class PixelVQ(nn.Module):
    pixels = lamaudit.Pixels((32, 32))
    codebook_size = ENTRIES

    def __init__(self, channels=3):
        super().__init__()
        self.patches = nn.Sequential(nn.Conv2d(channels, WIDTH, 4, stride=4), nn.GELU())
        self.to_tokens = nn.Conv2d(WIDTH, CODE, 4, stride=4)
        self.codebook = nn.Parameter(torch.randn(ENTRIES, CODE))
        self.from_tokens = nn.ConvTranspose2d(CODE, WIDTH, 4, stride=4)
        self.paint = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
            nn.GELU(),
            nn.ConvTranspose2d(WIDTH, channels, 4, stride=4),
        )

    def see(self, frames):
        return self.patches(4 * (frames - frames.mean(dim=(2, 3), keepdim=True)))

    def forward(self, source, target):
        change = self.see(target) - self.see(source)
        continuous = self.to_tokens(8 * change).flatten(2).transpose(1, 2)
        ids = (continuous[:, :, None] - self.codebook).square().sum(dim=-1).argmin(dim=-1)
        # The entry's value, with a gradient for both the codebook and the encoder.
        quantised = self.codebook[ids] + (continuous - continuous.detach())
        return {"quantised": quantised, "continuous": continuous, "ids": ids}

    def reconstruction_loss(self, source, target):
        codes = self(source, target)
        tokens = codes["quantised"].transpose(1, 2).unflatten(2, (2, 2))
        change = self.paint(self.see(source) + self.from_tokens(tokens))
        commitment = functional.mse_loss(codes["continuous"], self.codebook[codes["ids"]])
        return functional.mse_loss(change, 16 * (target - source)) + 0.05 * commitment


def train(data, objective, seed, steps=300, algebra_weight=0.1, device="cpu"):
    torch.manual_seed(seed)
    model = PixelVQ(channels=data.shape[0]).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for batch in data.batches(steps, 16, seed, device):
        loss = model.reconstruction_loss(batch["source"], batch["target"])
        loss = loss + lamaudit.constraint_loss(
            model, batch, objective, algebra_weight, level="continuous"
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model


train.pixels = PixelVQ.pixels
