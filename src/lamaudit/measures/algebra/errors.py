"""The additivity and reversibility errors, under the three published definitions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import SupportsFloat

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs, flatten
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import PAIRINGS, Triples
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Interval, as_ratio

CLAMP = 1e-6
ERRORS = ("additivity", "reversibility")
PAIRING_RATIO = "additivity_destroyed_over_real"
TINY = 0.1
"""A normaliser is tiny below this share of the median one-step code norm."""


def norms(batch: Floats) -> Floats:
    """The Euclidean norm of each item, whatever its shape."""
    return np.asarray(np.linalg.norm(flatten(batch), axis=1))


@dataclass(frozen=True, eq=False)
class Residuals:
    """Both parts of an error of Eq. (1), for each triple."""

    numerator: Floats
    normaliser: Floats

    @classmethod
    def joined(cls, blocks: Iterable[Residuals]) -> Residuals:
        """Those of several blocks of triples, one after another."""
        parts = [block.stacked for block in blocks]
        return cls(*np.concatenate([np.empty((2, 0)), *parts], axis=1))

    @property
    def stacked(self) -> Floats:
        """(2, triples) both parts, as ``Scores.items`` keeps them."""
        return np.stack([self.numerator, self.normaliser])

    @cached_property
    def errors(self) -> Floats:
        return np.asarray(self.numerator / np.maximum(self.normaliser, CLAMP))

    @property
    def median(self) -> float:
        return float(np.median(self.errors))


def additivity(whole: Floats, composed: Floats) -> Residuals:
    """The additivity error of a batch of spans' codes, against the composition of their parts."""
    return Residuals(norms(whole - composed), norms(whole))


def residuals(codes: Codes, triples: Triples, origin: Floats | float = 0.0) -> dict[str, Residuals]:
    """``|z_ac - z_ab o z_bc| / |z_ac|`` and ``|z_ba - inverse(z_ab)| / |z_ab|``.

    With the usual composition o (addition) and inverse (negation), these are Eq. (1).

    Args:
        origin: It is first subtracted from every code.
    """
    added, inverted = [], []
    for block in codes.blocks(len(triples)):
        a, b, c = triples.a[block], triples.b[block], triples.c[block]
        ab, bc, ac, ba = (codes.of(*pair) - origin for pair in ((a, b), (b, c), (a, c), (b, a)))
        added.append(additivity(ac, codes.compose(ab, bc)))
        inverted.append(Residuals(norms(ba - codes.invert(ab)), norms(ab)))
    return {"additivity": Residuals.joined(added), "reversibility": Residuals.joined(inverted)}


class Algebra:
    """Both errors on real and on destroyed triples.

    With r the numerator of Eq. (1): the plain name is the median of Eq. (1) and ``_mean`` its mean;
    ``_expectation`` is ALAM's ``E r``; ``_ratio`` is AC-LAM's ``E r^2 / E |z_ab|^2``, the quotient
    of ``_squared_residual`` and ``code_energy``; ``_centred`` is Eq. (1) without the code's offset.

    On the test split, the medians have an interval over recordings, and so has the ratio of the
    additivity errors on destroyed and on real triples.
    """

    def __init__(self, samples: Samples, split: str = "test", draws: int = 1000) -> None:
        self._split, starts = split, samples.starts(split)
        self._triples = {on: samples.triples(split, on) for on in PAIRINGS if len(starts)}
        self._resampling = Resampling(samples.dataset.group[starts], draws)

    def pairs(self) -> Indices:
        return distinct_pairs(triples.pairs() for triples in self._triples.values())

    def _interval(self, logarithms: Floats, value: float) -> Interval | None:
        ends = self._resampling.effect({"": logarithms}).interval()
        # The logarithms have a floor, which an exact code's error lies below.
        return ends and (min(as_ratio(ends[0]), value), as_ratio(ends[1]))

    def score(self, codes: Codes) -> Scores:
        scores, logarithms = Scores(), {}
        for pairing, triples in self._triples.items():
            found, intervals = residuals(codes, triples), {}
            if self._split == "test":
                for name, part in found.items():
                    scores.items[f"{name}.{pairing}"] = part.stacked
                for name, part in found.items():
                    logarithms[name, pairing] = log_error(self._resampling, scores, name, pairing)
                    intervals[name] = self._interval(logarithms[name, pairing], part.median)
            for name, value in _definitions(codes, triples, found).items():
                ends = intervals.get(name)
                scores.add(name, float(value), self._split, interval=ends, scored_on=pairing)
        if logarithms:
            moved = logarithms["additivity", "destroyed"] - logarithms["additivity", "real"]
            ratio = as_ratio(moved[0])
            scores.add(PAIRING_RATIO, ratio, interval=self._interval(moved, ratio))
        return scores


def _definitions(
    codes: Codes, triples: Triples, found: Mapping[str, Residuals]
) -> dict[str, SupportsFloat]:
    """The errors of some triples under each definition, by the measure's name."""
    step = found["reversibility"].normaliser
    energy = float(np.mean(step**2))
    values: dict[str, SupportsFloat] = {
        "code_energy": energy,
        "tiny_normaliser_share": np.mean(
            found["additivity"].normaliser <= max(TINY * float(np.median(step)), CLAMP)
        ),
    }
    for name, part in found.items():
        squared = float(np.mean(part.numerator**2))
        values[name] = part.median
        values[f"{name}_mean"] = part.errors.mean()
        values[f"{name}_expectation"] = part.numerator.mean()
        values[f"{name}_squared_residual"] = squared
        values[f"{name}_ratio"] = squared / max(energy, CLAMP**2)
    if codes.compose is np.add and codes.invert is np.negative:
        origin = offset(codes, triples.a, triples.b)
        for name, part in residuals(codes, triples, origin).items():
            values[f"{name}_centred"] = part.median
    return values


def offset(codes: Codes, source: Indices, target: Indices) -> Floats:
    """The mean code of pairs taken both ways: zero for a true difference, whatever its drift."""
    blocks = ((source[block], target[block]) for block in codes.blocks(len(source)))
    total = sum((codes.of(a, b) + codes.of(b, a)).sum(axis=0) for a, b in blocks)
    return np.asarray(total / len(source) / 2)


def log_error(resampling: Resampling, scores: Scores, measure: str, pairing: str) -> Floats:
    """(1 + draws,) the logarithm of an error on the test triples, and in each resample of them.

    Args:
        scores: What ``Algebra`` found, and for an error on dec(z) what ``Bounds`` did.
        measure: An error under one of its definitions, such as ``additivity_ratio``, or on
            dec(z), such as ``additivity_decoded``.
    """
    error, _, definition = measure.partition("_")
    found = Residuals(*scores.items[f"{measure if definition == 'decoded' else error}.{pairing}"])
    step = scores.items[f"reversibility.{pairing}"][1]
    # Below the floors an error is float32 rounding, and no verdict may rest on that.
    if definition == "expectation":
        values, floor = resampling.means(found.numerator), CLAMP * max(step.mean(), CLAMP)
    elif definition == "ratio":
        energy = np.maximum(resampling.means(step**2), CLAMP**2)
        values, floor = resampling.means(found.numerator**2) / energy, CLAMP**2
    else:
        values, floor = resampling.medians(found.errors), CLAMP
    return np.asarray(np.log(np.maximum(values, floor)))


ALGEBRA = MeasureSpec(
    "algebra",
    lambda samples, settings: Algebra(samples, draws=settings.bootstrap_draws),
    settings=("bootstrap_draws",),
    every_level=True,
)
TRAINING_ALGEBRA = MeasureSpec("training-algebra", lambda samples, _: Algebra(samples, "train"))
