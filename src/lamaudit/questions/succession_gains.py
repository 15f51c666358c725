"""The rule of ``succession``: gains in win rate, and the verdict that they support.

The twin is the same model, trained on destroyed pairings.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.succession.comparisons import win_rate, win_rates
from lamaudit.measures.succession.win_rates import PROBES, RESIDUAL, STATISTICS
from lamaudit.questions.question import complete_rows
from lamaudit.stats.bootstrap import effective_groups, group_weights
from lamaudit.stats.effect import Effect, StandardError

ERROR_RATE = 0.05
CHANCE = 0.5
EQUIVALENCE_CONFIDENCE = 1 - 2 * ERROR_RATE
_DRAWS = 1000


Lack = Literal["seeds", "twin", "chance", "no untrained", "untrained", "residual"]
"""What keeps a statistic from earning ``learned``: see ``Gain.lack``."""


@dataclass(frozen=True)
class Gain:
    """One statistic of the real-trained model, against its twin or, without one, against chance.

    Attributes:
        effect: The model's win rate minus its twin's.
        over_chance: The model's win rate minus one half.
        confidence: High enough to allow for looking at every statistic.
        over_untrained: The model's win rate minus that of its untrained self.
        residual: For the additivity error, the same gains of its numerator alone. The normaliser
            tells the distance from a to c, so mere noise in a code can move the error's win rate.
    """

    effect: Effect
    over_chance: Effect
    confidence: float
    over_untrained: Effect | None = None
    residual: Gain | None = None

    @property
    def rate(self) -> float:
        """The real-trained model's win rate, averaged over seeds."""
        return CHANCE + self.over_chance.mean

    @property
    def gain(self) -> float:
        return self.effect.mean

    def _exceeds(self, effect: Effect, margin: float | None) -> bool:
        is_level = margin is not None and effect.decide(margin) == "level"
        return not is_level and effect.decide(confidence=self.confidence) == "above"

    def lack(self, margin: float | None) -> Lack | None:
        """The first comparison that the model does not win; None if it wins them all.

        Beating the twin is not enough, since the twin may just be poor. A gain that is shown to lie
        within the margin does not count.
        """
        if self.effect.n < 2:
            return "seeds"
        if not self._exceeds(self.effect, margin):
            return "twin"
        if not self._exceeds(self.over_chance, None):
            return "chance"
        if self.over_untrained is None:
            return "no untrained"
        if not self._exceeds(self.over_untrained, margin):
            return "untrained"
        return "residual" if self.residual and self.residual.lack(None) else None

    @property
    def is_above_chance(self) -> bool:
        return self._exceeds(self.over_chance, None)

    @property
    def is_reversed(self) -> bool:
        """Whether the twin is shown to be the better one."""
        return self.effect.n > 1 and self.effect.decide() == "below"

    def is_level(self, margin: float) -> bool:
        """Whether the gain over the twin is shown to lie within the margin."""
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


def gains(
    real: Sequence[Scores],
    twins: Sequence[Sequence[Scores]],
    task: str,
    untrained: Sequence[Scores] = (),
    statistics: Sequence[str] = STATISTICS,
) -> dict[str, Gain]:
    """The gain on each statistic of ``task``. A seed's twins, one a realisation, are averaged."""
    if any(others and len(others) != len(real) for others in (twins, untrained)):
        raise ValueError("real-trained cells, twins and untrained cells must be paired by seed")
    cells = [*real, *(cell for of_seed in twins for cell in of_seed)]
    names = [name for name in statistics_of(cells, task) if real and name in statistics]

    def gain(name: str) -> Gain:
        item = f"{task}_{name}"
        own = [cell.items[item] for cell in real]
        theirs = [mean_counts(of_seed, item) for of_seed in twins] or None
        before = [cell.items[item] for cell in untrained if item in cell.items]
        over_twin = _difference(own, theirs)
        if twins:
            rates = ([win_rate(cell.items[item]) for cell in of_seed] for of_seed in twins)
            over_twin = over_twin.crossed(complete_rows(rates))
        return Gain(
            over_twin,
            _difference(own, None),
            1 - ERROR_RATE / len(names),
            _difference(own, before) if len(before) == len(own) else None,
        )

    found = {name: gain(name) for name in names}
    if "additivity" in found:
        found["additivity"] = replace(found["additivity"], residual=gain(RESIDUAL))
    return found


def reversed_statistics(found: Mapping[str, Gain]) -> list[str]:
    """The statistics on which the twin is shown to beat the model."""
    return [name for name, gain in found.items() if gain.is_reversed]


def verdict(found: Mapping[str, Gain], margin: float) -> tuple[str, str]:
    """The verdict, and the statistic that it rests on."""
    open_names = [name for name, gain in found.items() if not gain.is_level(margin)]
    best = max(
        open_names or found, key=lambda name: (not found[name].lack(margin), found[name].gain)
    )
    if not open_names:
        return "not-learned", best
    # A probe fits its sign and the additivity error does not, so a code that tells the true
    # successor well can still have the higher error on it. That stops only a smaller gain.
    is_contradicted = any(
        name in PROBES or -found[name].gain >= found[best].gain
        for name in reversed_statistics(found)
    )
    is_learned = not found[best].lack(margin) and not is_contradicted
    return "learned" if is_learned else "unresolved", best
