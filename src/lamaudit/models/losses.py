"""The training objectives, as ordinary torch functions.

Codes are shaped (..., batch, width); flatten a token grid with ``code.flatten(1)``. A loss averages
over the batch and keeps the leading axes, so one call serves a stack of models.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor

CLAMP = 1e-6
VARIANCE_FLOOR = 1e-4

Hinge = Literal["batch", "triple"]
TripleCodes = Mapping[str, Tensor]
"""The codes of a batch of triples under the names ``ab``, ``bc``, ``ac`` and ``ba``."""


def _relative(residual: Tensor, reference: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm
    ratio: Tensor = norm(residual, dim=-1) / norm(reference, dim=-1).clamp_min(CLAMP)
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


def _algebra(codes: TripleCodes) -> Tensor:
    return algebra_loss(codes["ab"], codes["bc"], codes["ac"], codes["ba"])


def repair_loss(
    positives: TripleCodes, negatives: TripleCodes, margin: float | Tensor, hinge: Hinge = "batch"
) -> Tensor:
    """The bracket of Eq. (5): ``E(T) + max(0, m - E(T~))``, for negatives T~ and a margin m.

    With ``hinge="batch"`` this is the equation as stated, which a few huge errors can satisfy.
    With ``"triple"`` each negative's own additivity error must reach the margin.
    """
    if hinge == "batch":
        return _algebra(positives) + torch.relu(margin - _algebra(negatives))
    errors = additivity_error(negatives["ab"], negatives["bc"], negatives["ac"])
    each_margin = margin.unsqueeze(-1) if isinstance(margin, Tensor) else margin
    return _algebra(positives) + torch.relu(each_margin - errors).mean(dim=-1)


def variance_hinge(states: Tensor) -> Tensor:
    """The mean over dimensions of ``max(0, 1 - sd)``, where sd is taken over the batch."""
    variance = (states - states.mean(dim=-2, keepdim=True)).square().mean(dim=-2)
    return torch.relu(1 - torch.sqrt(variance + VARIANCE_FLOOR)).mean(dim=-1)


def squared_error(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean squared error, for reconstruction and for anchoring to actions."""
    return (predicted - true).square().mean(dim=(-2, -1))


def anchor_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """Squared error against actions (..., batch, A); cross-entropy against labels (..., batch)."""
    if true.is_floating_point():
        return squared_error(predicted, true)
    return -predicted.log_softmax(dim=-1).gather(-1, true.unsqueeze(-1)).mean(dim=(-2, -1))


def objective_loss(
    objective: str,
    codes: TripleCodes,
    negatives: TripleCodes,
    weight: float | Tensor = 0.1,
    margin: float | Tensor = 1.0,
    hinge: Hinge = "batch",
) -> Tensor | float:
    """The algebraic term that an objective adds to reconstruction; 0 where it has none.

    ``negatives`` is read by ``repair`` alone. The objectives with ``anchor`` in their name also
    add ``anchor_loss`` of a linear head on the code.
    """
    if objective == "repair":
        return weight * repair_loss(codes, negatives, margin, hinge)
    if "algebra" in objective:
        return weight * _algebra(codes)
    return 0.0
