"""Real and simulated features, with a truth planted or removed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lamaudit.core.arrays import Mask
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import load_dataset
from lamaudit.data.worlds import simulate

from .case import World

COMPONENTS = 24
PLANTED = 4
"""A planted coordinate takes this many columns, ahead of the real features."""
NUISANCE = 8
"""A nuisance takes this many columns, behind all others."""
RECORDINGS, FRAMES, WIDTH = 80, 24, 8


def real_features(path: str, whole: bool = False) -> Dataset:
    """A features file, of mean variance one: ``whole``, or its leading principal components."""
    dataset = load_dataset(path)
    assert dataset.features is not None
    centred = dataset.features - dataset.features.mean(axis=0, dtype=np.float64)
    if not whole:
        centred = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -COMPONENTS - 1 : -1]
    return replace(dataset, features=(centred / centred.std()).astype(np.float32))


def with_transitions(dataset: Dataset, keep: Mask) -> Dataset:
    """Some of the transitions, which must hold those that follow them."""
    columns = ("source", "target", "start", "end", "following", "action", "label")
    kept = {name: rows[keep] for name in columns if (rows := getattr(dataset, name)) is not None}
    renumbered = np.append(np.cumsum(keep) - 1, -1)
    return replace(dataset, **kept | {"following": renumbered[kept["following"]]})


def add_distractor(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Put the leading features of another recording behind each one's own.

    It plays from a random frame, forwards and backwards, so it tells nothing of the action.
    """
    assert dataset.features is not None
    lengths = np.bincount(dataset.state_recording)
    first, own = np.cumsum(lengths) - lengths, dataset.state_recording
    others = rng.choice(np.flatnonzero(lengths > 1), len(lengths))[own]
    span = lengths[others] - 1
    time = np.arange(len(own)) - first[own] + rng.integers(10**6, size=len(lengths))[own]
    shown = first[others] + np.abs(time % (2 * span) - span)
    distractor = dataset.features[shown, :NUISANCE]
    return replace(dataset, features=np.hstack([dataset.features, distractor]))


def permute_frames(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Shuffle the states of each recording, so that there is no order left to learn."""
    assert dataset.features is not None
    order = np.lexsort((rng.random(len(dataset.features)), dataset.state_recording))
    return replace(dataset, features=dataset.features[order])


def plant_action(dataset: Dataset, rng: np.random.Generator, memory: float = 0.8) -> Dataset:
    """Put a controlled coordinate q ahead of the features. The action is its change.

    ``q' = memory q + noise`` has variance one, so the source tells a little of the action.
    """
    assert dataset.features is not None
    q = rng.standard_normal((len(dataset.features), PLANTED))
    for source, target in zip(dataset.source, dataset.target, strict=True):
        q[target] = memory * q[source] + np.sqrt(1 - memory**2) * q[target]
    return replace(
        dataset,
        features=np.hstack([q, dataset.features]).astype(np.float32),
        action=q[dataset.target] - q[dataset.source],
        action_names=tuple(f"q{column}" for column in range(PLANTED)),
    )


def plant_rescaled_action(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """As ``plant_action``, with the first dimension in units a hundred times smaller."""
    planted = plant_action(dataset, rng)
    return replace(planted, action=planted.action * np.r_[100, np.ones(PLANTED - 1)])


def plant_turn(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Put a coordinate ahead of the features that turns by a fixed rotation, with some noise."""
    assert dataset.features is not None
    q = rng.standard_normal((len(dataset.features), PLANTED))
    turn = np.roll(np.eye(PLANTED), 1, axis=1) * np.r_[-1, np.ones(PLANTED - 1)]
    for source, target in zip(dataset.source, dataset.target, strict=True):
        q[target] = 0.9 * q[source] @ turn + np.sqrt(1 - 0.9**2) * q[target]
    return replace(dataset, features=np.hstack([2 * q, dataset.features]).astype(np.float32))


def _simulated(dynamics: str, seed: int, **sizes: float) -> Dataset:
    return simulate(dynamics, recordings=RECORDINGS, frames=FRAMES, seed=seed, **sizes).dataset


AS_RECORDED = World("as recorded")
# With uniform impostors, destroyed triples are then as hard as real ones.
PERMUTED = World("frames permuted", permute_frames, settings={"swap": "uniform"})
PLANTED_ACTION = World("planted action", plant_action)
RESCALED_ACTION = World("rescaled action", plant_rescaled_action)
PLANTED_TURN = World("planted turn", plant_turn)
RANDOM_WALK = World(
    "random walk", simulate=partial(_simulated, "random-walk", controllable=WIDTH, nuisance=0)
)
CONTROLLED = World(
    "controlled", simulate=partial(_simulated, "controlled", controllable=PLANTED, nuisance=0)
)
