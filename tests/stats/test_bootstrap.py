import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamaudit.stats.bootstrap import (
    effective_groups,
    group_weights,
    weighted_medians,
)
from lamaudit.stats.effect import Effect, StandardError


def bootstrap_interval(estimate, replicates, groups):
    return Effect.of([estimate], StandardError.of_bootstrap(replicates, groups)).interval()


@given(st.integers(1, 150), st.integers(1, 9), st.integers(0, 99))
def test_weighted_medians_are_medians_of_repeated_items(items, groups, seed):
    rng = np.random.default_rng(seed)
    values, group = rng.normal(size=items).round(1), rng.integers(groups, size=items)
    weights = group_weights(groups, 20, rng)
    repeated = [np.repeat(values, drawn[group]) for drawn in weights]
    expected = [np.median(sample) if len(sample) else np.nan for sample in repeated]
    np.testing.assert_allclose(weighted_medians(values, group, weights), expected)


@pytest.mark.parametrize("groups", [5, 10, 20])
@pytest.mark.parametrize("unevenness", [0.0, 0.8])
def test_few_recordings_still_cover_the_true_median(groups, unevenness):
    rng, covered = np.random.default_rng(groups), []
    for _ in range(400):
        sizes = np.ceil(25 * rng.lognormal(0, unevenness, groups)).astype(int)
        group = np.repeat(np.arange(groups), sizes)
        values = rng.normal(size=groups)[group] + rng.normal(size=len(group))
        medians = weighted_medians(values, group, group_weights(groups, 200, rng))
        interval = bootstrap_interval(np.median(values), medians, effective_groups(sizes))
        if effective_groups(sizes) < 2:
            assert interval is None
        else:
            covered.append(interval[0] < 0 < interval[1])
    assert len(covered) >= 360
    assert 0.92 <= np.mean(covered) <= 0.995


def test_degenerate_samples():
    assert bootstrap_interval(0.1, np.full(50, 0.1), 8) == (0.1, 0.1)
    assert bootstrap_interval(0.1, np.arange(50.0), 1) is None
    assert bootstrap_interval(0.1, np.full(50, np.nan), 8) is None
    assert effective_groups(np.array([7, 7, 7, 0])) == pytest.approx(3)
