"""Each design's bottleneck: from the encoder's numbers to the code, with the loss that it adds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from lamaudit.models.losses import squared_error
from lamaudit.models.pixel.designs import PixelSettings

Noise = Callable[[Tensor], Tensor]
"""Draws standard normal numbers in the shape of a tensor."""

_REVIVAL_STEPS = 25
_LOG_VARIANCE_RANGE = (-8.0, 4.0)
_MOST_CORRELATION = 0.9
_LOG_VARIANCE_WEIGHT = 0.1
_MIXING_TEMPERATURE, _ENTROPY_TEMPERATURE = 0.07, 0.01


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch of pairs, as a training step sees them.

    Attributes:
        code: (B, tokens, width) what the decoder gets.
        loss: The bottleneck's own loss, before its weight.
    """

    code: Tensor
    loss: Tensor | float = 0.0


class Bottleneck(nn.Module):
    """The encoder's numbers come in ``shape``, after the batch axis.

    A call gives the code as the model protocol returns it, and ``in_training`` as it is trained.
    """

    shape: tuple[int, ...]
    codebook_size: int | None = None

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        raise NotImplementedError

    def for_decoder(self, code: Tensor) -> Tensor:
        """What the decoder gets for a code of the first level."""
        return code

    def code_penalty(self, numbers: Mapping[str, Tensor]) -> Tensor:
        """The algebraic loss of a design that penalises codes, from each side of the triples."""
        raise NotImplementedError

    def after_step(self, step: int, numbers: Tensor, of_stills: Callable[[], Tensor]) -> None:
        """Update what does not learn by gradient. ``of_stills`` encodes repeated frames."""


def _identity_residuals(whole: Tensor, composed: Tensor, back: Tensor, inverse: Tensor) -> Tensor:
    """The unnormalised composition and reversal losses, as mean squared errors."""
    return squared_error(whole, composed).mean() + squared_error(back, inverse).mean()


class Quantiser(Bottleneck):
    """The nearest entry of one codebook, with a straight-through gradient. AC-LAM's, as assumed.

    An entry that goes unused for some steps restarts at a token of the batch.
    """

    encoder_weight, codebook_weight = 0.25, 1.0
    uses: Tensor

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__()
        self.shape = (settings.code_tokens, settings.code_width)
        self.codebook_size = settings.codebook_size
        self.codebook = nn.Parameter(0.2 * torch.randn(settings.codebook_size, settings.code_width))
        self.register_buffer("uses", torch.zeros(settings.codebook_size), persistent=False)

    def _ids(self, numbers: Tensor) -> Tensor:
        return (numbers.detach()[..., None, :] - self.codebook.detach()).square().sum(-1).argmin(-1)

    def _nearest(self, numbers: Tensor) -> Tensor:
        # A product, because the gradient of an index is not deterministic on a GPU.
        chosen = functional.one_hot(self._ids(numbers), len(self.codebook))
        return chosen.to(numbers.dtype) @ self.codebook

    def forward(self, numbers: Tensor) -> dict[str, Tensor]:
        ids = self._ids(numbers)
        return {"quantised": self.codebook[ids], "continuous": numbers, "ids": ids}

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        entries = self._nearest(numbers)
        loss = self.encoder_weight * functional.mse_loss(numbers, entries.detach())
        loss = loss + self.codebook_weight * functional.mse_loss(entries, numbers.detach())
        return Encoded(numbers + (entries - numbers).detach(), loss)

    def after_step(self, step: int, numbers: Tensor, of_stills: Callable[[], Tensor]) -> None:
        self.uses += functional.one_hot(self._ids(numbers).flatten(), len(self.uses)).sum(dim=0)
        if step % _REVIVAL_STEPS == 1:
            tokens, unused = numbers.flatten(0, 1), self.uses == 0
            self.codebook[unused] = tokens[torch.arange(int(unused.sum())) % len(tokens)]
            self.uses.zero_()


class NoiseSubstitution(Quantiser):
    """LAPA's NSVQ. In training, noise as long as the quantisation error stands in for it."""

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        error = (numbers - self._nearest(numbers)).norm(dim=-1, keepdim=True)
        return Encoded(numbers + error * functional.normalize(noise(numbers), dim=-1))


class AlamQuantiser(Quantiser):
    """ALAM's: the usual weights reversed, no restarts, and the algebra before quantisation."""

    encoder_weight, codebook_weight = 1.0, 0.25

    def forward(self, numbers: Tensor) -> dict[str, Tensor]:
        return {"continuous": numbers} | super().forward(numbers)

    def for_decoder(self, code: Tensor) -> Tensor:
        return self._nearest(code)

    def code_penalty(self, numbers: Mapping[str, Tensor]) -> Tensor:
        ab, bc, ac, ba = (numbers[side] for side in ("ab", "bc", "ac", "ba"))
        return _identity_residuals(ac, ab + bc, ba, -ab)

    def after_step(self, step: int, numbers: Tensor, of_stills: Callable[[], Tensor]) -> None:
        pass


def _moments(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the clipped log-variance."""
    return numbers[:, 0], numbers[:, 1].clamp(*_LOG_VARIANCE_RANGE)


def _divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The KL divergence of each number from the standard normal."""
    return (mean.square() + log_variance.exp() - 1 - log_variance) / 2


class Gaussian(Bottleneck):
    """AdaWorld's β-VAE: the decoder trains on a sample, and the code is the mean."""

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__()
        self.shape = (2, settings.code_tokens, settings.code_width)

    def forward(self, numbers: Tensor) -> Tensor:
        return numbers[:, 0]

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        mean, log_variance = _moments(numbers)
        sample = mean + (log_variance / 2).exp() * noise(mean)
        return Encoded(sample, _divergence(mean, log_variance).sum() / len(mean))


class DlamGaussian(Gaussian):
    """DLAM's: the decoder gets the mean alone, and both moments must compose and reverse."""

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__(settings)
        self.correlation = nn.Parameter(torch.zeros(()))

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        mean, log_variance = _moments(numbers)
        return Encoded(mean, _divergence(mean, log_variance).mean())

    def code_penalty(self, numbers: Mapping[str, Tensor]) -> Tensor:
        (ab, log_ab), (bc, log_bc), (ac, log_ac), (ba, log_ba) = (
            _moments(numbers[side]) for side in ("ab", "bc", "ac", "ba")
        )
        covariance = _MOST_CORRELATION * self.correlation.tanh() * ((log_ab + log_bc) / 2).exp()
        variance = (log_ab.exp() + log_bc.exp()) / 2 + covariance
        of_variances = _identity_residuals(log_ac, variance.log(), log_ba, log_ab)
        of_means = _identity_residuals(ac, (ab + bc) / 2**0.5, ba, -ab)
        return of_means + _LOG_VARIANCE_WEIGHT * of_variances


def nearest_rotation(matrices: Tensor) -> Tensor:
    """The projection of (..., n, n) matrices to SO(n), by SVD with the determinant's sign fixed."""
    # MPS has no float64.
    left, _, right = torch.linalg.svd((matrices.cpu() if matrices.is_mps else matrices).double())
    sign = torch.linalg.det((left @ right).detach()).sign()
    left = torch.cat([left[..., :-1], left[..., -1:] * sign[..., None, None]], dim=-1)
    rotations: Tensor = left @ right
    return rotations.to(matrices.dtype).to(matrices.device)


class Rotation(Bottleneck):
    """RotVLA's: each row mixes the unit entries of its own codebook, and the rows make a rotation.

    Attributes:
        identity: E, the code of no motion. It follows the mean code of repeated frames.
    """

    identity: Tensor

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__()
        side = settings.code_width
        self.shape = (side, side)
        self.codebooks = nn.Parameter(torch.randn(side, settings.codebook_size, side))
        self.register_buffer("identity", torch.eye(side))

    def _mixed(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """The rotations, and the (B, rows, entries) cosines of each row with its entries."""
        entries = functional.normalize(self.codebooks, dim=-1)
        # It starts near the unit matrix, far from where the projection jumps.
        rows = numbers + torch.eye(self.shape[0], device=numbers.device)
        cosines = torch.einsum("brw,rew->bre", functional.normalize(rows, dim=-1), entries)
        shares = (cosines / _MIXING_TEMPERATURE).softmax(dim=-1)
        return nearest_rotation(torch.einsum("bre,rew->brw", shares, entries)), cosines

    def forward(self, numbers: Tensor) -> Tensor:
        return self._mixed(numbers)[0]

    def in_training(self, numbers: Tensor, noise: Noise) -> Encoded:
        rotations, cosines = self._mixed(numbers)
        shares = (cosines / _ENTROPY_TEMPERATURE).softmax(dim=-1)
        each, overall = (
            -(part * (part + 1e-8).log()).sum(dim=-1).mean()
            for part in (shares, shares.mean(dim=0))
        )
        return Encoded(rotations, each - overall)

    def after_step(self, step: int, numbers: Tensor, of_stills: Callable[[], Tensor]) -> None:
        if step % _REVIVAL_STEPS == 0:
            self.identity.copy_(nearest_rotation(self(of_stills()).mean(dim=0)))


BOTTLENECKS: dict[str, Callable[[PixelSettings], Bottleneck]] = {
    "lapa": NoiseSubstitution,
    "adaworld": Gaussian,
    "alam": AlamQuantiser,
    "ac-lam": Quantiser,
    "dlam": DlamGaussian,
    "rotvla": Rotation,
}
