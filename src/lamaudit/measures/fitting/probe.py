"""The probe: a ridge and small MLPs, mixed with the mean as validation prefers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from lamaudit.core.arrays import Floats
from lamaudit.measures.fitting.network import fit_networks
from lamaudit.measures.fitting.ridge import (
    BySplit,
    Ridge,
    least_squares,
    principal_axes,
)

HELD_OUT = ("val", "test")

Guess = dict[str, Floats]
"""(fits, n, outputs) predictions for each held-out split. Several fits differ only by chance, and
the prediction is their mean."""

FEWEST_FOR_NETWORKS = 200
"""On fewer training pairs, the probe is a ridge."""

AXES = 32
"""The leading axes of each input that a network sees, and of the target that it predicts."""

_MOST_COST = 0.1
_QUIETEST_AXIS, _QUIETEST_HEARD, _INPUT_SIZE = 1e-4, 0.02, 5.0
_LEAST_TO_GAIN, _OVERSHOOT, _OUTLIER = 0.03, 0.1, 0.5


def _leading(block: Ridge) -> dict[str, Floats]:
    """What a network sees of one input: its leading principal axes, at one common scale."""
    variances = block.variances[:AXES]
    variances = variances[variances > _QUIETEST_AXIS * variances.max(initial=0)]
    scale = _INPUT_SIZE / np.sqrt(variances.sum() or 1)
    return {split: rows[:, : len(variances)] * scale for split, rows in block.rows.items()}


def heard_axes(block: Ridge) -> int:
    """How many leading axes of an input are loud enough for a network to learn from with ease."""
    variances = block.variances[:AXES]
    return int((variances > _QUIETEST_HEARD * variances.sum()).sum())


def directions(inputs: Ridge) -> float:
    """In how many directions the inputs vary: the exponential of the entropy of their variances."""
    shares = inputs.variances / inputs.variances.sum()
    return float(np.exp(-shares @ np.log(shares)))


def could_be_missed(inputs: Ridge) -> float:
    """About how much of a target's unexplained variance these inputs could hold, unseen by a fit.

    From n pairs, a ridge finds g^2 / (g + d / n) of a share g that is spread over d directions.
    This is the g at which that is 2 / n, and so no more than chance gives. It is zero only for
    constant inputs, which hold nothing.
    """
    if inputs.is_constant:
        return 0.0
    return float(1 + np.sqrt(1 + 2 * directions(inputs))) / len(inputs.share)


def cost_of_width(inputs: Ridge, unexplained: float) -> float:
    """The R^2 that a fit on n pairs loses: for each axis, about 1 / n of what is unexplained."""
    return min(len(inputs.variances) / len(inputs.share) * unexplained, _MOST_COST)


class Probe:
    """Reads one target from any inputs. It is fitted on ``train``, and chooses on ``val``.

    Args:
        wanted: (n, outputs) the target in each split. The test split's is never read.
        weights: (n,) the weight of each training and validation row.
        predicted: The splits that its guesses hold, among them ``val``.
    """

    def __init__(
        self,
        wanted: BySplit,
        weights: Mapping[str, Floats] | None = None,
        predicted: Sequence[str] = HELD_OUT,
    ) -> None:
        self._sizes = {split: len(wanted[split]) for split in predicted}
        self._wanted = {split: wanted[split] for split in ("train", "val")}
        weights = weights or {split: np.ones(len(rows)) for split, rows in self._wanted.items()}
        self._weights = {split: weights[split] / weights[split].sum() for split in self._wanted}
        self._level = self._weights["train"] @ wanted["train"]
        margin = _OVERSHOOT * np.ptp(wanted["train"], axis=0)
        self._range = wanted["train"].min(axis=0) - margin, wanted["train"].max(axis=0) + margin

    @cached_property
    def mean(self) -> Guess:
        """The training mean, which needs no input."""
        return {split: np.tile(self._level, (1, n, 1)) for split, n in self._sizes.items()}

    def _missed(self, guess: Guess) -> Floats:
        """The weighted errors on validation, as one vector."""
        errors = guess["val"].mean(axis=0) - self._wanted["val"]
        return np.asarray(np.sqrt(self._weights["val"])[:, None] * errors).ravel()

    def unexplained(self, guess: Guess) -> float:
        """The squared error on validation, over that of the mean."""
        own, of_mean = self._missed(guess), self._missed(self.mean)
        return float(own @ own / (of_mean @ of_mean or 1))

    def bounded(self, guess: Guess) -> Guess:
        """Cut off near the training values, since an unfamiliar scene can send a fit astray."""
        return {split: rows.clip(*self._range) for split, rows in guess.items()}

    def ridge(self, inputs: Ridge, source: Ridge | None = None) -> Guess:
        """The linear fit; with ``source``, from both inputs, each under a penalty of its own."""
        fits = inputs.fits if source is None else inputs.beside(source).fits
        has_outliers, guesses = inputs.familiarity["val"].min() < _OUTLIER, []
        for each in (fits, inputs.wary(fits)) if has_outliers else (fits,):
            fit = least_squares(each, self._wanted, self._weights["val"])
            guesses.append(self.bounded({split: fit(split)[None] for split in self._sizes}))
        return min(guesses, key=self.unexplained)

    @cached_property
    def _outputs(self) -> tuple[Floats, float]:
        """The leading axes of the target, which are all that a network predicts, and their unit."""
        centred = np.sqrt(self._weights["train"])[:, None] * (self._wanted["train"] - self._level)
        variances, axes = principal_axes(centred)
        axes = axes[:, :AXES]
        return axes, float(np.sqrt(variances[:AXES].mean())) if axes.size else 0.0

    def with_networks(self, linear: Guess, *blocks: Ridge) -> list[Guess]:
        """A linear fit and, unless it leaves nothing to gain, networks on the same inputs."""
        is_read = self.unexplained(linear) <= _LEAST_TO_GAIN
        is_tiny = len(self._wanted["train"]) < FEWEST_FOR_NETWORKS
        if is_read or is_tiny or all(block.is_constant for block in blocks):
            return [linear]
        (axes, unit), seen = self._outputs, [_leading(block) for block in blocks]
        if not unit:
            return [linear]
        inputs = {split: np.hstack([one[split] for one in seen]) for split in seen[0]}
        wanted = {split: (rows - self._level) @ axes / unit for split, rows in self._wanted.items()}
        found = fit_networks(inputs, wanted, self._weights, self._sizes)
        networks = {
            split: rows + (unit * found[split] - (rows - self._level) @ axes) @ axes.T
            for split, rows in linear.items()
        }
        return [linear, self.bounded(networks)]

    def toward_mean(self, guess: Guess) -> Guess:
        """Each fit by itself, drawn toward the mean by the one weight that validation prefers."""
        steps, weights = guess["val"] - self._level, self._weights["val"][:, None]
        agreed = (weights * steps * (self._wanted["val"] - self._level)).sum()
        kept = np.clip(agreed / ((weights * steps**2).sum() or 1), 0, 1)
        return {split: self._level + kept * (rows - self._level) for split, rows in guess.items()}

    def blend(self, guesses: Sequence[Guess]) -> Guess:
        """The weighted average of these guesses and the mean with the least validation error."""
        guesses = [self.mean, *guesses]
        missed = np.stack([self._missed(one) for one in guesses])
        variances, axes = np.linalg.eigh(missed @ missed.T / (missed[0] @ missed[0] or 1))
        # The least of |A w|^2 + (1 - sum w)^2 over w >= 0 is, rescaled, that with sum w = 1.
        system = np.vstack([(axes * np.sqrt(variances.clip(0) + 1e-12)).T, np.ones(len(guesses))])
        weights = nnls(system, np.eye(len(system))[-1], maxiter=1000)[0]
        used = [(share, one) for share, one in zip(weights / weights.sum(), guesses, strict=True)]
        return {
            split: np.asarray(sum(share * one[split] for share, one in used if share))
            for split in self._sizes
        }
