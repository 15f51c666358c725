"""The pixel model, as the model protocol sees it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError
from lamaudit.models.pixel.bottlenecks import BOTTLENECKS
from lamaudit.models.pixel.designs import DESIGNS, PixelSettings
from lamaudit.models.pixel.networks import (
    ConvolutionalDecoder,
    ConvolutionalEncoder,
    FullyConnected,
)
from lamaudit.models.protocol import Pixels

_SMALLEST_SCALE = 1 / 255


class PixelModel(nn.Module):
    """An encoder, a design's bottleneck, and a decoder that predicts the change of the source.

    Args:
        method: One of ``DESIGNS``.
        shape: (channels, height, width) of a frame, whose values lie in 0..1.

    Attributes:
        mean: (channels, 1, 1) the training frames' mean.
        spread: Their standard deviation about it.
        step_size: The root mean square of a training pair's change.
    """

    mean: Tensor
    spread: Tensor
    step_size: Tensor

    def __init__(self, method: str, shape: tuple[int, ...], settings: PixelSettings) -> None:
        super().__init__()
        if len(shape) != 3 or shape[1] % 4 or shape[2] % 4:
            cause = f"the pixel model cannot take observations shaped {shape}"
            raise InputError(cause, "Give it frames whose sides are multiples of 4.")
        self.pixels, self.composition = Pixels((shape[1], shape[2])), DESIGNS[method].composition
        self.bottleneck = BOTTLENECKS[method](settings)
        self.codebook_size = self.bottleneck.codebook_size
        hidden, frame = settings.hidden_width, math.prod(shape)
        numbers, code = math.prod(self.bottleneck.shape), math.prod(self.bottleneck.shape[-2:])
        self.encoder: nn.Module
        self.decoder: nn.Module
        if settings.network != "fully-connected":
            plain = settings.network == "plain-convolutional"
            flattens = settings.network == "flattening"
            self.encoder = ConvolutionalEncoder(shape, hidden, numbers, plain, flattens)
            self.decoder = ConvolutionalDecoder(shape, hidden, code, plain)
        else:
            self.encoder = FullyConnected(2 * frame, hidden, (numbers,))
            self.decoder = FullyConnected(frame + code, hidden, shape)
        self.register_buffer("mean", torch.zeros(shape[0], 1, 1))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("step_size", torch.ones(()))

    @property
    def rotation_identity(self) -> Tensor | None:
        return getattr(self.bottleneck, "identity", None)

    def fit_scales(self, source: Tensor, target: Tensor) -> None:
        """Take the scales from training pairs, so that a faint scene learns like any other."""
        self.mean.copy_(source.mean(dim=(0, 2, 3))[:, None, None])
        for scale, values in ((self.spread, source - self.mean), (self.step_size, target - source)):
            scale.copy_(values.square().mean().sqrt().clamp_min(_SMALLEST_SCALE))

    def standardised(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) / self.spread

    def change(self, source: Tensor, target: Tensor) -> Tensor:
        """What the decoder predicts. Repeating the source has a mean squared error of 1 in it."""
        return (target - source) / self.step_size

    def numbers(self, source: Tensor, target: Tensor) -> Tensor:
        """The encoder's output, before the bottleneck."""
        flat: Tensor = self.encoder(self.standardised(source), self.change(source, target))
        return flat.view(len(flat), *self.bottleneck.shape)

    def decoded_change(self, source: Tensor, code: Tensor) -> Tensor:
        change: Tensor = self.decoder(self.standardised(source), code.flatten(1))
        return change

    def forward(self, source: Tensor, target: Tensor) -> Tensor | Mapping[str, Tensor]:
        code: Tensor | Mapping[str, Tensor] = self.bottleneck(self.numbers(source, target))
        return code

    def predict(self, source: Tensor, code: Tensor) -> Tensor:
        """The target, from a source and a code of the first level."""
        change = self.decoded_change(source, self.bottleneck.for_decoder(code))
        return (source + self.step_size * change).clamp(0, 1)
