"""The rule of ``succession``: gains in win rate over the twin, and the verdict they support."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.comparisons import win_rate, win_rates
from lamaudit.measures.succession import STATISTICS
from lamaudit.stats.bootstrap import effective_groups, group_weights
from lamaudit.stats.effect import Effect, StandardError

ERROR_RATE = 0.05
CHANCE = 0.5
EQUIVALENCE_CONFIDENCE = 1 - 2 * ERROR_RATE
_DRAWS = 1000


@dataclass(frozen=True)
class Gain:
    """One statistic of the real-trained model, against its twin or, without one, against chance.

    Attributes:
        effect: The model's win rate minus its twin's.
        over_chance: The model's win rate minus one half.
        confidence: High enough to allow for looking at every statistic.
    """

    effect: Effect
    over_chance: Effect
    confidence: float

    @property
    def rate(self) -> float:
        """The real-trained model's win rate, averaged over seeds."""
        return CHANCE + self.over_chance.mean

    @property
    def gain(self) -> float:
        return self.effect.mean

    @property
    def is_shown(self) -> bool:
        """Whether the model beats both its twin and chance, which a poor twin cannot grant it."""
        effects = (self.effect, self.over_chance)
        above = (effect.decide(confidence=self.confidence) == "above" for effect in effects)
        return self.effect.n > 1 and all(above)

    @property
    def is_above_chance(self) -> bool:
        """Whether these very models beat chance on new recordings, whatever other seeds would."""
        ends = self.over_chance.sampling_interval(self.confidence)
        return ends is not None and ends[0] > 0

    def is_level(self, margin: float) -> bool:
        """Whether the gain is shown to lie within the margin."""
        return self.effect.n > 1 and self.effect.decide(margin) == "level"


def mean_counts(cells: Sequence[Scores], name: str) -> Floats:
    """The cells' mean win counts. All face the same comparisons, so these give their mean rate."""
    return np.asarray(np.mean([cell.items[name] for cell in cells], axis=0))


def statistics_of(cells: Sequence[Scores], task: str) -> list[str]:
    """The statistics of a task that every one of these cells has."""
    return [name for name in STATISTICS if all(f"{task}_{name}" in one.items for one in cells)]


def _difference(real: Sequence[Floats], others: Sequence[Floats] | None) -> Effect:
    """The win rates of ``real`` minus those of ``others``, or of chance, from counts by seed."""
    counts = np.mean(real, axis=0)
    weights = group_weights(len(counts), _DRAWS, random_stream("succession recordings"))
    # The rarer side has half of the weight, and may come from a few recordings.
    groups = effective_groups((counts[:, 1] / counts[:, 1].sum(axis=0)).sum(axis=1))
    rates, drawn = np.array([win_rate(one) for one in real]), win_rates(counts, weights)
    if others is None:
        return Effect.of(rates - CHANCE, StandardError.of_bootstrap(drawn, groups))
    drawn = drawn - win_rates(np.mean(others, axis=0), weights)
    differences = rates - [win_rate(one) for one in others]
    return Effect.of(differences, StandardError.of_bootstrap(drawn, groups))


def gains(real: Sequence[Scores], twins: Sequence[Sequence[Scores]], task: str) -> dict[str, Gain]:
    """The gain on each statistic of ``task``. A seed's twins, one a realisation, are averaged."""
    if twins and len(twins) != len(real):
        raise ValueError("real-trained cells and their twins must be paired by seed")
    names = statistics_of([*real, *(cell for cells in twins for cell in cells)], task)
    found = {}
    for name in names if real else ():
        own = [cell.items[f"{task}_{name}"] for cell in real]
        theirs = [mean_counts(cells, f"{task}_{name}") for cells in twins] or None
        confidence = 1 - ERROR_RATE / len(names)
        found[name] = Gain(_difference(own, theirs), _difference(own, None), confidence)
    return found


def verdict(found: Mapping[str, Gain], margin: float) -> tuple[str, str]:
    """The verdict, and the statistic that it rests on."""
    open_names = [name for name, gain in found.items() if not gain.is_level(margin)]
    best = max(open_names or found, key=lambda name: (found[name].is_shown, found[name].gain))
    if not open_names:
        return "not-learned", best
    return "learned" if found[best].is_shown else "unresolved", best
