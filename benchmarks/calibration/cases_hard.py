"""Codes whose form hides what they carry from a plain fit. They are given without a disguise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import ReadLog
from lamaudit.data.transitions.actions import review_actions

from .case import GIVEN, Case, Encoder, Model, Training, World
from .cases_codes import FEW, SIZES, relative_to_the_scene, true_action, truths_of
from .worlds import NUISANCE, add_distractor

_ENTRIES, _PADDING, _REPETITIONS = 64, 32, 8


def _pose(training: Training) -> np.ndarray:
    """The nuisance of each state, standardised. No action gives it away."""
    pose = training.features[:, -NUISANCE:]
    return (pose - pose.mean(axis=0)) / pose.std(axis=0)


def codebook_ids(training: Training) -> Encoder:
    encode = true_action(training)
    book = KMeans(_ENTRIES, n_init=1, random_state=0).fit(encode(*training.pairs.T))
    return lambda a, b: np.eye(_ENTRIES)[book.predict(encode(a, b))]


def in_loud_noise(training: Training) -> Encoder:
    encode, rng = relative_to_the_scene(training), training.rng
    return lambda a, b: np.hstack([encode(a, b), rng.normal(0, 3, (len(a), _PADDING))])


def size_of_the_change(training: Training) -> Encoder:
    x = training.features
    return lambda a, b: np.linalg.norm(x[b] - x[a], axis=1, keepdims=True)


def noisy_copy(training: Training) -> Encoder:
    """A quarter of its variance is the target."""
    pose, rng = _pose(training), training.rng
    return lambda a, b: pose[b] + rng.normal(0, np.sqrt(3), pose[b].shape)


def bent_gated_copy(training: Training) -> Encoder:
    """Half of its variance is a function of the source that no ridge finds."""
    encode, bent = true_action(training), np.cos(4 * _pose(training))
    return lambda a, b: np.hstack([encode(a, b), bent[a] * (a != b)[:, None]])


TABLE: dict[str, tuple[Model, str]] = {
    "The action, as one of 64 ids": (codebook_ids, "- no - yes"),
    "The action, relative to the scene, in louder noise": (in_loud_noise, "- - yes -"),
    "The size of the change": (size_of_the_change, "- no - -"),
    "A noisy copy of the target": (noisy_copy, "- yes - -"),
    "The action, and a nonlinear copy that is off on still frames": (bent_gated_copy, "- yes - -"),
}
"""Each code, with its true answer to those of ``ABOUT_THE_CODE`` that are asked."""


def with_absolute_actions(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """The action is the target's two leading features, and is reviewed as on reading."""
    log, goal = ReadLog(), dataset.features[dataset.target, :2]
    dataset = replace(dataset, action=goal, action_names=("x", "y"))
    review_actions(dataset, dataset.features[dataset.source], False, log)
    return dataset.with_warnings(*log.warnings)


def both_poses(training: Training) -> Encoder:
    return lambda a, b: np.hstack([training.features[a, :2], training.features[b, :2]])


_WORLD = World("hard forms", add_distractor, settings=SIZES, recordings=FEW)
ABSOLUTE = Case(
    "A copy of both frames",
    World("absolute actions", with_absolute_actions, settings=SIZES, recordings=FEW),
    {GIVEN: both_poses},
    truths_of("- yes - no"),
    _REPETITIONS,
)
CASES = (
    *(
        Case(f"{name}; {_WORLD.name}", _WORLD, {GIVEN: model}, truths_of(answers), _REPETITIONS)
        for name, (model, answers) in TABLE.items()
    ),
    ABSOLUTE,
)
