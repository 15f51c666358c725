"""A data set in a few numbers, such as the share of transitions in which nothing happens."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import SPLITS, Dataset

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


def describe(dataset: Dataset) -> dict[str, Any]:
    """What was read, dropped and doubted, as JSON values. Reads no frames."""
    chained = dataset.following >= 0
    splits = {}
    for split in SPLITS:
        rows, members = dataset.transitions_in(split), dataset.recording_split == split
        splits[split] = {
            "recordings": int(members.sum()),
            "groups": len(np.unique(dataset.recording_group[members])),
            "transitions": len(rows),
            "triples": int(chained[rows].sum()),
        }
    facts = dict(dataset.facts)
    if "idle_share" not in facts and dataset.features is not None:
        facts["idle_share"] = idle_share(feature_changes(dataset, dataset.features))
        facts["idle_measured_on"] = "the features"
    return {
        "name": dataset.name,
        "recordings": len(dataset.recordings),
        "groups": len(np.unique(dataset.recording_group)),
        "states": len(dataset.state_recording),
        "transitions": len(dataset.source),
        "triples": int(chained.sum()),
        "test_recordings": splits["test"]["recordings"],
        "splits": splits,
        "encoder": dataset.encoder,
        "feature_size": None if dataset.features is None else dataset.features.shape[1],
        "action_size": None if dataset.action is None else dataset.action.shape[1],
        "labels": None if dataset.label is None else len(np.unique(dataset.label)),
        "facts": facts,
        "dropped": dict(dataset.dropped),
        "warnings": [asdict(notice) for notice in dataset.warnings],
    }
