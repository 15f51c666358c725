"""The encoders and decoders that every design shares. Frames are standardised, (B, C, H, W).

A ``plain`` network has neither batch normalisation nor an orthogonal start, and learns later.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_MLP_WIDTH = 8  # Times the channels of a convolution.


class ConvolutionalEncoder(nn.Module):
    """From a source and its change to ``outputs`` numbers, by each feature's mean and peak.

    One that ``flattens`` reads the whole feature map instead, as LAPO's does. Its code tends to be
    relative to the scene.
    """

    def __init__(
        self, shape: tuple[int, ...], hidden: int, outputs: int, plain: bool, flattens: bool
    ) -> None:
        super().__init__()
        self.flattens = flattens
        width = 2 * hidden * (shape[1] // 4 * shape[2] // 4 if flattens else 2)
        self.convolutions = nn.Sequential(
            nn.Conv2d(2 * shape[0], hidden, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden, hidden, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden, 2 * hidden, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Sequential(
            # Pooled features are mostly an offset, under which the faint ones learn slowly.
            nn.LayerNorm(width) if plain else nn.BatchNorm1d(width),
            nn.Linear(width, _MLP_WIDTH * hidden),
            nn.GELU(),
            nn.Linear(_MLP_WIDTH * hidden, outputs),
        )

    def forward(self, source: Tensor, change: Tensor) -> Tensor:
        both = torch.cat([source, change], dim=1).contiguous(memory_format=torch.channels_last)
        features = self.convolutions(both)
        if not self.flattens:
            features = torch.cat([features.mean(dim=(2, 3)), features.amax(dim=(2, 3))], dim=1)
        numbers: Tensor = self.head(features.flatten(1))
        return numbers


class ConvolutionalDecoder(nn.Module):
    """From a source and a flat code to the change. The code scales and shifts the channels."""

    def __init__(self, shape: tuple[int, ...], hidden: int, code: int, plain: bool) -> None:
        super().__init__()
        self.half_size = nn.Conv2d(shape[0], hidden, 4, stride=2, padding=1)
        self.down = nn.Conv2d(hidden, hidden, 3, stride=2, padding=1)
        self.middle = nn.Conv2d(hidden, hidden, 3, padding=1)
        self.up = nn.ConvTranspose2d(hidden, hidden, 4, stride=2, padding=1)
        self.paint = nn.Conv2d(hidden, 4 * shape[0], 3, padding=1)
        self.modulation = nn.Sequential(
            nn.Linear(code, _MLP_WIDTH * hidden),
            nn.GELU(),
            nn.Linear(_MLP_WIDTH * hidden, 6 * hidden),
        )
        if plain:
            return
        # PyTorch's own start shrinks the signal in every layer, which delays the use of the code.
        for layer in (self.half_size, self.down, self.middle, self.up, self.modulation[0]):
            nn.init.orthogonal_(layer.get_parameter("weight"), gain=math.sqrt(2))
            nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, source: Tensor, code: Tensor) -> Tensor:
        modulations = self.modulation(code).view(len(code), 3, 2, -1, 1, 1)

        def modulated(features: Tensor, layer: int) -> Tensor:
            scale, shift = modulations[:, layer].unbind(dim=1)
            return torch.addcmul(shift, features, 1 + scale).relu_()

        fine = self.half_size(source.contiguous(memory_format=torch.channels_last))
        coarse = modulated(self.middle(modulated(self.down(fine.relu()), 0)), 1)
        change = self.paint(modulated(fine + self.up(coarse), 2))
        return functional.pixel_shuffle(change, 2)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    width = 2 * _MLP_WIDTH * hidden
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.GELU(),
        nn.Linear(width, width),
        nn.GELU(),
        nn.Linear(width, outputs),
    )


class FullyConnected(nn.Module):
    """An MLP on its two arguments, flattened."""

    def __init__(self, inputs: int, hidden: int, outputs: tuple[int, ...]) -> None:
        super().__init__()
        self.layers, self.outputs = _mlp(inputs, hidden, math.prod(outputs)), outputs

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        flat: Tensor = self.layers(torch.cat([first.flatten(1), second.flatten(1)], dim=1))
        return flat.view(len(first), *self.outputs)
