"""Recordings that are nearly the same, such as an episode that was saved or augmented twice.

They are not independent. Across splits they flatter every probe, and within the test split they
make the intervals too narrow.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.hashing import random_stream
from lamaudit.core.notices import Notice
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.data.read_log import some
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import UNSEEN, assign_splits, shortfall

WITHIN_STEPS = 0.35
"""A copy's transitions lie within this many step lengths of the original's."""
OF_USUAL_DISTANCE = 0.25
"""And within this share of the distance to an unrelated recording's."""
NEGLIGIBLE_SHARE = 0.05
"""Under this share of the recordings, copies are named and left as they are."""
STRADDLING = "near-copies-across-splits"

_WIDTH = 64
_PROBED, _NEIGHBOURS = 12, 4
_ROWS_A_PRODUCT = 128
_ONE_TRACK, _FAR = 0.6, 1e6


def _reduced(dataset: Dataset) -> Floats:
    """(S, at most 64) the features under a random projection, which keeps their distances."""
    features = dataset.features
    assert features is not None
    if features.shape[1] <= _WIDTH:
        return features
    axes = random_stream("near copies").standard_normal((features.shape[1], _WIDTH), np.float32)
    return np.concatenate([features[at : at + 1024] @ axes for at in range(0, len(features), 1024)])


def _steps_apart(probed: Floats, places: Indices, other: Floats) -> float:
    """How far some transitions lie from another recording's, at the shift in time that fits best.

    Args:
        probed: (K, 2 D) the transitions' sources and targets, side by side.
        places: (K,) their row numbers in their own recording.
        other: (N, 2 D) every transition of the other recording.

    Returns:
        The median of the K distances, each in units of the transition's own length.
    """
    steps = np.linalg.norm(np.subtract(*np.hsplit(probed, 2)), axis=1)
    distances = np.sqrt(squared_distances(probed, other) / 2) / steps[:, None]
    matched = places + (distances.argmin(axis=1) - places)[:, None]
    inside = (matched >= 0) & (matched < len(other))
    shifted = np.where(inside, distances[np.arange(len(places)), matched * inside], _FAR)
    return float(np.median(shifted, axis=1).min())


def _nearest(means: Floats) -> Indices:
    """(R, at most 4) for each of R rows, the other rows that are nearest to it."""
    count, found = min(_NEIGHBOURS, len(means) - 1), []
    blocks = range(0, len(means), _ROWS_A_PRODUCT)
    for first in tracked("Comparing recordings", blocks, len(blocks)):
        distances = squared_distances(means[first : first + _ROWS_A_PRODUCT], means)
        np.fill_diagonal(distances[:, first:], np.inf)
        # A slice alone would keep the whole block in memory.
        found.append(np.argpartition(distances, count - 1)[:, :count].copy())
    return np.concatenate(found)


def find_near_copies(dataset: Dataset) -> Indices:
    """(P, 2) pairs of recordings of which the first mostly repeats the second, step by step.

    A dozen of each recording's larger transitions are set against the four recordings whose mean
    features are nearest, and against a random one, which shows how far apart they usually are.
    """
    states, spans = _reduced(dataset), list(dataset.by_recording())
    if len(spans) < 2:
        return np.empty((0, 2), np.int64)

    def ends(span: slice) -> Floats:
        return np.hstack([states[dataset.source[span]], states[dataset.target[span]]], dtype=float)

    means = np.stack([states[dataset.source[span]].mean(axis=0) for span in spans])
    rng, neighbours = random_stream("unrelated recordings"), _nearest(means)
    apart, unrelated = {}, []
    for one, span in tracked("Looking for near-copies", enumerate(spans), len(spans)):
        own = ends(span)
        steps = np.linalg.norm(np.subtract(*np.hsplit(own, 2)), axis=1)
        # Idle transitions look alike in every recording.
        if not len(moving := np.flatnonzero((steps >= np.median(steps)) & (steps > 0))):
            continue
        places = moving[:: -(-len(moving) // _PROBED)]
        for other in neighbours[one]:
            apart[one, other] = _steps_apart(own[places], places, ends(spans[other]))
        stranger = spans[(one + rng.integers(1, len(spans))) % len(spans)]
        unrelated.append(_steps_apart(own[places], places, ends(stranger)))
    usual = float(np.quantile(unrelated or [0], 0.75))
    # Where all recordings follow one track, as under fixed dynamics, being close is no sign.
    limit = min(WITHIN_STEPS, OF_USUAL_DISTANCE * usual) if usual > _ONE_TRACK else 0
    found = np.array([pair for pair in apart if apart[pair] < limit], np.int64).reshape(-1, 2)
    return np.asarray(dataset.recording[[span.start for span in spans]][found])


def _joined(groups: Indices, pairs: Indices) -> Indices:
    """(R,) the groups, once those of each pair of recordings are one."""
    from scipy.sparse import coo_array  # Slow to import, and most data never gets here.
    from scipy.sparse.csgraph import connected_components

    size = int(groups.max()) + 1
    ends = groups[pairs].T.astype(np.int32)  # Older SciPy gives wrong groups for 64-bit indices.
    links = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)


def _moved_together(dataset: Dataset, pairs: Indices) -> Dataset:
    """A sample whose near-copies share the least held-out of their splits, unless those were given.

    The splits of the larger data cannot be drawn again from a part of it, and a model may have
    trained on all that they call train.
    """
    split = dataset.recording_split
    if dataset.facts.get("test_set") != "drawn":
        # Named recordings stay held out. Which of them are for validation was drawn.
        pairs = pairs[(split[pairs] != "train").all(axis=1) & (UNSEEN in dataset.facts)]
    groups = _joined(dataset.recording_group, pairs)
    least = np.full(groups.max() + 1, len(SPLITS))
    np.minimum.at(least, groups, [SPLITS.index(one) for one in split])
    moved = replace(dataset, recording_split=np.array(SPLITS)[least[groups]])
    return dataset if shortfall(moved) else moved


def with_near_copies_grouped(dataset: Dataset, settings: SplitSettings) -> Dataset:
    """A data set with features, in which near-copies count as one recording.

    Splits that lamaudit drew are drawn again by those groups. Splits that were given are kept,
    and a warning names the copies that straddle them. In a sample, copies are ``_moved_together``.
    """
    groups, split = dataset.recording_group, dataset.recording_split
    pairs = find_near_copies(dataset)
    if dataset.sample is not None and len(landmarks := dataset.sample.landmarks):
        middles = replace(dataset, source=landmarks[:, 0], target=landmarks[:, 1])
        pairs = np.concatenate([pairs, find_near_copies(middles)])
    if not len(pairs := pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]):
        return dataset

    def listed(chosen: Indices) -> str:
        distinct = np.unique(np.sort(chosen, axis=1), axis=0)
        return some(" and ".join(dataset.recordings[one] for one in pair) for pair in distinct)

    found = f"{len(np.unique(pairs))} recordings are near-copies of others, such as {listed(pairs)}"
    if dataset.sample is not None:
        dataset = _moved_together(dataset, pairs)
        groups, split = dataset.recording_group, dataset.recording_split
    elif len(np.unique(pairs)) < NEGLIGIBLE_SHARE * len(split):
        notice = Notice("near-copies", f"{found}. They are few, and were left as they are.")
        return dataset.with_warnings(notice)
    within = split[pairs[:, 0]] == split[pairs[:, 1]]
    if not within.all() and dataset.facts.get("test_set") == "drawn":
        names = [str(group) for group in _joined(groups, pairs)]
        new_split, new_groups = assign_splits(dataset.recordings, settings, groups=names)
        redrawn = replace(dataset, recording_split=new_split, recording_group=new_groups)
        if shortfall(redrawn) is None:
            message = f"{found}. Copies now count as one, and the splits keep them together."
            return redrawn.with_warnings(Notice("near-copies", message))
    notices = [Notice("near-copies", f"{found}. Within a split, copies count as one recording.")]
    if not within.all():
        message = (
            f"Near-copies lie in different splits: {listed(pairs[~within])}. What is fitted on one "
            "is then tested on its copy, which flatters every score. Remove the copies, or pass "
            "--resplit to draw splits that keep them together."
        )
        notices.append(Notice(STRADDLING, message))
    return replace(dataset, recording_group=_joined(groups, pairs[within])).with_warnings(*notices)
