"""The share of transitions in which next to nothing happens."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset

IDLE_FRACTION = 0.05
_FEATURE_SAMPLE, _PIXEL_RECORDINGS, _PIXEL_SAMPLE, _THUMBNAIL = 20_000, 8, 12, 16


def idle_share(change: Floats) -> float:
    """The share of (N, D) changes no longer than 5% of the 90th percentile of their lengths."""
    size = np.linalg.norm(change.astype(float), axis=1)
    return float(np.mean(size <= IDLE_FRACTION * np.quantile(size, 0.9)))


def _sample(count: int, limit: int) -> Indices:
    return np.sort(random_stream("idle", count).choice(count, min(count, limit), replace=False))


def feature_changes(dataset: Dataset, features: Floats) -> Floats:
    """Target minus source, for a seeded sample of transitions."""
    rows = _sample(len(dataset.source), min(_FEATURE_SAMPLE, 10**7 // features.shape[1]))
    change: Floats = features[dataset.target[rows]].astype(float) - features[dataset.source[rows]]
    return change


def pixel_changes(dataset: Dataset) -> Floats:
    """The change of the first camera's thumbnail, for a seeded sample of transitions."""
    assert dataset.frames is not None
    changes = []
    for recording in _sample(len(dataset.recordings), _PIXEL_RECORDINGS).tolist():
        rows = np.flatnonzero(dataset.recording == recording)
        rows = rows[_sample(len(rows), _PIXEL_SAMPLE)]
        pairs = dataset.state_frame[dataset.pairs(rows)]
        numbers = np.unique(pairs).tolist()
        frames = dataset.frames.read(recording, numbers)
        small = {n: _thumbnail(views[0].mean(2)) for n, views in zip(numbers, frames, strict=True)}
        changes += [small[target] - small[source] for source, target in pairs.tolist()]
    return np.stack(changes)


def _thumbnail(grey: Floats) -> Floats:
    area = grey.size / _THUMBNAIL**2
    for axis in (0, 1):
        grey = np.add.reduceat(grey, np.arange(_THUMBNAIL) * grey.shape[axis] // _THUMBNAIL, axis)
    return grey.ravel() / area
