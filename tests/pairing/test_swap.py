from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamaudit.data.load import load_dataset
from lamaudit.data.worlds import sequences_dataset, simulate
from lamaudit.pairing.negatives import negative_triples
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import PairingSettings


@st.composite
def awkward_datasets(draw):
    """Short recordings that idle, revisit states and leave gaps between transitions."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    length, distinct = draw(st.integers(3, 14)), draw(st.integers(2, 14))
    dataset = sequences_dataset("awkward", rng.standard_normal((6, max(length, distinct), 3)))
    width = max(length, distinct)
    visits = rng.integers(0, distinct, (6, width)) + width * np.arange(6)[:, None]
    source, target = visits[:, :-1].ravel(), visits[:, 1:].ravel()
    if draw(st.booleans()):
        target = (
            rng.integers(0, distinct, (6, width - 1)) + visits[:, :1] // width * width
        ).ravel()
    return replace(dataset, source=source, target=target)


@given(
    awkward_datasets(),
    st.sampled_from(["matched", "uniform"]),
    st.sampled_from(["pre", "post"]),
    st.integers(1, 3),
    st.integers(0, 1000),
)
def test_every_invariant_of_the_swap(dataset, swap, rule, nearest, realisation):
    pairings = Pairings(dataset, PairingSettings(swap=swap, triple_rule=rule, swap_nearest=nearest))
    target = pairings.draw("destroyed", realisation)
    true_pairs = set(zip(dataset.source, dataset.target, strict=True))
    np.testing.assert_array_equal(target >= 0, pairings.draw("real") >= 0)
    np.testing.assert_array_equal(target, pairings.draw("destroyed", realisation))
    for row in np.flatnonzero(target >= 0):
        source, impostor = dataset.source[row], target[row]
        assert (source, impostor) not in true_pairs
        assert impostor != source
        assert impostor in dataset.target[dataset.recording == dataset.recording[row]]
        assert impostor not in dataset.source[dataset.following == row]
    for pairing in ("real", "destroyed"):
        triples = pairings.triples(pairings.draw(pairing, realisation), pairings.starts())
        for corners in zip(triples.a, triples.b, triples.c, strict=True):
            assert len(set(corners)) == 3
            assert min(corners) >= 0
    assert pairings.dropped().get("transitions with no possible impostor", 0) == (target < 0).sum()


def test_candidates_are_the_nearest_allowed_magnitudes():
    dataset = simulate("exchangeable", recordings=3, frames=20).dataset
    features, candidates = dataset.features.astype(float), Pairings(dataset).candidates
    for row, (source, true) in enumerate(zip(dataset.source, dataset.target, strict=True)):
        own = dataset.recording == dataset.recording[row]
        steps = np.linalg.norm(
            features[dataset.target[own]] - features[dataset.source[own]], axis=1
        )
        guarded = [true, *dataset.source[dataset.following == row]]
        allowed = [
            state
            for state in dataset.target[own]
            if state != source
            and np.linalg.norm(features[guarded] - features[state], axis=1).min()
            > np.median(steps) / 4
        ]
        size = np.linalg.norm(features - features[source], axis=1)
        expected = sorted(allowed, key=lambda state: abs(size[state] - size[true]))[:3]
        assert candidates[row].tolist() == expected


def test_dense_windows_keep_impostors_a_whole_step_away():
    frames = np.cumsum(np.random.default_rng(0).standard_normal((1, 900, 4)), axis=1)
    start = np.arange(890)
    dense = replace(
        sequences_dataset("dense", frames),
        source=start,
        target=start + 10,
        start=1.0 * start,
        end=start + 10.0,
        following=np.where(start + 10 < 890, start + 10, -1),
    )
    target = Pairings(dense).draw("destroyed")
    assert (target >= 0).all()
    assert np.abs(target - dense.target).min() >= 10


def test_realisations_differ_and_use_all_their_choices():
    pairings = Pairings(simulate(recordings=10).dataset)
    draws = np.stack([pairings.draw("destroyed", realisation) for realisation in range(60)])
    assert 0.25 < np.mean(draws[0] == draws[1]) < 0.5
    assert all(len(set(column)) == 3 for column in draws.T)


def test_an_idle_recording_is_dropped_and_counted():
    frames = np.random.default_rng(0).standard_normal((4, 10, 3))
    frames[0] = 1.0
    pairings = Pairings(sequences_dataset("idle", frames))
    assert pairings.dropped() == {"transitions with no possible impostor": 9}


def test_the_rule_follows_the_windows():
    chained = simulate(recordings=4).dataset
    assert Pairings(chained).rule == "post"
    even = np.flatnonzero(chained.start % 2 == 0)
    apart = replace(
        chained,
        **{name: getattr(chained, name)[even] for name in ("source", "target", "start", "end")},
        following=np.where(chained.start[even] < 22, np.arange(len(even)) + 1, -1),
    )
    pairings = Pairings(apart)
    triples = pairings.triples(apart.target, pairings.starts()[:1])
    assert (pairings.rule, *triples.a, *triples.b, *triples.c) == ("pre", 0, 2, 3)


@pytest.mark.parametrize("kind", ["redrawn", "matched"])
def test_negatives_keep_no_true_pair_that_they_should_not(kind):
    pairings = Pairings(simulate(recordings=10).dataset)
    real = pairings.triples(pairings.draw("real"), pairings.starts("train"))
    a, b, c = negative_triples(pairings, real, kind, 0).T
    # In a simulated world, states that follow each other have consecutive numbers.
    assert np.abs(np.stack([c - b, c - a])).min() > 1
    assert (b - a == 1).all() if kind == "matched" else np.abs(b - a).min() > 1


def test_nothing_is_dropped_from_the_robot_features(shared_data):
    pairings = Pairings(load_dataset(shared_data / "cr5_features.npz"))
    assert pairings.dropped() == {}
    assert len(pairings.starts()) == 1757 - 81
