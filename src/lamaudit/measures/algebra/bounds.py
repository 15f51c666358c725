"""Proposition 1 on a trained model: reconstruction alone caps both errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import SupportsFloat

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.algebra.errors import CLAMP, Residuals, norms, residuals
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import PAIRINGS, Triples

_ROUNDING = 1e-4
_REPARAMETERISATIONS = 5
_CONDITION = 10.0


def _reconstruction(codes: Codes, source: Indices, target: Indices) -> tuple[Floats, Floats]:
    """The residual ``|dec(z) - (phi(target) - phi(source))|`` of each pair, and its step's norm."""
    step = codes.state(target) - codes.state(source)
    return norms(codes.decoded_steps[codes.rows(source, target)] - step), norms(step)


class Reconstruction:
    """The mean squared error of the predicted state, for each split and pairing."""

    def __init__(self, samples: Samples) -> None:
        self._steps = {
            (split, pairing): samples.steps(split, pairing)
            for split in SPLITS
            for pairing in PAIRINGS
            if len(samples.transitions(split))
        }

    def pairs(self) -> Indices:
        return distinct_pairs(self._steps.values())

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        if codes.decoded is not None:
            for (split, pairing), steps in self._steps.items():
                residual, _ = _reconstruction(codes, *steps.T)
                error = np.mean(residual**2) / codes.decoded.shape[1]
                scores.add("reconstruction", error, split, scored_on=pairing)
        return scores


class Bounds:
    """The premises and bounds of Proposition 1, on each test triple.

    A triple's epsilon is the largest residual among the pairs that an error reads. The decoded
    numerator is at most 3 epsilon (additivity) or 2 epsilon (reversibility); under a linear decoder
    of full column rank, the code's numerator is at most that over the least singular value.
    """

    def __init__(self, samples: Samples) -> None:
        self._triples = {pairing: samples.triples("test", pairing) for pairing in PAIRINGS}

    def pairs(self) -> Indices:
        return distinct_pairs(triples.pairs() for triples in self._triples.values())

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        if codes.decoded is None:
            return scores
        least = 0.0
        if codes.decoder is not None:
            singular = np.linalg.svd(codes.decoder.astype(np.float64), compute_uv=False)
            rank = int((singular > 1e-7 * singular[0]).sum())
            scores.add("decoder_rank", rank)
            if rank == codes.decoder.shape[1]:
                least = float(singular[-1])
                scores.add("decoder_least_singular_value", least)
                scores.add("decoder_condition", singular[0] / least)
        for pairing, triples in self._triples.items():
            decoded = residuals(codes.with_values(codes.decoded_steps), triples)
            for name, part in decoded.items():
                # A decoder that predicts no change has an error of 0 / 0, and so no fold.
                if np.median(part.normaliser) > CLAMP:
                    scores.items[f"{name}_decoded.{pairing}"] = part.stacked
            for name, value in _check(codes, triples, decoded, least).items():
                scores.add(name, value, scored_on=pairing)
        return scores


def _check(
    codes: Codes, triples: Triples, decoded: Mapping[str, Residuals], least_singular: float
) -> dict[str, float]:
    a, b, c = triples.a, triples.b, triples.c
    ab, bc, ac, ba = (_reconstruction(codes, *pair) for pair in ((a, b), (b, c), (a, c), (b, a)))
    bounds = {
        "additivity": 3 * np.max([ab[0], bc[0], ac[0]], axis=0),
        "reversibility": 2 * np.maximum(ab[0], ba[0]),
    }
    values: dict[str, SupportsFloat] = {
        "residual_one_step": np.median(ab[0] / np.maximum(ab[1], CLAMP)),
        "residual_two_step": np.median(ac[0] / np.maximum(ac[1], CLAMP)),
    }
    coded = residuals(codes, triples)
    for name, bound in bounds.items():
        values[f"{name}_decoded"] = decoded[name].median
        values[f"{name}_cap"] = np.median(bound / np.maximum(decoded[name].normaliser, CLAMP))
        numerators = {"bound": decoded[name].numerator}
        if least_singular:
            numerators["code_bound"] = coded[name].numerator * least_singular
        for kind, numerator in numerators.items():
            slack = _ROUNDING * (bound + decoded[name].normaliser)
            values[f"{name}_{kind}_holds"] = np.mean(numerator <= bound + slack)
            values[f"{name}_{kind}_used"] = np.median(numerator / np.maximum(bound, CLAMP**2))
    return {name: float(value) for name, value in values.items()}


class Reparameterisation:
    """How far the errors move under ``z -> A z``, which a decoder can undo exactly.

    A is random, with singular values spread over a condition number of 10 (an orthogonal A could
    not move Eq. 1). The number is the largest relative change of the median over five draws.
    """

    def __init__(self, samples: Samples) -> None:
        self._triples = samples.triples("test", "real")

    def pairs(self) -> Indices:
        return distinct_pairs([self._triples.pairs()])

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        if codes.decoder is None:
            return scores
        pairs = self.pairs()
        values, before = codes.flat(*pairs.T), residuals(codes, self._triples)
        width, rng = values.shape[1], random_stream("reparameterisation")
        after = []
        for _ in range(_REPARAMETERISATIONS):
            axes = np.linalg.qr(rng.standard_normal((width, width)))[0]
            moved = values @ axes * np.geomspace(1, _CONDITION, width)
            after.append(residuals(Codes(pairs, moved), self._triples))
        for name, part in before.items():
            change = max(abs(draw[name].median - part.median) for draw in after)
            relative = change / max(part.median, CLAMP)
            scores.add(f"{name}_reparameterised_change", relative, scored_on="real")
        return scores


RECONSTRUCTION = MeasureSpec(
    "reconstruction",
    lambda samples, _: Reconstruction(samples),
    applies=lambda codes: codes.decoded is not None,
)
BOUNDS = MeasureSpec("bounds", lambda samples, _: Bounds(samples))
REPARAMETERISATION = MeasureSpec(
    "reparameterisation", lambda samples, _: Reparameterisation(samples)
)
