import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from lamaudit.stats.budget import paired_power, seeds_needed
from lamaudit.stats.effect import Effect
from lamaudit.stats.exact import holm, sign_flip_p, sign_test_p


def test_the_papers_interval():
    values = stats.zscore(np.arange(13.0), ddof=1) * 4.6 + 4.0
    assert Effect.of(values).interval() == pytest.approx((1.2, 6.8), abs=0.05)


def test_three_seeds_cover_the_truth():
    samples = np.random.default_rng(1).normal(2, 3, (2000, 3))
    intervals = [Effect.of(sample).interval() for sample in samples]
    assert np.mean([low < 2 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.015)


def test_degenerate_differences_give_numbers():
    same = Effect.of([0.0] * 6)
    assert (same.interval(), same.sign_p, same.p()) == ((0, 0), 1, 1)
    steady = Effect.of([0.1] * 6)
    assert (steady.interval(), steady.sd, steady.sign_p) == ((0.1, 0.1), 0, 2 / 64)
    assert Effect.of([3.0]).interval() is None
    with pytest.raises(ValueError, match="finite"):
        Effect.of([1.0, np.nan])


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=9))
def test_sign_flip_p_counts_every_pattern_and_tie(tenths):
    sums = [abs(np.dot(signs, tenths)) for signs in itertools.product((1, -1), repeat=len(tenths))]
    expected = np.mean(np.array(sums) >= abs(sum(tenths)))
    assert sign_flip_p(np.array(tenths) / 10) == pytest.approx(expected)


@pytest.mark.parametrize(("positive", "negative"), [(25, 15), (60, 40), (100, 0), (50, 50)])
def test_equal_sizes_make_the_sign_flip_test_binomial(positive, negative):
    expected = stats.binomtest(positive, positive + negative).pvalue
    assert sign_flip_p(np.repeat([0.3, -0.3], [positive, negative])) == pytest.approx(expected)
    assert sign_test_p(positive, negative) == pytest.approx(expected)


def test_sign_flip_p_of_many_seeds_matches_sampling():
    rng = np.random.default_rng(2)
    values = rng.normal(0.15, 1, 100)
    sums = rng.choice([-1.0, 1.0], (40_000, 100)) @ values
    assert sign_flip_p(values) == pytest.approx(np.mean(abs(sums) >= abs(values.sum())), abs=0.008)


def test_holm_matches_statsmodels():
    p_values = [0.04, 0.001, 0.03, 0.6, 0.03]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize(("effect", "sd"), [(1.1, 7), (4, 4.6), (1, 1), (0.05, 1)])
def test_budget_matches_statsmodels(effect, sd):
    oracle, seeds = TTestPower(), seeds_needed(effect, sd)
    assert (
        oracle.power(effect / sd, seeds - 1, 0.05) < 0.8 <= oracle.power(effect / sd, seeds, 0.05)
    )
    assert paired_power(effect, sd, 6) == pytest.approx(oracle.power(effect / sd, 6, 0.05))


def test_budget_at_its_ends():
    assert seeds_needed(1.1, 7) == 320
    assert seeds_needed(1, 0) == seeds_needed(1e6, 1) == 2
    assert seeds_needed(0, 1) is seeds_needed(1e-9, 1) is None
