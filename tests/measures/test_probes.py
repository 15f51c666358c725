from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as Oracle
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.preprocessing import StandardScaler

from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.probes import LinearProbes
from lamaudit.measures.fitting import network
from lamaudit.measures.fitting.probe import Probe
from lamaudit.measures.fitting.ridge import PENALTIES, JointRidge, Ridge, principal_axes
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions, Labels
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.settings import QuerySettings

WORLD = simulate("exchangeable", recordings=40, frames=12, nuisance=120)
PAIRINGS = Pairings(WORLD.dataset)
Q = WORLD.controllable


def split(rows):
    return dict(zip(("train", "val", "test"), np.split(rows, 3), strict=True))


def probed(code, pairings=PAIRINGS):
    probe = LinearProbes(Samples(pairings))
    return probe.score(Codes(probe.pairs(), code(*probe.pairs().T)))


def values(code):
    return {row.measure: row.value for row in probed(code).rows}


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_equals_scikit_learn(width):
    rng = np.random.default_rng(width)
    x = rng.standard_normal((150, width)) * rng.uniform(0.1, 9, width)
    y = x[:, :3] + 4 * rng.standard_normal((150, 3))
    scaled = StandardScaler().fit(x[:50]).transform(x)
    fits = Ridge(split(x), by_column=True).fits(y[:50])
    for penalty, fit in list(zip(PENALTIES, fits, strict=True))[::6]:
        oracle = Oracle(alpha=50 * penalty).fit(scaled[:50], y[:50])
        np.testing.assert_allclose(fit("test"), oracle.predict(scaled[100:]), atol=1e-6)


def test_a_joint_fit_is_a_ridge_with_one_penalty_for_each_block():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((150, 9))
    x[:, :2] += x[:, 3:5]
    y = x[:, :4] + rng.standard_normal((150, 4))
    fits = JointRidge(*(Ridge(split(part), by_column=True) for part in np.hsplit(x, [3]))).fits(
        y[:50]
    )
    penalties = np.repeat([0.01, 1.0], [3, 6])
    scaled = StandardScaler().fit(x[:50]).transform(x) / np.sqrt(penalties)
    expected = Oracle(alpha=50).fit(scaled[:50], y[:50]).predict(scaled[100:])
    assert sum(np.allclose(fit("test"), expected) for fit in fits) == 1


def test_scores_equal_scikit_learn():
    rng = np.random.default_rng(0)
    action = rng.standard_normal((150, 4)) * [1, 5, 0, 1]
    true = action[100:, [0, 1, 3]]
    guess = true + rng.standard_normal((50, 3))
    # A probe predicts in units that the test split has no part in.
    of_fit, of_all = (action[:end, [0, 1, 3]].std(axis=0) for end in (100, 150))
    for kind, fitted, unit in ((Actions, 1, 1), (Actions.standardised, of_fit, of_all)):
        top, total = kind(split(action), ()).explained("test", guess / fitted).sum(axis=1)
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
    assert found["probe_linear_code_and_source"] > 0.999


def test_an_idle_code_costs_the_source_nothing():
    found = values(lambda a, b: np.random.default_rng(0).standard_normal((len(a), 64)))
    assert found["probe_linear_source"] > 0.2
    assert found["probe_linear_code_and_source"] > found["probe_linear_source"] - 0.02


def test_a_copy_of_the_target_gives_the_action_only_with_the_source():
    found = values(lambda a, b: Q[b])
    assert found["action_r2_code"] == pytest.approx(0.5, abs=0.1)
    assert found["probe_linear_code_and_source"] > 0.99


def test_the_networks_gradient_equals_torchs():
    rng, sizes = np.random.default_rng(0), [3, 5, 5, 2]
    parameters, x, y = (rng.standard_normal(shape) for shape in [(2, 50), (2, 7, 3), (2, 7, 2)])
    gradient = np.zeros_like(parameters)
    layers, gradients = (network.layers_of(one, sizes) for one in (parameters, gradient))
    network.backpropagate(layers, x, y, gradients)
    leaf = torch.tensor(parameters, requires_grad=True)
    hidden = torch.tensor(x)
    for matrix in network.layers_of(leaf, sizes):
        predicted = hidden @ matrix
        hidden = predicted.relu()
    (0.5 * ((predicted - torch.tensor(y)) ** 2).sum()).backward()
    np.testing.assert_allclose(gradient, leaf.grad, atol=1e-9)


def test_a_blend_has_the_weights_of_the_truth_and_falls_back_on_the_mean():
    one, other, idle = np.random.default_rng(0).standard_normal((3, 900, 2))
    guesses = [{at: rows[None] for at, rows in split(each).items()} for each in (one, other, idle)]
    wanted = split(0.7 * one + 0.3 * other)
    probe = Probe(wanted)
    np.testing.assert_allclose(probe.blend(guesses)["test"][0], wanted["test"], atol=1e-4)
    astray = {at: 50 * rows for at, rows in guesses[2].items()}
    assert r2_score(wanted["test"], probe.blend([astray])["test"][0]) > -0.05


def test_wild_test_inputs_cost_the_probe_little():
    x = np.random.default_rng(0).standard_normal((900, 3))
    wanted, x[-2:] = split(x.copy()), 1e6
    found = Probe(wanted).ridge(Ridge(split(x)))["test"][0]
    assert r2_score(wanted["test"], found) > 0.8


def test_the_leading_axes_of_a_large_matrix_are_the_exact_ones(monkeypatch):
    rows = np.random.default_rng(0).standard_normal((60, 50)) * 0.7 ** np.arange(50)
    exact = principal_axes(rows)[0]
    monkeypatch.setattr("lamaudit.measures.fitting.ridge._EXACT_AXES", 20)
    monkeypatch.setattr("lamaudit.measures.fitting.ridge._LEADING_AXES", 16)
    found = principal_axes(rows)[0]
    assert len(found) == 16 and found[:8] == pytest.approx(exact[:8], rel=1e-4)


def test_probes_get_more_training_pairs_than_the_triples_unless_only_those_are_limited():
    def sizes(**given):
        samples = Samples.of(PAIRINGS, QuerySettings(**given))
        return [len(samples.probed(split)) for split in ("train", "val")]

    every = len(WORLD.dataset.transitions_in("train"))
    assert sizes(max_triples=20) == [20, 20]
    assert sizes(max_triples=20, max_pairs=120) == [120, 30]
    assert sizes(max_triples=20, max_pairs=5000)[0] == every
    assert QuerySettings().max_pairs == 5000


def test_pixels_that_all_move_in_a_few_test_pairs_do_not_sink_the_papers_probe():
    def code(a, b):
        rng = np.random.default_rng(0)
        pixels = np.tile(Q[b] - Q[a], 10) + rng.standard_normal((len(a), 40))
        in_test = WORLD.dataset.recording_split[WORLD.dataset.state_recording[a]] == "test"
        pixels[in_test & (a % 20 == 0)] += 50 * rng.choice([0.2, 1], 40)
        return pixels

    assert values(code)["action_r2_code"] > 0.3
