from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import lamaudit
from lamaudit.policy.arms import (
    ALGEBRA,
    ALGEBRA_DESTROYED,
    ALL_LABELS,
    CODES,
    FEW_LABELS,
    PLAIN,
    PLAIN_DESTROYED,
    PolicyArm,
)
from lamaudit.policy.findings import Reading, policy_findings
from lamaudit.policy.steps import ratio_by_group


def findings(tables):
    success = {arm: dict(enumerate(np.asarray(table, float))) for arm, table in tables.items()}
    return policy_findings(list(tables), success, {}, {"dataset": "toy"}, 0.02)


def coin_flips(rates, seeds=6, episodes=200):
    rng = np.random.default_rng(0)
    return {arm: 1.0 * (rng.random((seeds, episodes)) < rate) for arm, rate in rates.items()}


def test_gains_match_an_independent_calculation():
    rates = {PLAIN: 0.4, ALGEBRA: 0.7, PLAIN_DESTROYED: 0.6, ALGEBRA_DESTROYED: 0.45}
    tables = coin_flips(rates)
    found = findings(tables)
    assert [(one.question, one.verdict, one.primary) for one in found] == [
        ("policy-constraint", "raises", True),
        ("policy-constraint", "lowers", False),
        ("policy-gain-from-pairing", "raises", True),
        ("policy-pairing", "raises", True),
        ("policy-pairing", "lowers", False),
    ]
    rate = {arm: table.mean(1) for arm, table in tables.items()}
    real, destroyed = rate[ALGEBRA] - rate[PLAIN], rate[ALGEBRA_DESTROYED] - rate[PLAIN_DESTROYED]
    assert found[2].seed_interval == pytest.approx(
        stats.ttest_rel(real, destroyed).confidence_interval()
    )
    by_state = (tables[ALGEBRA].mean(0), tables[PLAIN].mean(0))
    states = stats.ttest_rel(*by_state).confidence_interval()
    assert found[0].recording_interval == pytest.approx(states)
    triples = [np.mean(three) for three in combinations(real, 3)]
    assert found[0].details["three_seed_range"] == pytest.approx((min(triples), max(triples)))
    assert (found[0].positive, found[0].sign_p) == (6, 2 / 64)
    assert f"+{100 * real.mean():.1f} points" in found[0].summary
    halves = [np.ptp(one) / 2 for one in (found[0].seed_interval, states)]
    assert found[0].interval == pytest.approx(real.mean() + np.hypot(*halves) * np.array([-1, 1]))
    holm = multipletests([one.details["p"] for one in found], method="holm")[1]
    assert [one.details["holm_p"] for one in found] == pytest.approx(holm)


@pytest.mark.parametrize(
    ("episodes", "seeds", "verdict"),
    [(50, 6, "unresolved"), (20000, 6, "level"), (20000, 1, "unresolved")],
)
def test_equal_arms_are_level_only_when_that_is_shown(episodes, seeds, verdict):
    (found,) = findings(coin_flips({PLAIN: 0.5, ALGEBRA: 0.5}, seeds, episodes))
    assert found.verdict == verdict


@pytest.mark.parametrize("rate", [0, 1])
def test_arms_at_the_floor_or_ceiling_are_not_shown_equal(rate):
    (found,) = findings(coin_flips({PLAIN: rate, ALGEBRA: rate}))
    assert (found.verdict, found.positive) == ("unresolved", 0)


@pytest.mark.parametrize(("seeds", "verdict"), [(2, "unresolved"), (6, "raises")])
def test_seeds_that_tie_are_judged_by_their_signs(seeds, verdict):
    algebra = np.tile(np.arange(50) < 20, (seeds, 1))
    (found,) = findings({PLAIN: np.zeros((seeds, 50)), ALGEBRA: algebra})
    assert (found.verdict, found.details["holm_p"]) == (verdict, 2 / 2**seeds)


def test_a_gain_that_rests_on_one_initial_state_is_unresolved():
    plain, algebra = np.zeros((2, 6, 20))
    algebra[:, 0], algebra[0, 1] = 1, 1
    (found,) = findings({PLAIN: plain, ALGEBRA: algebra})
    assert found.seed_interval[0] > 0
    assert found.verdict == "unresolved"
    assert "more episodes" in found.note


def test_only_seeds_that_both_arms_finished_are_paired():
    success = {PLAIN: {0: np.zeros(2), 2: np.ones(2)}, ALGEBRA: {1: np.zeros(2), 2: np.ones(2)}}
    (found,) = policy_findings([PLAIN, ALGEBRA], success, {}, {}, 0.02)
    assert (found.seeds, found.estimate) == (1, 0)


def test_a_small_consistent_gain_is_level_here_as_in_seeds(tmp_path):
    gains = np.linspace(0.008, 0.012, 6)
    (found,) = findings({PLAIN: np.zeros((6, 50)), ALGEBRA: np.tile(gains[:, None], 50)})
    lines = [f"a,{seed},{gain}\nb,{seed},0\n" for seed, gain in enumerate(gains)]
    (tmp_path / "scores.csv").write_text("arm,seed,score\n" + "".join(lines))
    (same,) = lamaudit.seeds(tmp_path / "scores.csv", compare=("a", "b"), margin=0.02).findings
    assert found.interval[0] > 0
    assert found.interval == pytest.approx(same.interval)
    assert found.verdict == same.verdict == "level"


def false_verdict_rate(seeds, trials):
    """Equal arms, in which each seed and each initial state moves the log odds with SD 0.5."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(trials):
        odds = rng.normal(0, 0.5, (2, seeds, 1)) + rng.normal(0, 0.5, (2, 1, 50))
        plain, algebra = rng.logistic(size=odds.shape) < odds
        wrong += findings({PLAIN: plain, ALGEBRA: algebra})[0].verdict in ("raises", "lowers")
    return wrong / trials


@pytest.mark.parametrize("seeds", [6, 13])
def test_equal_arms_rarely_get_a_verdict_of_a_difference(seeds):
    assert false_verdict_rate(seeds, 400) < 0.05


def test_each_demonstrations_part_of_a_score_gives_the_jackknifes_standard_error():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(5, 65), rng.integers(8, 12, 60))
    bottom = rng.uniform(1, 2, len(group))
    top = bottom * rng.uniform(0, 1, 65)[group]
    values = ratio_by_group(np.stack([top, bottom]), group)
    without = [top[group != one].sum() / bottom[group != one].sum() for one in range(5, 65)]
    assert values.mean() == pytest.approx(top.sum() / bottom.sum())
    assert stats.sem(values) == pytest.approx(np.sqrt(59 * np.var(without)), rel=0.02)


def test_decodability_counts_the_held_out_demonstrations():
    gain = np.linspace(0.04, 0.06, 6)[:, None] + np.array([-0.2, 0.2, -0.1, 0.1])
    scores = {PLAIN: dict(enumerate(0 * gain)), ALGEBRA: dict(enumerate(gain))}
    (found,) = policy_findings([], {}, scores, {}, 0.02)
    assert found.seed_interval[0] > 0
    assert found.recording_interval == pytest.approx(
        stats.ttest_1samp(gain.mean(0), 0).confidence_interval()
    )
    assert found.verdict == "unresolved"


@pytest.mark.parametrize(
    ("reading", "verdicts"),
    [
        (Reading(0.4, 0.9, 0.4, 0.8, 0.35), ["raises", "lowers", "raises"]),
        (Reading(0.4, 0.4, 0.02, -0.1, 0.0), ["raises", "lowers", "raises"]),
        (Reading(0.4, 0.0, 0.4, -0.1, 0.0), ["raises", "unresolved", "unresolved"]),
        (Reading(0.9, 0.9, 0.0, 0.2, 0.0), ["raises", "unresolved", "unresolved"]),
    ],
)
def test_no_verdict_goes_against_a_code_that_the_map_could_not_read(reading, verdicts):
    rng, mine, other = np.random.default_rng(0), *(PolicyArm(CODES, variant=n) for n in "ab")
    rates = {mine: 0.4, other: 0.8, FEW_LABELS: 0.1, ALL_LABELS: 0.9}
    success = {arm: dict(enumerate(rng.random((6, 200)) < rate)) for arm, rate in rates.items()}
    found = policy_findings(list(rates), success, {}, {}, 0.02, {mine: reading})
    primary = [one for one in found if one.primary][:3]
    assert [one.verdict for one in primary] == verdicts
    assert ["could not read a," in one.summary for one in primary] == [
        verdict == "unresolved" for verdict in verdicts
    ]
