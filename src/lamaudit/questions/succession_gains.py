"""Gains in win rate over the destroyed-trained twin, and the verdict that they support."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.comparisons import win_rate, win_rates
from lamaudit.measures.succession import STATISTICS
from lamaudit.stats.bootstrap import bootstrap_interval, effective_groups, group_weights
from lamaudit.stats.decision import decide
from lamaudit.stats.paired import Interval, paired_effect

ERROR_RATE = 0.05
CHANCE = 0.5
EQUIVALENCE_CONFIDENCE = 1 - 2 * ERROR_RATE
_DRAWS = 1000

Intervals = tuple[Interval | None, Interval | None]
"""Over seeds, and over test recordings."""


@dataclass(frozen=True)
class Gain:
    """One statistic of the real-trained model, against its twin or, without one, against chance.

    Attributes:
        rate: The real-trained model's win rate, averaged over seeds.
        by_seed: Each seed's win rate minus its twin's.
        intervals: Of the gain, wide enough to allow for looking at every statistic.
        equivalence: Of the gain, at 90%: two one-sided tests at 5%.
        over_chance: Of ``rate`` minus one half, as wide as ``intervals``.
    """

    rate: float
    gain: float
    by_seed: list[float]
    confidence: float
    intervals: Intervals
    equivalence: Intervals
    over_chance: Intervals

    @property
    def is_shown(self) -> bool:
        """A twin below chance must not earn the verdict for a model that is at chance."""
        return decide([*self.intervals, *self.over_chance]) == "above"

    @property
    def is_above_chance(self) -> bool:
        """Whether these very models beat chance on new recordings, whatever other seeds would."""
        return decide(self.over_chance[1:]) == "above"

    @property
    def joint_interval(self) -> Interval | None:
        """The two ``equivalence`` intervals as one, with half-width sqrt(h1^2 + h2^2).

        Each leaves out the other's variance. At 90% that matters: asking only that both fit in the
        margin would call a gain on its edge equivalent more often than one time in twenty.
        """
        by_seed, by_recording = self.equivalence
        if by_seed is None or by_recording is None:
            return None
        half = math.hypot(by_seed[1] - self.gain, by_recording[1] - self.gain)
        return self.gain - half, self.gain + half

    def is_within(self, margin: float) -> bool:
        ends = self.joint_interval
        return ends is not None and max(map(abs, ends)) < margin

    @property
    def strength(self) -> tuple[bool, float]:
        """Orders the statistics: shown gains first, then the larger."""
        return self.is_shown, self.gain


def mean_tally(cells: Sequence[Scores], name: str) -> Floats:
    """All cells answer the same comparisons, so the mean tally gives the mean win rate."""
    return np.asarray(np.mean([cell.items[name] for cell in cells], axis=0))


def statistics_of(cells: Sequence[Scores], task: str) -> list[str]:
    """The statistics of a task that every one of these cells has."""
    return [name for name in STATISTICS if all(f"{task}_{name}" in one.items for one in cells)]


def _gain(real: Sequence[Floats], twins: Sequence[Floats] | None, confidence: float) -> Gain:
    tally = np.mean(real, axis=0)
    weights = group_weights(len(tally), _DRAWS, random_stream("succession recordings"))
    # The rarer side has half of the weight, and may come from a few recordings.
    groups = effective_groups((tally[:, 1] / tally[:, 1].sum(axis=0)).sum(axis=1))
    rates, drawn = np.array([win_rate(one) for one in real]), win_rates(tally, weights)
    rivals, rivals_drawn = np.full(len(rates), CHANCE), np.full(_DRAWS, CHANCE)
    if twins is not None:
        rivals = np.array([win_rate(one) for one in twins])
        rivals_drawn = win_rates(np.mean(twins, axis=0), weights)

    def intervals(by_seed: Floats, replicates: Floats, level: float) -> Intervals:
        effect = paired_effect(by_seed, level)
        return effect.interval, bootstrap_interval(effect.mean, replicates, groups, level)

    gains = rates - rivals
    return Gain(
        rate=float(rates.mean()),
        gain=float(gains.mean()),
        by_seed=gains.tolist(),
        confidence=confidence,
        intervals=intervals(gains, drawn - rivals_drawn, confidence),
        equivalence=intervals(gains, drawn - rivals_drawn, EQUIVALENCE_CONFIDENCE),
        over_chance=intervals(rates - CHANCE, drawn, confidence),
    )


def gains(real: Sequence[Scores], twins: Sequence[Sequence[Scores]], task: str) -> dict[str, Gain]:
    """The gain on each statistic of ``task``. A seed's twins, one a realisation, are averaged."""
    if twins and len(twins) != len(real):
        raise ValueError("real-trained cells and their twins must be paired by seed")
    names = statistics_of([*real, *(cell for cells in twins for cell in cells)], task)
    return {
        name: _gain(
            [cell.items[f"{task}_{name}"] for cell in real],
            [mean_tally(cells, f"{task}_{name}") for cells in twins] or None,
            1 - ERROR_RATE / len(names),
        )
        for name in (names if real else ())
    }


def verdict(found: Mapping[str, Gain], margin: float) -> tuple[str, str]:
    """The verdict, and the statistic that it rests on."""
    best = max(found, key=lambda name: found[name].strength)
    if found[best].is_shown:
        return "learned", best
    open_names = [name for name, gain in found.items() if not gain.is_within(margin)]
    if not open_names:
        return "not-learned", best
    return "unresolved", max(open_names, key=lambda name: found[name].gain)
