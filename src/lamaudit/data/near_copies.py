"""Recordings that are nearly the same, such as an episode that was saved or augmented twice.

They are not independent. Across splits they flatter every probe, and within the test split they
make the intervals too narrow.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.formatting import counted
from lamaudit.core.hashing import random_stream
from lamaudit.core.notices import Notice
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.copies import STRADDLING as STRADDLING
from lamaudit.data.transitions.copies import (
    drawn_anew,
    joined,
    listed,
    straddling_message,
    too_few_left,
)
from lamaudit.data.transitions.splits import UNSEEN, shortfall

WITHIN_STEPS = 0.35
"""A copy's transitions lie within this many step lengths of the original's."""
OF_USUAL_DISTANCE = 0.25
"""And within this share of the distance to an unrelated recording's."""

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


def _moved_together(dataset: Dataset, pairs: Indices) -> Dataset:
    """The data set with near-copies in the least held-out of their splits.

    Nothing leaves train, on which a model may have been trained by now. A recording that was given
    as held out cannot move there, and is put in no split.
    """
    train, val, test = range(len(SPLITS))
    if UNSEEN in dataset.facts:  # The named recordings were shared out by a draw.
        lowest = [train, val, val]
    else:
        is_drawn = dataset.facts.get("test_set") == "drawn"
        lowest = [train, train if dataset.validation_drawn else val, train if is_drawn else test]
    own = np.array([SPLITS.index(one) for one in dataset.recording_split])
    groups = joined(dataset.recording_group, pairs)
    least = np.full(groups.max() + 1, test)
    np.minimum.at(least, groups, own)
    may_go = least[groups] >= np.array(lowest)[own]
    return replace(dataset, recording_split=np.where(may_go, np.array(SPLITS)[least[groups]], ""))


def _in_one_split(
    dataset: Dataset, pairs: Indices, settings: SplitSettings, may_move: bool, may_redraw: bool
) -> tuple[Dataset, str]:
    """The data set with no pair across two splits, if that can be, and what was done, in words."""
    moved = _moved_together(dataset, pairs)
    if not (count := np.count_nonzero(moved.recording_split != dataset.recording_split)):
        return dataset, ""
    is_stuck = not may_move or shortfall(moved) is not None
    thinned = any(
        too_few_left(len(moved.recordings_in(one)), len(dataset.recordings_in(one)))
        for one in ("val", "test")
    )
    if (is_stuck or thinned) and may_redraw and dataset.facts.get("test_set") == "drawn":
        split, groups = drawn_anew(dataset.recordings, dataset.recording_group, pairs, settings)
        redrawn = replace(dataset, recording_split=split, recording_group=groups)
        if shortfall(redrawn) is None:
            return redrawn, " The splits were drawn anew to keep them together."
    if is_stuck:
        return dataset, ""
    return moved, f" That took {counted(int(count), 'recording')} out of validation or test."


def with_near_copies_grouped(
    dataset: Dataset,
    settings: SplitSettings,
    left_alone: float | None = None,
    may_redraw: bool = True,
) -> Dataset:
    """A data set with features, in which near-copies count as one recording.

    They are ``_moved_together``. If too few would stay held out, splits that lamaudit drew are
    drawn anew. Where neither can be done, a warning names the copies that straddle the splits.

    Args:
        left_alone: For a folder whose models were trained on splits made by another rule: copies
            under this share of the recordings stay, and more have the splits drawn anew.
        may_redraw: False where a model may have trained on the splits as they are.
    """
    groups, names = dataset.recording_group, dataset.recordings
    pairs = find_near_copies(dataset)
    if dataset.sample is not None and len(landmarks := dataset.sample.landmarks):
        middles = replace(dataset, source=landmarks[:, 0], target=landmarks[:, 1])
        pairs = np.concatenate([pairs, find_near_copies(middles)])
    if not len(pairs := pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]):
        return dataset
    count, may_move = len(np.unique(pairs)), left_alone is None or dataset.sample is not None
    found = f"{count} recordings are near-copies of others, such as {listed(names, pairs)}."
    if not may_move and count < (left_alone or 0) * len(names):
        message = f"{found} This folder keeps its splits; a new --out keeps copies together."
        return dataset.with_warnings(Notice("near-copies", message))
    dataset, done = _in_one_split(dataset, pairs, settings, may_move, may_redraw or not may_move)
    one, other = dataset.recording_split[pairs].T
    notices = [Notice("near-copies", f"{found}{done} Within a split, copies count as one.")]
    if len(across := pairs[(one != other) & (one != "") & (other != "")]):
        notices.append(Notice(STRADDLING, straddling_message(names, across)))
    groups = joined(dataset.recording_group, pairs[one == other])
    return replace(dataset, recording_group=groups).with_warnings(*notices)
