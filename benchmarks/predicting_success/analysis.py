"""How well each measure ranks a setting's models by success, and the rule that sets the defaults.

The rule was committed before any model of this design was trained.

- A model's success is the mean over both maps from codes to actions.
- A measure is judged by what ``score`` does under it: Spearman's correlation of its order of the
  models with their success, and the points of success between the best model and its pick. Where
  it names none, it loses what a random pick does.
- Meta-World chooses. The pixel world and the distractor confirm a choice if the 95% interval of
  its correlation there lies above zero, and its pick loses less than a random one.
- With actions, the default stays unless a measure's correlation is higher by 0.05. With them
  hidden, the measure with the highest correlation is chosen, of those that need no decoder of the
  model's own. Where there are no frames, the same is done among the measures that remain.
- A choice becomes a default if it passes the same test where it was chosen and in the pixel world.
  Otherwise the next one is tried; if none is left, ``score`` names no best. A default that fails
  under the distractor must say so in its finding.
- A measure predicts nothing if its mean correlation over the three settings is under 0.3, or its
  picks lose more on average than random ones. It is then no longer offered for ranking, and it is
  removed unless a verdict or a warning rests on it.

The aim in every setting is a correlation of 0.8 with actions and 0.7 without, and a pick within 10
points of the best.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from lamaudit.core.hashing import random_stream
from lamaudit.stats.bootstrap import group_weights
from lamaudit.stats.effect import Effect, StandardError

CHOOSES, MUST_CONFIRM = "meta-world", "pixel-world"
DRAWS = 2000
_CLEARLY_BETTER = 0.05
_NEARLY_ONE = 0.999


def _rank_correlations(values, success, counts):
    """Spearman's correlation in each resample. ``counts`` is (draws, models)."""
    ranks = []
    for column in (values, success):
        order = rankdata(column)
        # A model's mean rank among the drawn ones, less their mean rank.
        ranks.append(counts @ np.sign(order - order[:, None]) / 2)
    first, second = ranks
    spread = np.sqrt((counts * first**2).sum(axis=1) * (counts * second**2).sum(axis=1))
    return (counts * first * second).sum(axis=1) / np.where(spread > 0, spread, np.nan)


def rank_correlation(values, success, runs, draws=DRAWS):
    """Spearman's correlation and its 95% interval; None if either column is constant.

    The bootstrap resamples training runs, each with all its checkpoints. The interval is a t
    interval of Fisher's z.
    """
    names, run = np.unique(runs, return_inverse=True)
    drawn = group_weights(len(names), draws, random_stream("training runs"))
    found = _rank_correlations(values, success, np.vstack([np.ones(len(names)), drawn])[:, run])
    if np.isnan(found[0]):
        return None
    fisher = np.arctanh(found.clip(-_NEARLY_ONE, _NEARLY_ONE))
    ends = Effect({"": fisher[0]}, StandardError.of_bootstrap(fisher[1:], len(names))).interval()
    return float(found[0]), [float(np.tanh(end)) for end in ends]


class Judged(NamedTuple):
    """One way of ranking, in one setting. Success is a share, so a point is 0.01."""

    correlation: float
    interval: list
    lost: float
    lost_at_random: float
    names_a_best: bool

    @property
    def passes(self):
        return self.interval[0] > 0 and self.lost < self.lost_at_random


def judge(places, success, runs, has_best):
    """``places`` is each model's place in ``score``'s order, from 1, which the best takes."""
    correlation, interval = rank_correlation(-places, success, runs)
    picked = success[places.argmin()] if has_best else success.mean()
    best = success.max()
    return Judged(correlation, interval, best - picked, best - success.mean(), has_best)


def predicts_nothing(by_setting):
    """Whether a measure fails the rule's last test."""
    found = list(by_setting.values())
    extra_loss = np.mean([one.lost - one.lost_at_random for one in found])
    return bool(np.mean([one.correlation for one in found]) < 0.3 or extra_loss > 0)


def chosen(judged, present=None):
    """The rule's choice among these rankings, from their results by setting; None if none passes.

    Args:
        present: The one that stays unless another is clearly better.
    """

    def merit(name):
        return judged[name][CHOOSES].correlation + _CLEARLY_BETTER * (name == present)

    passing = (n for n, one in judged.items() if one[CHOOSES].passes and one[MUST_CONFIRM].passes)
    return max(passing, key=merit, default=None)
