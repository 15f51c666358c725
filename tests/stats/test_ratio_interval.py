import numpy as np
import pytest

from lamaudit.stats.bootstrap import Resampling

RESAMPLING = Resampling(np.repeat(np.arange(12), 5), 400)


def interval(top, bottom):
    return RESAMPLING.ratio_interval(RESAMPLING.sums(top), RESAMPLING.sums(bottom))


def test_it_covers_a_known_ratio_when_items_of_a_recording_go_together():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        noise = rng.normal(size=(2, 12)).repeat(5, axis=1) + rng.normal(size=(2, 60))
        low, high = interval(1 + noise[0] - 0.5 * noise[1], 2.5 + noise[1])
        covered.append(low < 0.4 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_there_is_none_unless_the_denominator_is_above_zero():
    bottom = np.random.default_rng(0).normal(size=60)
    assert interval(bottom, bottom - bottom.mean() + 0.01) is None
    assert interval(bottom, bottom - 5) is None
    assert interval(bottom + 5, bottom + 5) == (1, 1)
