import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy import stats

from lamaudit.core.results import Scores
from lamaudit.data.worlds import sequences_dataset, simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.succession.win_rates import COVERAGE, RESIDUAL, STATISTICS, Succession
from lamaudit.questions.succession import FEATURES, succession_finding
from lamaudit.questions.succession_gains import gains, verdict


def cell(adjacency, direction=0.5):
    """A cell with these win rates in each test recording, on every statistic."""
    items = {COVERAGE: np.array([400, 300, 200, 200])}
    for task, rate in (("succession", adjacency), ("direction", direction)):
        tally = np.full((len(adjacency), 2, 2), 10.0)
        tally[:, 0] *= np.reshape(rate, (-1, 1))
        items |= {f"{task}_{name}": tally for name in (*STATISTICS, RESIDUAL)}
    return Scores(items=items)


def arms(rng, gain, by_seed=0.005, by_recording=0.01, seeds=6, recordings=12, twin=0.5):
    shared = rng.normal(0, by_recording, recordings)
    real = [cell(twin + gain + shared + rng.normal(0, by_seed)) for _ in range(seeds)]
    return real, [[cell(np.full(recordings, twin))]] * seeds


def find(real, twins, references=None, **options):
    """By default, the untrained model is no better than the twin."""
    references = references or {"untrained": [cells[0] for cells in twins]}
    finding = succession_finding(real, twins, references, key={}, subject="a model", **options)
    json.dumps(asdict(finding), allow_nan=False)
    return finding


@pytest.mark.parametrize(
    ("world", "expected", "words"),
    [
        ({"gain": 0.2}, "learned", "not action content"),
        ({"gain": 0.0}, "not-learned", ""),
        ({"gain": 0.0, "twin": 0.8}, "not-learned", "codes do carry a cue"),
        ({"gain": 0.05, "by_seed": 0.1}, "unresolved", "more seeds would help"),
        ({"gain": 0.05, "by_recording": 0.15}, "unresolved", "more recordings would help"),
        ({"gain": 0.2, "seeds": 1}, "unresolved", "so few seeds"),
        ({"gain": 0.2, "recordings": 1}, "unresolved", "so few test recordings"),
        ({"gain": -0.2, "twin": 0.7}, "unresolved", "scores higher"),
        ({"gain": 0.2, "twin": 0.3}, "unresolved", "not clearly above chance"),
    ],
)
def test_every_verdict(world, expected, words):
    finding = find(*arms(np.random.default_rng(0), **world))
    assert finding.verdict == expected
    assert words in finding.note


def test_one_poor_realisation_does_not_earn_learned():
    real, _ = arms(np.random.default_rng(0), 0.2)

    def against(*rates):
        twins = [[cell(np.full(12, rate)) for rate in rates]] * len(real)
        return find(real, twins, {"untrained": [cell(np.full(12, 0.5))] * len(real)})

    assert against(0.5, 0.51, 0.52).verdict == "learned"
    assert against(0.5, 0.72, 0.72).verdict == "unresolved"


def test_a_worse_twin_does_not_earn_learned():
    real, twins = arms(np.random.default_rng(0), 0.098, twin=0.59)
    finding = find(real, twins, {"untrained": [cell(np.full(12, 0.671))] * 6})
    assert finding.verdict == "unresolved"
    assert "no gain that matters over its untrained self" in finding.note
    finding = find(real, twins, {FEATURES: []})
    assert finding.verdict == "unresolved"
    assert "needs the untrained model" in finding.note


def with_rate(cells, statistic, rate):
    name = f"succession_{statistic}"
    return [Scores(items=one.items | {name: cell(np.full(12, rate)).items[name]}) for one in cells]


def test_a_reversed_statistic_stops_learned():
    real, twins = arms(np.random.default_rng(0), 0.27)
    twins = [with_rate(cells, "mlp", 0.8) for cells in twins]
    finding = find(real, twins)
    assert (finding.verdict, finding.details["reversed"]) == ("unresolved", ["mlp"])
    assert "its linear probe picks" in finding.summary
    assert "The MLP probe is reversed" in finding.summary


def test_a_reversed_additivity_error_qualifies_or_stops_learned():
    real, twins = arms(np.random.default_rng(0), 0.2)
    slightly = find(with_rate(real, "additivity", 0.4), twins)
    assert slightly.verdict == "learned"
    assert "though its additivity error points the other way" in slightly.summary
    real = with_rate(real, "additivity", 0.2)
    assert find(real, twins).verdict == "unresolved"
    assert find(real, twins, statistics=("linear", "mlp")).verdict == "learned"


def test_the_rates_in_the_sentence_add_up():
    finding = find([cell(np.full(8, 0.7004))] * 6, [[cell(np.full(8, 0.5006))]] * 6)
    assert "70.0% of the time, against 50.1%" in finding.summary
    assert "(+19.9 points)" in finding.summary


def test_the_seed_interval_allows_for_three_statistics():
    finding = find(*arms(np.random.default_rng(0), 0.2))
    by_seed = finding.details["statistics"]["linear"]["by_seed"]
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval(1 - 0.05 / 3)
    assert finding.seed_interval == pytest.approx(tuple(expected))


def test_realisations_are_averaged_and_are_not_seeds():
    real = [cell(np.full(8, 0.9))] * 3
    finding = find(real, [[cell(np.full(8, rate)) for rate in (0.5, 0.6, 0.7)]] * 3)
    assert (finding.seeds, finding.estimate) == (3, pytest.approx(0.3))


def test_direction_is_reported_apart_from_adjacency():
    chance = np.full(8, 0.5)
    finding = find([cell(chance, direction=0.9)] * 6, [[cell(chance)]] * 6)
    assert (finding.verdict, finding.details["direction"]["verdict"]) == ("not-learned", "learned")


@pytest.mark.parametrize(("gain", "wrong"), [(0.0, "learned"), (0.05, "not-learned")])
def test_wrong_verdicts_are_rare_at_the_edge_of_each_claim(gain, wrong):
    rng = np.random.default_rng(1)
    worlds = (arms(rng, gain, 0.02, 0.03, recordings=6, twin=0.7) for _ in range(200))
    untrained = [cell(np.full(6, 0.5))] * 6
    said = [verdict(gains(*world, "succession", untrained), 0.05)[0] for world in worlds]
    assert said.count(wrong) <= 10


def difference_code(dataset):
    measure = Succession(dataset)
    pairs = measure.pairs()
    return measure, measure.score(Codes(pairs, np.diff(dataset.features[pairs], axis=1)))


def test_identical_twins_did_not_learn():
    measure, scores = difference_code(simulate("exchangeable").dataset)
    finding = find([scores] * 6, [[scores]] * 6, {FEATURES: [measure.on_features()]})
    assert (finding.verdict, finding.details["direction"]["verdict"]) == ("not-learned",) * 2
    assert finding.seed_interval == finding.recording_interval == (0, 0)
    assert "no clear cue in the input features" in finding.note


def test_a_missed_cue_is_told_from_an_absent_one():
    measure, scores = difference_code(simulate("clock", nuisance=0).dataset)
    blind = measure.score(Codes(measure.pairs(), np.ones((len(measure.pairs()), 2))))
    references = {FEATURES: [measure.on_features()], "untrained": [scores] * 6}
    finding = find([blind] * 6, [[blind]] * 6, references)
    assert "The data holds a cue that the codes do not show" in finding.note
    assert set(finding.details["references"]) == {FEATURES, "untrained"}


def test_a_model_without_a_twin_is_never_called_learned():
    finding = find([cell(np.random.default_rng(0).normal(0.9, 0.02, 12))], [])
    assert (finding.verdict, finding.details["direction"]["verdict"]) == ("not-tested",) * 2
    assert 0.85 < finding.recording_interval[0] < finding.estimate < finding.recording_interval[1]
    assert "which is above chance" in finding.summary


def test_too_few_impostors():
    """On a straight line every other frame is at least twice as far as the successor."""
    line = np.arange(24.0)[:, None] + np.zeros((20, 24, 2))
    _, scores = difference_code(sequences_dataset("line", line))
    finding = find([scores] * 6, [[scores]] * 6)
    assert (finding.verdict, finding.details["coverage"]) == ("not-tested", 0)
    assert "0 have an impostor" in finding.note
    assert finding.details["direction"]["statistics"]["linear"]["rate"] == 1
    assert find([], []).verdict == "not-tested"


def test_a_gain_in_additivity_alone_stops_not_learned_for_a_model_without_the_loss():
    real, twins = arms(np.random.default_rng(0), 0.0, twin=0.55)
    assert find(real, twins, statistics=("linear", "mlp")).verdict == "not-learned"
    real = with_rate(with_rate(real, "additivity", 0.75), RESIDUAL, 0.75)
    assert find(real, twins, statistics=("linear", "mlp")).verdict == "learned"
