"""The worlds of the calibration, each with the truth that the audit should find."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.data.worlds import sequences_dataset, simulate

FRAMES, WIDTH = 24, 8
CUES, RECORDINGS = (0.3, 0.5, 0.7, 0.9), (20, 40, 80, 160)
CLEAR = (0.9, 80)


@dataclass(frozen=True)
class Case:
    """A world and a way to train on it.

    Attributes:
        kind: ``null`` (no succession to learn), ``positive``, or ``grid`` for the power plot.
        world: Makes the data set of one repetition, from its ``seed`` and ``recordings``.
        has_direction: Whether the world looks different when it is played backwards.
    """

    name: str
    kind: str
    world: Callable[..., Dataset]
    objective: str = "algebra"
    state: str = "fixed"
    swap: str = "matched"
    negatives: str = "redrawn"
    recordings: int = 80
    cue: float | None = None
    has_direction: bool = False


def simulated(dynamics: str, seed: int, recordings: int, **sizes: float) -> Dataset:
    return simulate(dynamics, recordings=recordings, frames=FRAMES, seed=seed, **sizes).dataset


def heavy_tails(seed: int, recordings: int) -> Dataset:
    frames = random_stream("heavy tails", seed).standard_t(2.5, (recordings, FRAMES, WIDTH))
    return sequences_dataset("heavy-tails", frames)


def unequal_scales(seed: int, recordings: int) -> Dataset:
    rng = random_stream("unequal scales", seed)
    scale = rng.lognormal(0, 0.7, (recordings, 1, 1))
    centre = rng.standard_normal((recordings, 1, WIDTH))
    frames = centre + scale * rng.standard_normal((recordings, FRAMES, WIDTH))
    return sequences_dataset("unequal-scales", frames)


def pre_unlike_post(seed: int, recordings: int) -> Dataset:
    """Separate pairs, whose second frames have another mean and spread than their first."""
    rng = random_stream("pre unlike post", seed)
    frames = rng.standard_normal((recordings, 2 * FRAMES, WIDTH))
    frames[:, 1::2] = 1.5 * frames[:, 1::2] + rng.standard_normal(WIDTH)
    chained = sequences_dataset("pre-unlike-post", frames)
    keep = chained.start % 2 == 0
    step = chained.start[keep] / 2
    return replace(
        chained,
        source=chained.source[keep],
        target=chained.target[keep],
        start=chained.start[keep],
        end=chained.end[keep],
        following=np.where(step < FRAMES - 1, np.arange(len(step)) + 1, -1),
    )


def independent_nuisance(seed: int, recordings: int) -> Dataset:
    """A still scene a recording, mixed with a nuisance that is drawn afresh for every frame."""
    rng = random_stream("independent nuisance", seed)
    scene = np.repeat(rng.standard_normal((recordings, 1, WIDTH // 2)), FRAMES, axis=1)
    frames = np.concatenate([scene, rng.standard_normal(scene.shape)], axis=-1)
    return sequences_dataset("nuisance", frames @ rng.standard_normal((WIDTH, WIDTH)))


def reversible_walk(seed: int, recordings: int) -> Dataset:
    """A walk spreads out over time, which is a direction. Playing half backwards removes it."""
    rng = random_stream("reversible walk", seed)
    frames = rng.standard_normal((recordings, FRAMES, 3)).cumsum(axis=1)
    backwards = rng.random((recordings, 1, 1)) < 0.5
    return sequences_dataset("reversible-walk", np.where(backwards, frames[:, ::-1], frames))


def controlled(cue: float, recordings: int) -> Case:
    return Case(
        f"controlled, cue {cue}, {recordings} recordings",
        "positive" if (cue, recordings) == CLEAR else "grid",
        partial(simulated, "controlled", cue=cue, controllable=4, nuisance=0),
        "repair",
        recordings=recordings,
        cue=cue,
        has_direction=True,
    )


exchangeable = partial(simulated, "exchangeable")
walk = partial(simulated, "random-walk", controllable=WIDTH, nuisance=0)
clock = partial(simulated, "clock", nuisance=0)

CASES = (
    Case("exchangeable frames", "null", exchangeable, state="learned"),
    Case("heavy tails", "null", heavy_tails),
    Case("unequal recording scales", "null", unequal_scales),
    Case("pre unlike post", "null", pre_unlike_post, has_direction=True),
    Case("nuisance independent over time", "null", independent_nuisance, "repair", "learned"),
    Case("random walk", "null", walk, has_direction=True),
    Case("random walk, repair", "null", walk, "repair", has_direction=True),
    Case("random walk, learned state", "null", walk, state="learned", has_direction=True),
    Case("reversible walk in 3 dimensions", "null", reversible_walk, "repair"),
    Case("clock", "positive", clock, "repair", swap="uniform", has_direction=True),
    *(controlled(cue, recordings) for cue in CUES for recordings in RECORDINGS),
)
