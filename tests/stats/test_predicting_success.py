"""The study of which measure predicts success."""

import numpy as np
import pytest
from predicting_success import analysis
from scipy.stats import spearmanr


def test_the_correlation_is_spearman_s_with_ties():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 6, 30)
    success = np.round(values + rng.normal(size=30) * 2)
    found, (low, high) = analysis.rank_correlation(values, success, np.arange(30) // 2)
    assert found == pytest.approx(spearmanr(values, success)[0])
    assert low < found < high


def test_checkpoints_of_one_run_do_not_narrow_the_interval():
    rng = np.random.default_rng(1)
    values = rng.normal(size=15)
    columns = (values, values + rng.normal(size=15), np.arange(15))
    once = analysis.rank_correlation(*columns)
    thrice = analysis.rank_correlation(*(column.repeat(3) for column in columns))
    assert thrice[1] == pytest.approx(once[1])


def test_the_interval_seldom_excludes_zero_for_a_measure_that_is_noise():
    rng = np.random.default_rng(2)
    runs = np.arange(48) // 2
    excluded = 0
    for _ in range(200):
        values, success = rng.normal(size=(2, 24))[:, runs] + 0.3 * rng.normal(size=(2, 48))
        low, high = analysis.rank_correlation(values, success, runs, draws=200)[1]
        excluded += low > 0 or high < 0
    assert excluded <= 16
