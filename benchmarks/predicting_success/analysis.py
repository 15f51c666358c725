"""How well each measure ranks a setting's models by success, and the rule that picks the defaults.

The rule was fixed before the study ran. Of the measures that ``--compare-by`` takes, the choice is
the one with the highest mean rank correlation over the settings that choose. With labels all of
them compete, and without labels those that need none. Another setting confirms a choice if the
95% interval of its correlation there lies above zero.
"""

import numpy as np
from scipy.stats import rankdata

from lamaudit.core.hashing import random_stream
from lamaudit.measures.headlines import HEADLINES
from lamaudit.stats.bootstrap import group_weights
from lamaudit.stats.effect import Effect, StandardError

DRAWS = 2000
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


def judge(models, measure, sign):
    """One measure in one setting, over the models that have it; None if it ranks nothing.

    Args:
        models: Each has a ``run``, a mean ``success``, and its measures by name.
        sign: 1 if higher is taken to be better, and -1 if lower is.
    """
    having = [one for one in models if np.isfinite(one.get(measure, np.nan))]
    values = sign * np.array([one[measure] for one in having])
    success, runs = (np.array([one[name] for one in having]) for name in ("success", "run"))
    if len(set(runs)) < 5 or not (found := rank_correlation(values, success, runs)):
        return None
    lost = success.max() - success[values == values.max()].mean()
    return {
        "correlation": round(found[0], 3),
        "interval": [round(end, 3) for end in found[1]],
        "success_lost": round(float(lost), 3),
        "models": len(having),
    }


def chosen_measures(judged, choosing):
    """The choices with labels and without, from each measure's results by setting."""

    def mean_correlation(name):
        found = judged.get(name, {})
        return np.mean([found.get(setting, {}).get("correlation", 0) for setting in choosing])

    label_free = [name for name, headline in HEADLINES.items() if not headline.needs_actions]
    return [max(names, key=mean_correlation) for names in (HEADLINES, label_free)]
