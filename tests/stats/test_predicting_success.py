"""The study of which measure predicts success."""

import numpy as np
import pytest
from predicting_success import analysis, cloning, publish
from predicting_success.worlds import PixelWorld
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV

from lamaudit.audit.picking import DEFAULT_MEASURES
from lamaudit.data import pixel_world
from lamaudit.measures.headlines import RANKING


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


def test_a_ranking_is_judged_by_its_order_and_its_pick():
    success, runs = np.array([0.2, 0.3, 0.5, 0.6, 0.9]), np.arange(5)
    right = analysis.judge(np.arange(5, 0, -1), success, runs, has_best=True)
    wrong = analysis.judge(np.arange(1, 6), success, runs, has_best=True)
    silent = analysis.judge(np.arange(5, 0, -1), success, runs, has_best=False)
    assert (right.correlation, wrong.correlation) == pytest.approx((1, -1))
    assert (right.lost, wrong.lost, silent.lost) == pytest.approx((0, 0.7, 0.4))
    assert (right.passes, wrong.passes, silent.passes) == (True, False, False)


def test_the_map_from_codes_is_the_ridge_that_leaving_one_out_prefers():
    rng = np.random.default_rng(3)
    codes = rng.normal(size=(12, 5)) + 2
    actions = codes[:, :2] + rng.normal(size=(12, 2))
    expected = RidgeCV(alphas=10.0 ** np.arange(-2, 2.1, 0.5)).fit(codes, actions)
    weights, offset = cloning.ridge(codes, actions)
    assert codes @ weights + offset == pytest.approx(expected.predict(codes))


def test_policies_that_are_rolled_out_together_fare_as_they_would_alone():
    speeds = np.array([[0.0], [0.2], [0.5]])

    def policies(states):
        way = states[:, 2:4] - states[:, :2]
        return speeds * way / np.linalg.norm(way, axis=1, keepdims=True)

    def alone(episode, speed):
        scene = pixel_world.Scene("evaluation", episode)
        for _ in range(pixel_world.FRAMES - 1):
            scene.step(2 * speed * scene.expert_action())
            if scene.solved:
                return True
        return False

    found = [PixelWorld().solved(episode, policies, 3).tolist() for episode in range(20)]
    assert found == [[alone(episode, one) for one in speeds] for episode in range(20)]
    assert 0 < np.mean(found, axis=0)[1] < 1


def test_the_defaults_and_the_measures_on_offer_are_those_that_the_rule_gives():
    study = publish.read_results()
    _, (with_frames, _), (with_features,) = DEFAULT_MEASURES
    assert publish.choices(study) == ("with actions", with_frames, with_features)
    judged = publish.judged_rankings(study)
    predicting = {name for name, one in judged.items() if not analysis.predicts_nothing(one)}
    assert predicting == {*RANKING, "with actions", "without actions"}
