"""The map from a code to actions. It is fitted and chosen on the labelled transitions alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from lamaudit.core.arrays import Floats, Indices

Inputs = tuple[Floats, Floats]
"""(n, width) codes, and the (n, P) proprioception at their sources."""

Kernel = Callable[[Inputs, Inputs], Floats]

# The code is not standardised, and enough labels can read the action from its quietest axes.
_PENALTIES = np.geomspace(10, 1e-8, 19)
# Of a Gaussian kernel, in units of its input's root mean square distance from the mean.
_WIDTHS = (0.5, 1.0, 2.0, 4.0)
# Among many kernels, one wins on a few labels by chance, and then does worse than a ridge.
_LEAST_TO_GAIN, _SHARE_TO_BEAT = 0.05, 0.5
_FEWEST_FOR_KERNELS, _MOST_FOR_KERNELS = 16, 1000
_SMALLEST_SPREAD = 1e-2


@dataclass(frozen=True, eq=False)
class CodeMap:
    """A kernel ridge from codes and proprioception to the (k, A) actions of one observation.

    Attributes:
        name: ``linear``, ``nonlinear`` (in the code), or ``with the state``.
        error: Its leave-one-out squared error, over the variance, averaged over the actions.
    """

    name: str
    error: float
    kernel: Kernel
    known: Inputs
    weights: Floats
    level: Floats

    def __call__(self, codes: Floats, proprio: Floats) -> Floats:
        """(n, k, A) actions in -1..1."""
        similar = self.kernel((codes.astype(float), proprio.astype(float)), self.known)
        return np.asarray((np.tensordot(similar, self.weights, 1) + self.level).clip(-1, 1))


def _fitted(name: str, kernel: Kernel, known: Inputs, actions: Floats) -> CodeMap:
    """A kernel ridge with an intercept, at the penalty with the least leave-one-out error."""
    count, similar = len(actions), kernel(known, known)
    wanted, usual = actions.reshape(count, -1), similar.mean(axis=0)
    centred, spread = wanted - wanted.mean(axis=0), wanted.var(axis=0)
    variances, axes = np.linalg.eigh((similar - usual - usual[:, None] + usual.mean()) / count)
    variances, along = variances.clip(0), axes.T @ centred
    kept = (variances / (variances + _PENALTIES[:, None]))[:, :, None]
    left_out = (centred - axes @ (kept * along)) / (1 - 1 / count - axes**2 @ kept)
    errors = ((left_out**2)[..., spread > 0] / spread[spread > 0]).sum((1, 2))
    weights = axes @ (along / (variances + _PENALTIES[errors.argmin()])[:, None]) / count
    weights -= weights.mean(axis=0)
    level, shape = wanted.mean(axis=0) - usual @ weights, actions.shape
    error = float(errors.min() / count / max(1, (spread > 0).sum()))
    return CodeMap(name, error, kernel, known, weights.reshape(shape), level.reshape(shape[1:]))


def _linear(these: Inputs, those: Inputs) -> Floats:
    return np.asarray(these[0] @ those[0].T)


def _gaussian(part: int, unit: Floats | float, these: Inputs, those: Inputs) -> Floats:
    return np.asarray(np.exp(-cdist(these[part] / unit, those[part] / unit, "sqeuclidean") / 2))


def _linear_by_state(variance: float, of_state: Kernel, these: Inputs, those: Inputs) -> Floats:
    """An affine map of the code that changes smoothly with the state."""
    return np.asarray((1 + _linear(these, those) / variance) * of_state(these, those))


def fit_map(
    codes: Floats, proprio: Floats, labelled: Indices, actions: Floats, is_linear: bool = False
) -> CodeMap:
    """A ridge, unless a kernel halves both its leave-one-out error and that of the state alone.

    The second keeps the map from becoming a policy of its own, whose success the code would get.

    Args:
        codes: (T, width) the centred codes of all transitions.
        proprio: (T, P) at their sources.
        labelled: The transitions whose (labels, k, A) ``actions`` are known.
        is_linear: Try no kernel.
    """
    known = codes[labelled].astype(float), proprio[labelled].astype(float)
    actions, variance = actions.astype(float), float(codes.var(axis=0).sum())
    linear = _fitted("linear", _linear, known, actions)
    is_read = linear.error < _LEAST_TO_GAIN
    if is_linear or is_read or len(labelled) < _FEWEST_FOR_KERNELS or not variance:
        return linear
    known = known[0][:_MOST_FOR_KERNELS], known[1][:_MOST_FOR_KERNELS]
    fit = partial(_fitted, known=known, actions=actions[:_MOST_FOR_KERNELS])
    spread = proprio.std(axis=0).clip(_SMALLEST_SPREAD) * np.sqrt(proprio.shape[1])
    of_code = [partial(_gaussian, 0, width * np.sqrt(variance)) for width in _WIDTHS]
    of_state = [partial(_gaussian, 1, width * spread) for width in _WIDTHS]
    maps = [fit("nonlinear", kernel) for kernel in of_code]
    maps += [fit("with the state", partial(_linear_by_state, variance, one)) for one in of_state]
    best = min(maps, key=lambda one: one.error)
    to_beat = min(linear.error, *(fit("the state alone", kernel).error for kernel in of_state))
    return best if best.error < _SHARE_TO_BEAT * to_beat else linear
