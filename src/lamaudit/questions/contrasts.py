"""One arm against another, paired by seed, with an interval over seeds and one over recordings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.audit.scoring import Scored
from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.measures.algebra import CLAMP, Residuals
from lamaudit.stats.bootstrap import (
    bootstrap_interval,
    effective_groups,
    group_weights,
    weighted_medians,
)
from lamaudit.stats.decision import Decision, decide
from lamaudit.stats.paired import Interval, PairedEffect, paired_effect

Arm = Mapping[str, Sequence[Scored]]
"""For each seed, the arm's cells: one, or one for each realisation."""

Statistic = Callable[[Scored], Floats]
"""A cell's number on the test split, followed by its value under each resample."""


class Resampling:
    """One draw of whole test recordings, shared by all arms. Its first row is the split itself."""

    def __init__(self, item_groups: Indices, draws: int) -> None:
        _, self._group, sizes = np.unique(item_groups, return_inverse=True, return_counts=True)
        drawn = group_weights(len(sizes), draws, random_stream("recording bootstrap"))
        self._weights = np.vstack([np.ones_like(sizes), drawn])
        # Two recordings of unequal length are still two, though worth a little less.
        self.groups = max(effective_groups(sizes), min(len(sizes), 2))

    def medians(self, values: Floats) -> Floats:
        return weighted_medians(values, self._group, self._weights)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(self._weights @ np.bincount(self._group, values))

    def means(self, values: Floats) -> Floats:
        return np.asarray(self.sums(values) / self.sums(np.ones(len(values))))


def log_error(resampling: Resampling, measure: str) -> Statistic:
    """The logarithm of an error, such as ``additivity_ratio``, on the cell's own pairing."""
    error, _, definition = measure.partition("_")

    def statistic(cell: Scored) -> Floats:
        pairing = cell.key.trained_on or "real"
        found = Residuals(*cell.scores.items[f"{error}.{pairing}"])
        step = cell.scores.items[f"reversibility.{pairing}"][1]
        # Below the floors an error is float32 rounding, and no verdict may rest on that.
        if definition == "expectation":
            values, floor = resampling.means(found.numerator), CLAMP * max(step.mean(), CLAMP)
        elif definition == "ratio":
            energy = np.maximum(resampling.means(step**2), CLAMP**2)
            values, floor = resampling.means(found.numerator**2) / energy, CLAMP**2
        else:
            values, floor = resampling.medians(found.errors), CLAMP
        return np.asarray(np.log(np.maximum(values, floor)))

    return statistic


def probe_score(resampling: Resampling, measure: str) -> Statistic:
    """A probe's score, such as ``action_r2_code``."""

    def statistic(cell: Scored) -> Floats:
        earned, possible = map(resampling.sums, cell.scores.items[measure])
        return np.asarray(earned / np.where(possible > 0, possible, np.nan))

    return statistic


@dataclass(frozen=True)
class Contrast:
    """The mean over ``seeds`` of one arm's statistic minus another's."""

    seeds: tuple[str, ...]
    by_seed: tuple[float, ...]
    effect: PairedEffect
    recording_interval: Interval | None

    @property
    def _intervals(self) -> list[Interval | None]:
        """With one seed there is only the one over recordings, conditional on those runs."""
        by_seed = [self.effect.interval] if self.effect.n > 1 else []
        return [*by_seed, self.recording_interval]

    def decision(self) -> Decision:
        """The side of zero that both intervals agree on."""
        return decide(self._intervals)

    def is_within(self, margin: float) -> bool:
        """The equivalence test: whether both intervals lie within plus or minus ``margin``."""
        return all(ends and -margin < ends[0] and ends[1] < margin for ends in self._intervals)


def contrast(one: Arm, other: Arm, statistic: Statistic, groups: float) -> Contrast | None:
    """None if the arms share no seed. Realisations are averaged within a seed, never counted."""
    seeds = tuple(seed for seed in one if seed in other)
    if not seeds:
        return None

    def level(cells: Sequence[Scored]) -> Floats:
        return np.asarray(np.mean([statistic(cell) for cell in cells], axis=0))

    differences = np.array([level(one[seed]) - level(other[seed]) for seed in seeds])
    effect = paired_effect(differences[:, 0])
    interval = bootstrap_interval(effect.mean, differences[:, 1:].mean(axis=0), groups)
    return Contrast(seeds, tuple(differences[:, 0].tolist()), effect, interval)
