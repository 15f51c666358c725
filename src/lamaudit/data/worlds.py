"""Simulated worlds whose truth is known.

A world has a controllable coordinate q, whose change is the action, and a nuisance coordinate n
that is drawn afresh for every frame. Its features are a fixed rotation of (q, n).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import unknown_name
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset

CLOCK_TURN = 2.4

Shape = tuple[int, int, int]
"""Recordings, frames in each, and dimensions."""


@dataclass(frozen=True, eq=False)
class World:
    """A simulated data set, with the (S, d) true coordinates of its states."""

    dataset: Dataset
    controllable: Floats
    nuisance: Floats


def _exchangeable(rng: np.random.Generator, shape: Shape, cue: float) -> Floats:
    return rng.standard_normal(shape)


def _random_walk(rng: np.random.Generator, shape: Shape, cue: float) -> Floats:
    return np.asarray(np.cumsum(rng.standard_normal(shape), axis=1) / np.sqrt(shape[1] / 2))


def _clock(rng: np.random.Generator, shape: Shape, cue: float) -> Floats:
    angle = rng.uniform(0, 2 * np.pi, (shape[0], 1)) + CLOCK_TURN * np.arange(shape[1])
    return np.asarray(np.sqrt(2) * np.stack([np.cos(angle), np.sin(angle)], axis=-1))


def _controlled(rng: np.random.Generator, shape: Shape, cue: float) -> Floats:
    path = rng.standard_normal(shape)
    for frame in range(1, shape[1]):
        goal = np.roll(path[:, frame - 1], 1, axis=-1)
        goal[:, 0] *= -1
        path[:, frame] = cue * goal + np.sqrt(1 - cue**2) * path[:, frame]
    return path


DYNAMICS: dict[str, Callable[[np.random.Generator, Shape, float], Floats]] = {
    "exchangeable": _exchangeable,
    "random-walk": _random_walk,
    "clock": _clock,
    "controlled": _controlled,
}


def sequences_dataset(name: str, frames: Floats, action: Floats | None = None) -> Dataset:
    """Independent sequences (R, T, D) as back-to-back transitions, split 60 / 15 / 25 in order."""
    count, length, width = frames.shape
    states = np.arange(count * length).reshape(count, length)
    step = np.tile(np.arange(length - 1), count)
    position = np.arange(count) / count
    return Dataset(
        name=name,
        recordings=tuple(f"{name}-{index:04d}" for index in range(count)),
        recording_split=np.select([position < 0.6, position < 0.75], ["train", "val"], "test"),
        recording_group=np.arange(count),
        state_recording=np.repeat(np.arange(count), length),
        state_frame=np.tile(np.arange(length), count),
        source=states[:, :-1].ravel(),
        target=states[:, 1:].ravel(),
        start=step.astype(float),
        end=step + 1.0,
        following=np.where(step < length - 2, np.arange(len(step)) + 1, -1),
        action=action,
        action_names=() if action is None else tuple(f"q{i}" for i in range(action.shape[1])),
        features=frames.reshape(-1, width).astype(np.float32),
        facts={"format": "simulated"},
    )


def simulate(
    dynamics: str = "random-walk",
    *,
    recordings: int = 80,
    frames: int = 24,
    controllable: int = 4,
    nuisance: int = 4,
    nuisance_scale: float = 1.0,
    cue: float = 0.9,
    seed: int = 0,
) -> World:
    """Simulate a world.

    Args:
        dynamics: How q moves. ``exchangeable``: drawn afresh for every frame, so there is no
            succession to learn. ``random-walk``: isotropic steps, so distance is the only cue.
            ``clock``: a point that turns 2.4 rad a step on a circle (q has two dimensions).
            ``controlled``: ``q' = cue R q + sqrt(1 - cue^2) noise`` for a fixed rotation R.
        controllable: The dimensions of q.
        nuisance: The dimensions of n, whose standard deviation is ``nuisance_scale``.
    """
    if dynamics not in DYNAMICS:
        raise unknown_name("dynamics", dynamics, DYNAMICS)
    rng = random_stream("world", dynamics, seed)
    q = DYNAMICS[dynamics](rng, (recordings, frames, controllable), cue)
    n = nuisance_scale * rng.standard_normal((recordings, frames, nuisance))
    both = np.concatenate([q, n], axis=-1)
    rotation = np.linalg.qr(rng.standard_normal((both.shape[-1],) * 2))[0]
    action = np.diff(q, axis=1).reshape(-1, q.shape[-1])
    states = recordings * frames
    dataset = sequences_dataset(dynamics, both @ rotation, action)
    return World(dataset, q.reshape(states, -1), n.reshape(states, nuisance))
