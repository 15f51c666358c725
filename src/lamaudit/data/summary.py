"""A data set in a few numbers."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.data.transitions.idle import feature_changes, idle_share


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
