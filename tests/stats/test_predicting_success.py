"""The study of which measure predicts success: its statistics, and the figures that it ships."""

import json

import numpy as np
import pytest
from predicting_success import analysis, publish
from scipy.stats import spearmanr

from lamaudit.audit.picking import DEFAULT_MEASURES
from lamaudit.report.audit import predicting


def shipped():
    return json.loads(predicting.FIGURES_FILE.read_text(encoding="utf-8"))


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


def test_a_measure_s_favourite_follows_its_direction():
    success = [0.2, 0.3, 0.5, 0.6, 0.9]
    models = [{"run": at, "error": at, "success": one} for at, one in enumerate(success)]
    assert analysis.judge(models, "error", 1)["success_lost"] == 0
    lower = analysis.judge(models, "error", -1)
    assert (lower["correlation"], lower["success_lost"]) == (-1, 0.7)


def test_the_shipped_figures_follow_from_the_table_of_models():
    expected = publish.figures(publish.read_models())
    found = shipped()
    assert found["settings"] == expected["settings"]
    assert found["measures"].keys() == expected["measures"].keys()
    for measure, by_setting in expected["measures"].items():
        for setting, one in by_setting.items():
            for part, value in one.items():
                assert found["measures"][measure][setting][part] == pytest.approx(value, abs=2e-3)


def test_a_measure_that_the_study_chose_is_a_default_if_another_setting_confirmed_it():
    study = shipped()
    others = [one["name"] for one in study["settings"] if not one["chooses"]]
    for measure in study["chosen"]:
        confirmed = any(study["measures"][measure][name]["interval"][0] > 0 for name in others)
        assert any(measure in group for group in DEFAULT_MEASURES) == confirmed
