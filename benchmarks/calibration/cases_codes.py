"""Cases of ``informative``, ``leakage``, ``action-content`` and ``transfer``.

Every world has the controlled coordinate in its first ``PLANTED`` columns, and nuisance in the
rest. Each repetition gives every code one of the ``DISGUISES``, drawn at random.
"""

from __future__ import annotations

from dataclasses import replace
from functools import wraps

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.data.worlds import sequences_dataset
from lamaudit.questions import ABOUT_THE_CODE

from .case import GIVEN, Case, Encoder, Model, Training, Truth, World
from .disguises import DISGUISES
from .worlds import PLANTED, plant_action

_SIZES = {"max_triples": 500}
_FRAMES, _NUISANCE = 40, 8


def _recordings(rng: np.random.Generator) -> int:
    """So many that 6 to 20 of them are for testing."""
    return int(rng.integers(24, 81))


def _mean_reverting(seed: int) -> Dataset:
    """From independent frames to nearly a random walk."""
    rng = random_stream("mean-reverting", seed)
    memory, path = rng.uniform(0, 0.9), rng.standard_normal((_recordings(rng), _FRAMES, 12))
    for frame in range(1, _FRAMES):
        path[:, frame] = memory * path[:, frame - 1] + np.sqrt(1 - memory**2) * path[:, frame]
    action = np.diff(path[..., :PLANTED], axis=1).reshape(-1, PLANTED)
    return sequences_dataset("mean-reverting", path, action)


def _goal_directed(seed: int) -> Dataset:
    """A noisy agent heads for a goal that the frame shows, so the source gives half the action."""
    rng = random_stream("goal-directed", seed)
    count = _recordings(rng)
    path = np.cumsum(rng.normal(0, 0.3, (count, _FRAMES, PLANTED + _NUISANCE)), axis=1)
    goal, path[:, 0, :PLANTED] = rng.normal(0, 4, (2, count, PLANTED))
    for frame in range(1, _FRAMES):
        heading = goal - path[:, frame - 1, :PLANTED]
        heading /= np.linalg.norm(heading, axis=1, keepdims=True)
        step = 0.5 * heading + rng.normal(0, 0.15, heading.shape)
        path[:, frame, :PLANTED] = path[:, frame - 1, :PLANTED] + step
    shown = np.concatenate([path, np.repeat(goal[:, None], _FRAMES, axis=1)], axis=-1)
    action = np.diff(path[..., :PLANTED], axis=1).reshape(-1, PLANTED)
    return sequences_dataset("goal-directed", shown, action)


def _labelled_walk(seed: int) -> Dataset:
    """A random walk of eight kinds of step, with the kind as a label and no actions."""
    rng = random_stream("labelled walk", seed)
    kinds = rng.integers(2 * PLANTED, size=(_recordings(rng), _FRAMES))
    steps = rng.normal(0, 0.1, (*kinds.shape, PLANTED + _NUISANCE))
    steps[..., :PLANTED] += np.vstack([np.eye(PLANTED), -np.eye(PLANTED)])[kinds]
    steps[..., PLANTED:] *= 5
    dataset = sequences_dataset("labelled walk", np.cumsum(steps, axis=1))
    return replace(dataset, label=kinds[:, 1:].ravel().astype(str))


WORLDS = (
    World("planted action, 500 a split", plant_action, settings=_SIZES),
    World("mean-reverting", simulate=_mean_reverting, settings=_SIZES),
    World("goal-directed", simulate=_goal_directed, settings=_SIZES),
    World("random walk with labels", simulate=_labelled_walk, settings=_SIZES),
)


def _coordinates(training: Training) -> tuple[Floats, Floats]:
    """The controlled coordinate, and eight mixtures of the nuisance, with steps of equal size."""
    rest = training.features[:, PLANTED:]
    mixing = random_stream("nuisance", training.seed).standard_normal((rest.shape[1], _NUISANCE))
    source, target = training.pairs.T
    own, nuisance = (
        part / (part[target] - part[source]).std()
        for part in (training.features[:, :PLANTED], rest @ mixing)
    )
    return own, nuisance


def action(training: Training) -> Encoder:
    own, _ = _coordinates(training)
    return lambda source, target: own[target] - own[source]


def nuisance(training: Training) -> Encoder:
    _, other = _coordinates(training)
    return lambda source, target: other[target] - other[source]


def mostly_nuisance(training: Training) -> Encoder:
    own, other = _coordinates(training)
    both = np.hstack([own, 1.5 * other])
    return lambda source, target: both[target] - both[source]


def source_copy(training: Training) -> Encoder:
    both = np.hstack(_coordinates(training))
    return lambda source, target: both[source]


def target_copy(training: Training) -> Encoder:
    both = np.hstack(_coordinates(training))
    return lambda source, target: both[target]


def recording_name(training: Training) -> Encoder:
    names = training.rng.standard_normal((len(training.dataset.recordings), PLANTED))
    return lambda source, target: names[training.dataset.state_recording[source]]


def noise(training: Training) -> Encoder:
    return lambda source, target: training.rng.standard_normal((len(source), PLANTED))


def disguised(model: Model, name: str = "") -> Model:
    """The model under the named disguise; by default, under one that its seed draws."""

    @wraps(model)
    def build(training: Training) -> Encoder:
        encode = model(training)
        seen = np.asarray(encode(*training.pairs.T))
        mean, unit = seen.mean(axis=0), np.sqrt(seen.var(axis=0).mean())
        make = DISGUISES[name or str(training.rng.choice(list(DISGUISES)))]
        disguise = make((seen - mean) / unit, training.rng)
        return lambda a, b: disguise((np.asarray(encode(a, b)) - mean) / unit).astype(np.float32)

    return build


TABLE: dict[str, tuple[Model, str]] = {
    "The action": (action, "yes no yes yes"),
    "The change of a nuisance": (nuisance, "yes no no no"),
    "Both, mostly nuisance": (mostly_nuisance, "yes no yes no"),
    "A copy of the source": (source_copy, "no yes no no"),
    "A copy of the target": (target_copy, "yes yes either no"),
    "The recording's name": (recording_name, "no yes no no"),
    "Noise": (noise, "no no no no"),
}
"""Each code, with its true answers in the order of ``ABOUT_THE_CODE``."""

_TRUTHS = {"yes": Truth(("no",), "yes"), "no": Truth(("yes",), "no")}


def _truths(answers: str) -> dict[str, Truth]:
    pairs = zip(ABOUT_THE_CODE, answers.split(), strict=True)
    return {question: _TRUTHS[answer] for question, answer in pairs if answer in _TRUTHS}


CASES = tuple(
    Case(f"{name}; {world.name}", world, {GIVEN: disguised(model)}, _truths(answers))
    for world in WORLDS
    for name, (model, answers) in TABLE.items()
)
