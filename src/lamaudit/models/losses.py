"""The terms of the training losses, as ordinary functions of torch tensors.

Codes are shaped (..., batch, width); flatten a token grid with ``code.flatten(1)``. A loss averages
over the batch and keeps the leading axes, so one call serves a stack of models.

Only methods of tensors are used, so that ``objectives`` imports without torch.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

CLAMP = 1e-6
VARIANCE_FLOOR = 1e-4

Hinge = Literal["batch", "triple"]
TripleCodes = Mapping[str, "Tensor"]
"""The codes of a batch of triples under the names ``ab``, ``bc``, ``ac`` and ``ba``."""


def _relative(residual: Tensor, reference: Tensor) -> Tensor:
    ratio: Tensor = residual.norm(dim=-1) / reference.norm(dim=-1).clamp_min(CLAMP)
    return ratio


def additivity_error(z_ab: Tensor, z_bc: Tensor, z_ac: Tensor) -> Tensor:
    """Eq. (1) for each triple: ``|z_ac - (z_ab + z_bc)| / max(|z_ac|, 1e-6)``.

    ``z_xy`` is the code of the ordered pair of states (x, y).
    """
    return _relative(z_ac - (z_ab + z_bc), z_ac)


def reversibility_error(z_ab: Tensor, z_ba: Tensor) -> Tensor:
    """Eq. (1) for each pair: ``|z_ba + z_ab| / max(|z_ab|, 1e-6)``."""
    return _relative(z_ba + z_ab, z_ab)


def algebra_loss(z_ab: Tensor, z_bc: Tensor, z_ac: Tensor, z_ba: Tensor) -> Tensor:
    """The constraint ``E(T)``: the batch mean of additivity plus reversibility error."""
    return (additivity_error(z_ab, z_bc, z_ac) + reversibility_error(z_ab, z_ba)).mean(dim=-1)


def triple_loss(codes: TripleCodes) -> Tensor:
    """``algebra_loss`` of codes that are given by name."""
    return algebra_loss(codes["ab"], codes["bc"], codes["ac"], codes["ba"])


def repair_loss(
    positives: TripleCodes, negatives: TripleCodes, margin: float | Tensor, hinge: Hinge = "batch"
) -> Tensor:
    """The bracket of Eq. (5): ``E(T) + max(0, m - E(T~))``, for negatives T~ and a margin m.

    With ``hinge="batch"`` this is the equation as stated, which a few huge errors can satisfy.
    With ``"triple"`` each negative's own additivity error must reach the margin.
    """
    if hinge == "batch":
        return triple_loss(positives) + (margin - triple_loss(negatives)).relu()
    errors = additivity_error(negatives["ab"], negatives["bc"], negatives["ac"])
    # With the batch axis first, a margin for each model broadcasts over it.
    return triple_loss(positives) + (margin - errors.movedim(-1, 0)).relu().mean(dim=0)


def variance_hinge(states: Tensor, on: Literal["sd", "variance"] = "sd") -> Tensor:
    """The mean over dimensions of ``max(0, 1 - s)``, for the batch's sd or variance s."""
    variance = (states - states.mean(dim=-2, keepdim=True)).square().mean(dim=-2)
    spread = (variance + VARIANCE_FLOOR).sqrt() if on == "sd" else variance
    return (1 - spread).relu().mean(dim=-1)


def covariance_penalty(states: Tensor) -> Tensor:
    """The sum of the squared off-diagonal entries of the batch covariance, over the width.

    The variance hinge alone is satisfied by dimensions that all copy one signal.
    """
    batch, width = states.shape[-2:]
    centred = states - states.mean(dim=-2, keepdim=True)
    covariance = centred.mT @ centred / (batch - 1)
    return 2 * covariance.triu(1).square().sum(dim=(-2, -1)) / width


def squared_error(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean squared error, for reconstruction and for anchoring to actions."""
    return (predicted - true).square().mean(dim=(-2, -1))


def anchor_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Squared error against actions (..., batch, A); cross-entropy against labels (..., batch)."""
    if true.is_floating_point():
        return squared_error(predicted, true)
    return -predicted.log_softmax(dim=-1).gather(-1, true.unsqueeze(-1)).mean(dim=(-2, -1))
