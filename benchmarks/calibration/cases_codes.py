"""Cases of ``informative``, ``leakage``, ``action-content`` and ``transfer``, with oracle codes.

The real worlds keep their true actions and features. Every world has a nuisance in its last
columns. Each repetition gives every code one of the ``DISGUISES``, drawn at random.
"""

from __future__ import annotations

from dataclasses import replace
from functools import wraps

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.data.worlds import sequences_dataset
from lamaudit.measures.targets import jitter
from lamaudit.questions import ABOUT_THE_CODE

from .case import GIVEN, Case, Encoder, Model, Training, Truth, World
from .disguises import DISGUISES
from .worlds import NUISANCE, PLANTED, add_distractor

SIZES = {"max_triples": 500, "max_pairs": 5000}
"""Those of ``score``."""
FEW, MANY = (20, 80), (200, 200)
"""Recordings in all. A quarter of them are for testing."""
_FRAMES = 40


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
    path = np.cumsum(rng.normal(0, 0.3, (count, _FRAMES, PLANTED + NUISANCE)), axis=1)
    goal, path[:, 0, :PLANTED] = rng.normal(0, 4, (2, count, PLANTED))
    for frame in range(1, _FRAMES):
        heading = goal - path[:, frame - 1, :PLANTED]
        heading /= np.linalg.norm(heading, axis=1, keepdims=True)
        step = 0.5 * heading + rng.normal(0, 0.15, heading.shape)
        path[:, frame, :PLANTED] = path[:, frame - 1, :PLANTED] + step
    goals = np.repeat(goal[:, None], _FRAMES, axis=1)
    shown = np.concatenate([path[..., :PLANTED], goals, path[..., PLANTED:]], axis=-1)
    action = np.diff(path[..., :PLANTED], axis=1).reshape(-1, PLANTED)
    return sequences_dataset("goal-directed", shown, action)


def _labelled_walk(seed: int) -> Dataset:
    """A random walk of eight kinds of step, with the kind as a label and no actions."""
    rng = random_stream("labelled walk", seed)
    kinds = rng.integers(2 * PLANTED, size=(_recordings(rng), _FRAMES))
    steps = rng.normal(0, 0.1, (*kinds.shape, PLANTED + NUISANCE))
    steps[..., :PLANTED] += np.vstack([np.eye(PLANTED), -np.eye(PLANTED)])[kinds]
    steps[..., PLANTED:] *= 5
    dataset = sequences_dataset("labelled walk", np.cumsum(steps, axis=1))
    return replace(dataset, label=kinds[:, 1:].ravel().astype(str))


WORLDS = {
    World("20 to 80 recordings", add_distractor, settings=SIZES, recordings=FEW): 16,
    World("up to 200 recordings", add_distractor, settings=SIZES, recordings=MANY): 3,
    World("mean-reverting", simulate=_mean_reverting, settings=SIZES): 4,
    World("goal-directed", simulate=_goal_directed, settings=SIZES): 4,
    World("random walk with labels", simulate=_labelled_walk, settings=SIZES): 10,
}
"""Each world, with its repetitions."""


def true_action(training: Training) -> Encoder:
    """The mean true action of a transition, with dimensions of equal variance, and 4 in all.

    Between any two states it is the change of the actions' running sum. A dimension with two
    values, such as a gripper's, is a level: it is that of the target, also on a still frame.
    """
    dataset = training.dataset
    if dataset.action is None:
        own = training.features[:, :PLANTED]
        return _in_unit_steps(lambda source, target: own[target] - own[source], training)
    size = len(dataset.action_names) or dataset.action.shape[1]
    steps = dataset.action.reshape(len(dataset.action), -1, size).astype(float)
    steps = steps[..., ~jitter(dataset) & (np.ptp(steps, axis=(0, 1)) > 0)]
    is_level = np.array([len(np.unique(one)) == 2 for one in steps.T])
    path = np.zeros((len(training.features), steps.shape[2]))
    path[dataset.source] = steps[:, 0] * is_level
    for source, target, step in zip(dataset.source, dataset.target, steps.mean(1), strict=True):
        path[target] = step + path[source] * ~is_level
    return _in_unit_steps(lambda a, b: path[b] - path[a] * ~is_level, training)


def _in_unit_steps(encode: Encoder, training: Training) -> Encoder:
    spread = np.std(encode(*training.pairs.T), axis=0).clip(1e-12)
    unit = spread * np.sqrt(len(spread) / PLANTED)
    return lambda source, target: encode(source, target) / unit


def _scene(training: Training) -> tuple[Floats, Floats]:
    """The leading features and the nuisance, each with steps of variance one."""
    source, target = training.pairs.T
    own, other = (
        part / (part[target] - part[source]).std()
        for part in (training.features[:, :PLANTED], training.features[:, -NUISANCE:])
    )
    return own, other


def action(training: Training) -> Encoder:
    """With a trace of the pose, which a normalised code blows up on still frames."""
    encode, pose = true_action(training), training.features[:, :1] / training.features[:, 0].std()
    return lambda source, target: encode(source, target) + 0.005 * pose[source]


def nuisance(training: Training) -> Encoder:
    _, other = _scene(training)
    return lambda source, target: other[target] - other[source]


def mostly_nuisance(training: Training) -> Encoder:
    own, other = true_action(training), nuisance(training)
    return lambda source, target: np.hstack([own(source, target), 2 * other(source, target)])


def relative_to_the_scene(training: Training) -> Encoder:
    """The action, with the signs of its dimensions set by the leading feature."""
    encode, pose = true_action(training), training.features[:, :1]
    side = np.where(pose > np.median(pose), 1, -1)
    return lambda source, target: side[source] * encode(source, target)


def source_copy(training: Training) -> Encoder:
    both = np.hstack(_scene(training))
    return lambda source, target: both[source]


def target_copy(training: Training) -> Encoder:
    both = np.hstack(_scene(training))
    return lambda source, target: both[target]


def gated_copy(training: Training) -> Encoder:
    """The action, beside a copy of the target that is switched off on still frames."""
    encode, both = true_action(training), np.hstack(_scene(training))
    both = (both - both.mean(axis=0)) / both.std(axis=0)
    return lambda a, b: np.hstack([encode(a, b), both[b] * (a != b)[:, None]])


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
    "The action, relative to the scene": (relative_to_the_scene, "yes either yes either"),
    "A copy of the source": (source_copy, "no yes no no"),
    "A copy of the target": (target_copy, "yes yes either no"),
    "The action, and a copy that is off on still frames": (gated_copy, "yes yes yes no"),
    "The recording's name": (recording_name, "no yes no no"),
    "Noise": (noise, "no no no no"),
}
"""Each code, with its true answers in the order of ``ABOUT_THE_CODE``."""

_TRUTHS = {
    "yes": Truth(("no",), "yes"),
    "no": Truth(("yes",), "no"),
    # So few pairs need not show these, but must not show the opposite.
    "not-no": Truth(("no",)),
    "not-yes": Truth(("yes",)),
}


def truths_of(answers: str) -> dict[str, Truth]:
    pairs = zip(ABOUT_THE_CODE, answers.split(), strict=True)
    return {question: _TRUTHS[answer] for question, answer in pairs if answer in _TRUTHS}


CASES = tuple(
    Case(f"{name}; {world.name}", world, {GIVEN: disguised(model)}, truths_of(answers), count)
    for world, count in WORLDS.items()
    for name, (model, answers) in TABLE.items()
)
