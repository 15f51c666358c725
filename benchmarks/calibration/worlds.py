"""Real and simulated features, with a truth planted or removed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import load_dataset
from lamaudit.data.worlds import sequences_dataset, simulate

from .case import World

COMPONENTS = 24
PLANTED = 4
"""A planted coordinate takes this many columns, ahead of the real features."""
RECORDINGS, FRAMES, WIDTH = 80, 24, 8


def real_features(path: str) -> Dataset:
    """A features file, reduced to its leading principal components, of mean variance one."""
    dataset = load_dataset(path)
    assert dataset.features is not None
    centred = dataset.features - dataset.features.mean(axis=0, dtype=np.float64)
    reduced = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -COMPONENTS - 1 : -1]
    return replace(dataset, features=(reduced / reduced.std()).astype(np.float32))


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


def _simulated(dynamics: str, seed: int, **sizes: float) -> Dataset:
    return simulate(dynamics, recordings=RECORDINGS, frames=FRAMES, seed=seed, **sizes).dataset


def _heavy_tails(seed: int) -> Dataset:
    rng = random_stream("heavy tails", seed)
    scale = rng.lognormal(0, 0.7, (RECORDINGS, 1, 1))
    frames = scale * rng.standard_t(2.5, (RECORDINGS, FRAMES, WIDTH))
    return sequences_dataset("heavy-tails", frames)


AS_RECORDED = World("as recorded")
PERMUTED = World("frames permuted", permute_frames)
PLANTED_ACTION = World("planted action", plant_action)
HEAVY_TAILS = World("heavy tails", simulate=_heavy_tails)
RANDOM_WALK = World(
    "random walk", simulate=partial(_simulated, "random-walk", controllable=WIDTH, nuisance=0)
)
CONTROLLED = World(
    "controlled", simulate=partial(_simulated, "controlled", controllable=PLANTED, nuisance=0)
)
