from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge as Oracle
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.preprocessing import StandardScaler

from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.probes import Probe, ProbeData
from lamaudit.measures.fitting.ridge import PENALTIES, JointRidge, Ridge
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions, Labels
from lamaudit.pairing.pairings import Pairings

WORLD = simulate("exchangeable", recordings=40, frames=12, nuisance=120)
PAIRINGS = Pairings(WORLD.dataset)
Q = WORLD.controllable


def split(rows):
    return dict(zip(("train", "val", "test"), np.split(rows, 3), strict=True))


def probed(code, pairings=PAIRINGS):
    probe = Probe(Samples(pairings))
    return probe.score(Codes(probe.pairs(), code(*probe.pairs().T)))


def values(code):
    return {row.measure: row.value for row in probed(code).rows}


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_equals_scikit_learn(width):
    rng = np.random.default_rng(width)
    x = rng.standard_normal((150, width)) * rng.uniform(0.1, 9, width)
    y = x[:, :3] + 4 * rng.standard_normal((150, 3))
    scaled = StandardScaler().fit(x[:50]).transform(x)
    for penalty, fit in zip(
        PENALTIES[::6], Ridge(split(x)).fits(y[:50], PENALTIES[::6]), strict=True
    ):
        oracle = Oracle(alpha=50 * penalty).fit(scaled[:50], y[:50])
        np.testing.assert_allclose(fit("test"), oracle.predict(scaled[100:]), atol=1e-6)


def test_a_joint_fit_is_a_ridge_with_one_penalty_for_each_block():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((150, 9))
    x[:, :2] += x[:, 3:5]
    y = x[:, :4] + rng.standard_normal((150, 4))
    fits = JointRidge(Ridge(split(x[:, :3])), Ridge(split(x[:, 3:]))).fits(y[:50])
    penalties = np.repeat([0.01, 1.0], [3, 6])
    scaled = StandardScaler().fit(x[:50]).transform(x) / np.sqrt(penalties)
    expected = Oracle(alpha=50).fit(scaled[:50], y[:50]).predict(scaled[100:])
    assert sum(np.allclose(fit("test"), expected) for fit in fits) == 1


def test_scores_equal_scikit_learn():
    rng = np.random.default_rng(0)
    action = rng.standard_normal((150, 4)) * [1, 5, 0, 1]
    true = action[100:, [0, 1, 3]]
    guess = true + rng.standard_normal((50, 3))
    for standardise, unit in ((False, 1), (True, action[:, [0, 1, 3]].std(axis=0))):
        top, total = Actions(split(action), (), standardise).explained("test", guess).sum(axis=1)
        expected = r2_score(true / unit, guess / unit, multioutput="variance_weighted")
        assert top / total == pytest.approx(expected)
    names = np.array(["common", "rare", "usual"])
    label = names[action[:, [0, 1, 3]].argmax(axis=1)]
    right, total = Labels(split(label)).explained("test", guess).sum(axis=1)
    expected = balanced_accuracy_score(label[100:], names[guess.argmax(axis=1)])
    assert right / total == pytest.approx(expected)


def test_each_action_dimension_that_varies_has_its_own_score():
    pairings = Pairings(replace(WORLD.dataset, action=WORLD.dataset.action * [1, 5, 0, 1]))
    found = {
        row.measure: row.value for row in probed(lambda a, b: (Q[b] - Q[a])[:, 1:2], pairings).rows
    }
    assert "action_r2_code[q2]" not in found
    assert (found["action_r2_code[q0]"], found["action_r2_code[q1]"]) == pytest.approx(
        (0, 1), abs=0.05
    )
    assert found["action_r2_code"] == pytest.approx(25 / 27, abs=0.03)
    assert found["action_r2_standardised_code"] == pytest.approx(1 / 3, abs=0.08)


def test_a_nearly_constant_column_does_not_blow_up_and_a_small_one_still_counts():
    def code(a, b):
        rng = np.random.default_rng(0)
        pixels = 1e-4 * rng.standard_normal((len(a), 30))
        seen_in_test = (WORLD.dataset.state_recording[a] >= 30) & (a % 40 == 0)
        pixels[seen_in_test, 0] = 1
        return np.hstack([1e-6 * (Q[b] - Q[a] + rng.standard_normal((len(a), 4))), pixels])

    assert values(code)["action_r2_code"] == pytest.approx(2 / 3, abs=0.12)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_the_source_costs_a_code_nothing_in_any_units(unit):
    found = values(lambda a, b: unit * (Q[b] - Q[a]))
    assert found["action_r2_standardised_code_and_source"] > 0.999


def test_an_idle_code_costs_the_source_nothing():
    found = values(lambda a, b: np.random.default_rng(0).standard_normal((len(a), 64)))
    assert found["action_r2_standardised_source"] > 0.2
    assert found["action_r2_standardised_gain"] == 0


def test_a_copy_of_the_target_gives_the_action_only_with_the_source():
    scores = probed(lambda a, b: Q[b])
    found = {row.measure: row.value for row in scores.rows}
    assert found["action_r2_code"] == pytest.approx(0.5, abs=0.1)
    assert found["action_r2_code_and_source"] > 0.99
    top, total = scores.items["action_r2_gain"].sum(axis=1)
    assert top / total == pytest.approx(
        found["action_r2_code_and_source"] - found["action_r2_source"]
    )


def test_the_probe_from_the_source_is_fitted_once(monkeypatch):
    pairings, fitted, alone = Pairings(WORLD.dataset), [], ProbeData.alone
    monkeypatch.setattr(ProbeData, "alone", lambda *args: fitted.append(1) or alone(*args))
    for _ in range(3):
        probed(lambda a, b: Q[b], pairings)
    assert len(fitted) == 3 + 1
