"""The one interval and the one rule, against scipy, statsmodels and simulation."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.weightstats import ttost_paired

from lamaudit.stats.effect import Effect, StandardError


def crossed(rng, truth, seeds, recordings, by_seed, by_recording, noise=0.3):
    table = truth + rng.normal(0, by_seed, (seeds, 1)) + rng.normal(0, by_recording, recordings)
    table = table + rng.normal(0, noise, table.shape)
    return Effect.of(table.mean(axis=1), StandardError.of_mean(table.mean(axis=0)))


def test_without_recordings_it_is_the_paired_t_test():
    values = np.random.default_rng(0).normal(0.3, 1, 7)
    effect, oracle = Effect.of(values), stats.ttest_1samp(values, 0)
    assert effect.p() == pytest.approx(oracle.pvalue)
    assert effect.interval(0.9) == pytest.approx(tuple(oracle.confidence_interval(0.9)))
    assert effect.equivalence_p(1.5) == pytest.approx(
        ttost_paired(values, 0 * values, -1.5, 1.5)[0]
    )


def test_the_p_value_is_where_the_interval_reaches_zero():
    effect = crossed(np.random.default_rng(1), 1.0, 6, 9, 1, 1)
    assert min(map(abs, effect.interval(1 - effect.p()))) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("seeds", "recordings"), [(3, 5), (6, 8), (30, 30), (30, 4)])
def test_false_verdicts_are_rare_when_both_variances_count(seeds, recordings):
    rng, spreads = np.random.default_rng(2), (seeds**0.5, recordings**0.5)
    ends = [crossed(rng, 0, seeds, recordings, *spreads).interval() for _ in range(1500)]
    false = sum(low > 0 or high < 0 for low, high in ends)
    assert stats.binomtest(false, len(ends), 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        (np.linspace(0.008, 0.012, 6), "level"),
        ([0.02, -0.02] * 3, "level"),
        ([0.04, -0.04] * 3, "unresolved"),
        (np.linspace(0.015, 0.03, 6), "above"),
        (np.linspace(-0.05, -0.03, 6), "below"),
        ([0.0], "unresolved"),
    ],
)
def test_level_means_shown_to_be_within_the_margin(differences, expected):
    assert Effect.of(differences).decide(margin=0.02) == expected


def test_one_recording_gives_no_interval_and_one_seed_a_conditional_one():
    assert Effect.of([1, 1.1, 0.9], StandardError.of_mean([1.0])).decide() == "unresolved"
    alone = Effect.of([1], StandardError.of_mean([0.9, 1, 1.1]))
    assert (alone.decide(), alone.interval()) == ("above", alone.sampling_interval())
