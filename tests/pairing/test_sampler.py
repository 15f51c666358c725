import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamaudit import impostor
from lamaudit.core.errors import InputError
from lamaudit.data.worlds import sequences_dataset
from lamaudit.pairing.pairings import Pairings

WALK = np.cumsum(np.random.default_rng(0).standard_normal((400, 6)), axis=0)


@given(st.integers(1, 12), st.integers(0, 370), st.integers(0, 9), st.booleans())
def test_an_impostor_keeps_away_from_the_successor_the_source_and_its_predecessor(
    gap, t, seed, matched
):
    episode = {"features": WALK} if matched else {"length": len(WALK)}
    drawn = impostor("e", t, gap, seed=seed, **episode)
    assert 0 <= drawn < len(WALK)
    assert min(abs(drawn - frame) for frame in (t - gap, t, t + gap)) >= gap
    assert drawn == impostor("e", np.int64(t), np.int64(gap), seed=seed, **episode)
    assert drawn != impostor("e", t + gap, gap, seed=seed, **episode)


def test_it_draws_from_the_very_candidates_that_the_audit_scores():
    frames = WALK[:100]
    candidates = Pairings(sequences_dataset("windows", frames[None, ::5])).candidates
    for step in (0, 7, 18):
        drawn = {impostor(3, 5 * step, 5, seed=seed, features=frames) for seed in range(30)}
        assert drawn == set(5 * candidates[step])


def test_a_uniform_draw_reaches_every_allowed_frame():
    drawn = {impostor("e", 21, 10, seed=seed, length=90) for seed in range(60)}
    assert drawn == {41, 51, 61, 71, 81}


def test_a_short_episode_has_none():
    assert impostor("e", 2, 5, seed=0, length=9) is None


@pytest.mark.parametrize(
    "episode", [{}, {"length": 7}, {"length": 30, "features": WALK}], ids=["bare", "end", "sizes"]
)
def test_an_impossible_request_is_refused(episode):
    with pytest.raises(InputError):
        impostor("e", 2, 5, seed=0, **episode)
