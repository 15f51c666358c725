"""Inverse regression: fits that run from the output to the input, for inputs too wide for MLPs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lamaudit.core.arrays import Floats, squared_distances
from lamaudit.measures.fitting.probe import HELD_OUT, Guess, heard_axes
from lamaudit.measures.fitting.ridge import Ridge

_INPUT_AXES, _TEMPERATURES, _LEAST_LEFT, _FAINTEST = 16, (0.5, 1.0, 2.0, 4.0), 1e-4, 30.0
_TRIMMINGS, _KEPT, _TRIED_ROWS, _OWN_SHARPNESS = 4, 0.75, 256, 8.0
_TARGET_AXES, _SOURCE_AXES, _SEARCHED_AXES, _DIRECTIONS = 6, 10, 256, 8
_QUIETEST_AXIS, _PENALTY, _LEAST_FOLLOWED, _HEARD = 1e-9, 0.1, 0.02, 0.9


def _whitened(block: Ridge, most: int) -> dict[str, Floats]:
    variances = block.variances[:most]
    scale = np.sqrt(variances[variances > _QUIETEST_AXIS])
    return {split: rows[:, : len(scale)] / scale for split, rows in block.rows.items()}


def _metric(white: Floats, missed: Floats) -> Floats:
    """A map under which the usual error of a fit has unit size, and what it cannot tell has none.

    The largest errors are left out, since a few rare outputs would set the size for all.
    """
    usual = np.ones(len(white), bool)
    for _ in range(_TRIMMINGS):
        left, axes = np.linalg.eigh(missed[usual].T @ missed[usual] / usual.sum())
        whole = ((white[usual] @ axes) ** 2).mean(axis=0)
        metric = axes * np.sqrt((1 / left.clip(_LEAST_LEFT) - 1 / whole.clip(_LEAST_LEFT)).clip(0))
        errors = ((missed @ metric) ** 2).sum(axis=1)
        usual = errors <= np.quantile(errors, _KEPT)
    return np.asarray(metric)


def _weighted_means(far: Floats, known: Floats) -> Floats:
    """(n, outputs) means of the known outputs, with weights exp(-far) for (n, known) ``far``."""
    weights = far.min(axis=1, keepdims=True) - far
    np.exp(weights.clip(min=-_FAINTEST, out=weights), out=weights)
    return np.asarray(weights @ known / weights.sum(axis=1, keepdims=True))


def posterior_means(inputs: Ridge, outputs: Ridge) -> Iterator[Guess]:
    """Two guesses of ``outputs.rows``, each a weighted mean of the training outputs.

    A ridge predicts the input from each training output. Its weight is the Gaussian likelihood of
    the given input around that prediction. For one-hot outputs this is discriminant analysis. The
    first guess has the covariance of the errors. The second has the input's own distances, which
    do better where there are too few pairs to tell that covariance.
    """
    white, known = _whitened(inputs, _INPUT_AXES), outputs.rows["train"].astype(np.float32)
    # The weakest penalty, since any other draws a rare output's input toward the mean.
    fit = outputs.fits(white["train"])[-1]
    missed = white["val"] - fit("val")
    own = np.sqrt(inputs.variances[: missed.shape[1]])
    usual = max(np.median(((missed * own) ** 2).sum(axis=1)), _LEAST_LEFT)
    some = slice(None, None, -(-len(missed) // _TRIED_ROWS))
    for metric in (_metric(white["val"], missed), np.diag(own * np.sqrt(_OWN_SHARPNESS / usual))):
        centres = fit("train") @ metric
        far = {
            at: squared_distances(white[at] @ metric, centres).astype(np.float32) for at in HELD_OUT
        }
        tried = [_weighted_means(far["val"][some] / each, known) for each in _TEMPERATURES]
        errors = [np.sum((one - outputs.rows["val"][some]) ** 2) for one in tried]
        temperature = _TEMPERATURES[int(np.argmin(errors))]
        yield {at: _weighted_means(each / temperature, known)[None] for at, each in far.items()}


def with_products(target: Floats, source: Ridge) -> Ridge:
    """The leading axes of an (n, outputs) training target, and their products with the source's."""
    own = Ridge({"train": target}, source.share).rows["train"][:, :_TARGET_AXES]
    others = np.hstack([np.ones((len(own), 1)), own, source.rows["train"][:, :_SOURCE_AXES]])
    products = (own[:, :, None] * others[:, None]).reshape(len(own), -1)
    return Ridge({"train": products}, source.share, by_column=True)


def unheard_directions(code: Ridge, target: Ridge, source: Ridge) -> Ridge:
    """The directions of a code that follow the target, and that are too quiet for an MLP to find.

    They are those that ``target`` explains best beyond the source, with each pair left out. The
    result is constant if there are none.

    Args:
        target: As ``with_products`` gives it.
    """
    white = _whitened(code, min(_SEARCHED_AXES, len(code.share) // 4))
    train, heard = white["train"], heard_axes(code)
    found = np.zeros((train.shape[1], 0))
    if heard < train.shape[1]:
        left = source.beyond(train)
        shared = (code.share[:, None] * left).T @ target.left_out(left, _PENALTY)
        followed, found = np.linalg.eigh((shared + shared.T) / 2)
        by_chance = 3 * np.sqrt(len(followed) * len(target.variances)) / len(train)
        is_unheard = (found[:heard] ** 2).sum(axis=0) < _HEARD
        found = found[:, is_unheard & (followed > _LEAST_FOLLOWED + by_chance)][:, -_DIRECTIONS:]
    return Ridge({split: rows @ found for split, rows in white.items()}, code.share)
