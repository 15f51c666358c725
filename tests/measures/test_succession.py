from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from lamaudit.data.worlds import sequences_dataset, simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.fitting.classifiers import Examples, fit_linear, ranking_gradient, whitener
from lamaudit.measures.settings import SuccessionSettings
from lamaudit.measures.succession.comparisons import PairedComparison, win_rate
from lamaudit.measures.succession.impostors import find_impostors
from lamaudit.measures.succession.win_rates import Succession


def rates(scores):
    return {row.measure: row.value for row in scores.rows}


def score(dataset, code):
    measure = Succession(dataset)
    pairs = measure.pairs()
    return measure.score(Codes(pairs, code(*dataset.features[pairs.T])))


def impostors(dataset, seed=0):
    chosen, rng = np.arange(len(dataset.source)), np.random.default_rng(seed)
    return find_impostors(dataset, dataset.features, chosen, 0.15, rng)


@settings(max_examples=8)
@given(st.sampled_from(["random-walk", "clock", "exchangeable"]), st.integers(0, 99))
def test_impostors_against_a_plain_search(dynamics, seed):
    dataset = simulate(dynamics, recordings=3, frames=16, seed=seed).dataset
    owner, state, weight = impostors(dataset, seed)
    features = dataset.features.astype(float)
    for row, (source, target) in enumerate(zip(dataset.source, dataset.target, strict=True)):
        distance = np.linalg.norm(features - features[source], axis=1)
        others = set(dataset.target[dataset.recording == dataset.recording[row]])
        others -= {source - 1, source, target}
        ratios = {other: distance[other] / distance[target] for other in others}
        for side, (low, high) in enumerate([(0.85, 1), (1, 1.15)]):
            allowed = {other for other, ratio in ratios.items() if low <= ratio <= high}
            found = set(state[(owner == row) & (weight[:, side] > 0)])
            assert found <= allowed
            assert len(found) == min(2, len(allowed))
            assert weight[owner == row, side].sum() == bool(allowed)


def test_overlapping_windows_offer_no_near_copy_of_the_successor_or_predecessor():
    chained = simulate("random-walk", recordings=1, frames=200, nuisance=0).dataset
    start = np.arange(190)
    dense = replace(chained, source=start, target=start + 10, start=start * 1.0, end=start + 10.0)
    owner, state, _ = impostors(dense)
    assert np.abs(state - dense.source[owner]).min() == 15


@pytest.mark.parametrize("sign", [1, -1])
def test_distance_alone_scores_one_half(sign):
    dataset = simulate("random-walk", nuisance=0).dataset
    owner, state, weight = impostors(dataset)
    source, target = dataset.features[[dataset.source[owner], dataset.target[owner]], :]
    lead = np.linalg.norm(dataset.features[state] - source, axis=1)
    lead -= np.linalg.norm(target - source, axis=1)
    assert np.average(lead > 0, weights=weight.sum(axis=1)) > 0.52
    contest = PairedComparison(state, state, weight, dataset.group[owner])
    assert win_rate(contest.win_counts(sign * lead)) == pytest.approx(0.5, abs=1e-3)


def test_each_probe_finds_its_kind_of_cue():
    noise = np.random.default_rng(0).normal(size=(60, 24, 4))
    frames = noise + np.arange(24)[:, None] * [0.5, 0, 0, 0]
    drift = rates(score(sequences_dataset("drift", frames), lambda a, b: b - a))
    assert drift["direction_linear"] > 0.6
    clock = simulate("clock", nuisance=0).dataset
    turn = rates(score(clock, lambda a, b: np.hstack([a, b])))
    assert turn["succession_mlp"] > 0.95
    assert turn["direction_mlp"] > 0.95
    assert turn["direction_linear"] < 0.6
    assert rates(Succession(clock).on_features())["succession_mlp"] > 0.95


def test_additivity_finds_a_code_that_composes_on_true_triples_alone():
    dataset = simulate("exchangeable").dataset
    measure = Succession(dataset)
    pairs = measure.pairs()
    values = np.diff(dataset.features[pairs], axis=1)[:, 0]
    exact = rates(measure.score(Codes(pairs, values)))
    assert exact["succession_additivity"] == exact["direction_additivity"] == 0.5
    assert exact["succession_mlp"] == pytest.approx(0.5, abs=0.05)
    broken = ~np.isin(pairs[:, 1] - pairs[:, 0], [1, 2])
    values[broken] = np.random.default_rng(0).normal(size=values[broken].shape)
    found = rates(measure.score(Codes(pairs, values)))
    assert found["succession_additivity"] == found["direction_additivity"] == 1


@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_constant_code_ties_everywhere(constant):
    found = rates(score(simulate().dataset, lambda a, b: np.full((len(a), 2, 3), constant)))
    del found["succession_coverage"]
    assert list(found.values()) == [0.5] * 6


def test_test_recordings_do_not_reach_the_probes():
    """Where the test recordings run backwards, a probe that never saw them must be wrong."""
    frames = simulate("clock", nuisance=0).dataset.features.reshape(80, 24, 2).copy()
    frames[60:] = frames[60:, ::-1]
    found = rates(score(sequences_dataset("turned", frames), lambda a, b: np.hstack([a, b])))
    assert found["direction_mlp"] < 0.05


def test_the_work_is_bounded_and_repeatable():
    frames = np.random.default_rng(0).normal(size=(4, 25_000, 2))
    dataset, few = sequences_dataset("long", frames), SuccessionSettings(succession_transitions=100)
    pairs = Succession(dataset, settings=few).pairs()
    assert 600 < len(pairs) <= 100 * (2 * 6 + 14)
    np.testing.assert_array_equal(pairs, Succession(dataset, settings=few).pairs())


def test_the_linear_probe_is_ridge_regression():
    rng = np.random.default_rng(0)
    true, false, weight = rng.normal(0.3, 1, (50, 4)), rng.normal(size=(50, 4)), rng.random(50)
    weight /= weight.sum()
    oracle = Ridge(0.1, fit_intercept=False).fit(true - false, np.ones(50), weight)
    np.testing.assert_allclose(
        fit_linear(Examples(true, false, weight), None)(true), oracle.predict(true)
    )


def test_the_mlp_gradient_matches_autograd():
    rng = np.random.default_rng(0)
    parameters, inputs = rng.normal(size=(5, 7)), rng.normal(size=(12, 3))
    tracked = torch.tensor(parameters, requires_grad=True)
    scores = torch.relu(torch.tensor(inputs) @ tracked[:3] + tracked[3]) @ tracked[4]
    torch.nn.functional.softplus(scores[6:] - scores[:6]).mean().backward()
    np.testing.assert_allclose(ranking_gradient(parameters, inputs), tracked.grad, atol=1e-8)


def test_a_wide_code_is_whitened_on_its_leading_axes():
    rng = np.random.default_rng(0)
    sample = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 100)) + 5
    np.testing.assert_allclose(np.cov(whitener(sample, 4)(sample).T), np.eye(4), atol=0.01)
