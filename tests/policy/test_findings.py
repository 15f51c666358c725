from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from lamaudit.policy.findings import (
    ALGEBRA,
    ALGEBRA_DESTROYED,
    PLAIN,
    PLAIN_DESTROYED,
    policy_findings,
)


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
    assert found[0].details["episode_interval"] == pytest.approx(
        stats.ttest_rel(*by_state).confidence_interval()
    )
    triples = [np.mean(three) for three in combinations(real, 3)]
    assert found[0].details["three_seed_range"] == pytest.approx((min(triples), max(triples)))
    assert (found[0].positive, found[0].sign_p) == (6, 2 / 64)
    assert f"+{100 * real.mean():.1f} points" in found[0].summary
    plain = [stats.ttest_1samp(one.details["values"], 0).pvalue for one in found]
    holm = multipletests(plain, method="holm")[1]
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
