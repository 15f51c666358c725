"""Codes whose form hides what they carry from a plain fit. They are given without a disguise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import ReadLog
from lamaudit.data.transitions.actions import review_actions

from .case import GIVEN, Case, Encoder, Model, Training, World
from .cases_codes import FEW, SIZES, nuisance, relative_to_the_scene, true_action, truths_of
from .worlds import NUISANCE, add_distractor

_ENTRIES, _PADDING, _REPETITIONS = 64, 32, 8


def _pose(training: Training) -> np.ndarray:
    """The nuisance of each state, standardised. No action gives it away."""
    pose = training.features[:, -NUISANCE:]
    return (pose - pose.mean(axis=0)) / pose.std(axis=0)


def _as_ids(encode: Encoder, training: Training, entries: int) -> Encoder:
    book = KMeans(entries, n_init=1, random_state=0).fit(encode(*training.pairs.T))
    return lambda a, b: np.eye(entries)[book.predict(encode(a, b))]


def codebook_ids(training: Training) -> Encoder:
    return _as_ids(true_action(training), training, _ENTRIES)


def many_ids(training: Training) -> Encoder:
    """Each token quantises a random linear map of the action, with few pairs for each entry."""
    encode = true_action(training)
    width = encode(*training.pairs[:1].T).shape[1]
    tokens = [
        _as_ids(lambda a, b, one=one: encode(a, b) @ one, training, 2 * _ENTRIES)
        for one in training.rng.standard_normal((3, width, width))
    ]
    return lambda a, b: np.hstack([token(a, b) for token in tokens])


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


def mixed_gated_copy(training: Training) -> Encoder:
    """That function of the target, added to the nuisance's change in the very same directions."""
    step, bent = nuisance(training), np.cos(4 * _pose(training))
    return lambda a, b: (step(a, b) + 1.5 * bent[b]) * (a != b)[:, None]


def coarse_copy(training: Training) -> Encoder:
    """One bit of the target, which few steps change."""
    bit = 1.0 * (_pose(training)[:, :1] > 0)
    return lambda a, b: bit[b]


def signs_of_the_change(training: Training) -> Encoder:
    x = training.features[:, :2]
    return lambda a, b: np.eye(4)[(x[b] > x[a]) @ [1, 2]]


def what_moved(training: Training) -> Encoder:
    """Whether each of the leading features changed more than it usually does."""
    x, (source, target) = training.features[:, :4], training.pairs.T
    usual = np.median(np.abs(x[target] - x[source]), axis=0)
    return lambda a, b: 1.0 * (np.abs(x[b] - x[a]) > usual)


TABLE: dict[str, tuple[Model, str]] = {
    "The action, as one of 64 ids": (codebook_ids, "- no - yes"),
    "The action, as 3 tokens of 128 ids": (many_ids, "- - - not-no"),
    "The action, relative to the scene, in louder noise": (in_loud_noise, "- - yes -"),
    "The size of the change": (size_of_the_change, "- no - -"),
    "A noisy copy of the target": (noisy_copy, "- yes - -"),
    "The action, and a nonlinear copy that is off on still frames": (bent_gated_copy, "- yes - -"),
    "Such a copy, mixed into a change": (mixed_gated_copy, "- not-no - -"),
    "One bit of the target": (coarse_copy, "not-no - - -"),
}
"""Each code, with its true answer to those of ``ABOUT_THE_CODE`` that are asked."""

WITHOUT_ACTIONS: dict[str, tuple[Model, str]] = {
    "The signs of the change, as one of 4 ids": (signs_of_the_change, "- not-yes - -"),
    "Which features moved": (what_moved, "- not-yes - -"),
}
"""Codes of a change that the scene foretells, where no action takes that part out."""


def with_absolute_actions(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """The action is the target's two leading features, and is reviewed as on reading."""
    log, goal = ReadLog(), dataset.features[dataset.target, :2]
    dataset = replace(dataset, action=goal, action_names=("x", "y"))
    review_actions(dataset, dataset.features[dataset.source], False, log)
    return dataset.with_warnings(*log.warnings)


def both_poses(training: Training) -> Encoder:
    return lambda a, b: np.hstack([training.features[a, :2], training.features[b, :2]])


_WORLD = World("hard forms", add_distractor, settings=SIZES, recordings=FEW)
_UNLABELLED = World(
    "no actions",
    lambda dataset, rng: replace(dataset, action=None, action_names=()),
    settings=SIZES,
    recordings=FEW,
)
ABSOLUTE = Case(
    "A copy of both frames",
    World("absolute actions", with_absolute_actions, settings=SIZES, recordings=FEW),
    {GIVEN: both_poses},
    truths_of("- yes - no"),
    _REPETITIONS,
)
CASES = (
    *(
        Case(f"{name}; {world.name}", world, {GIVEN: model}, truths_of(answers), _REPETITIONS)
        for world, table in ((_WORLD, TABLE), (_UNLABELLED, WITHOUT_ACTIONS))
        for name, (model, answers) in table.items()
    ),
    ABSOLUTE,
)
