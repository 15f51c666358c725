"""How a quantised model's codebook learns: by online k-means, and not by gradient.

The algebraic loss ignores scale and lets the codes grow. A codebook that learns by gradient falls
behind them, and the constrained model then stops reconstructing.
"""

from __future__ import annotations

import torch
from torch import Tensor

from lamaudit.models.reference.network import Quantised

_FOLLOW_RATE = 0.1


def _choices(codebook: Tensor, quantised: Quantised, shares: Tensor) -> Tensor:
    """(K, tokens, entries, items) each item's share under the entry that it chose, else 0.

    Sums over items are products with this, because a scattered sum is not deterministic on a GPU.
    """
    entries = torch.arange(codebook.shape[2], device=codebook.device)[:, None]
    return (quantised.ids.unsqueeze(2) == entries) * shares.mT.unsqueeze(1)


def follow_codes(codebook: Tensor, quantised: Quantised, shares: Tensor) -> None:
    """Move each entry toward the mean of the tokens that chose it, in place.

    Args:
        codebook: (K, tokens, entries, token width).
        quantised: A batch of codes.
        shares: (K, items, 1) the weight of each code in the mean.
    """
    choices = _choices(codebook, quantised, shares)
    totals = choices.sum(dim=-1, keepdim=True)
    means = choices @ quantised.tokens / totals
    codebook.lerp_(torch.where(totals > 0, means, codebook), _FOLLOW_RATE)


def revive_unused_entries(codebook: Tensor, quantised: Quantised, shares: Tensor) -> None:
    """Move each entry that no token chose onto a token of the batch. See ``follow_codes``."""
    used = _choices(codebook, quantised, shares).sum(dim=-1, keepdim=True) > 0
    donors = torch.arange(codebook.shape[2], device=codebook.device) % shares.shape[1]
    codebook.copy_(torch.where(used, codebook, quantised.tokens[:, :, donors]))
