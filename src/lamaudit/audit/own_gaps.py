"""One ranking of models that were each scored at a gap of their own.

Before anything is scored, the gaps are made to hold out the same recordings. Their transitions
still differ, so the models are paired by recording: each one's items are summed within those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from lamaudit.audit.comparison import Contest, compare_models
from lamaudit.audit.prepare import Prepared, prepare
from lamaudit.audit.scoring import CODES_HASH
from lamaudit.core.arrays import Indices
from lamaudit.core.comparison import Comparison
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import ScoredCell, Scores
from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import some
from lamaudit.measures.content.action_content import ActionContent
from lamaudit.measures.content.motion import MotionContent
from lamaudit.measures.fitting.probe import HELD_OUT
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.samples import Samples

_READ_BY_THE_PICK = [
    *HEADLINES.values(),
    *(
        replace(HEADLINES[names.gain], name=names.without_target)
        for names in (ActionContent.names, MotionContent.names)
    ),
]
_MEANING = (
    "Each model is scored at its own gap ({gaps}), on recordings that every gap holds out. That "
    "says how well each does its own task, not which gap is better."
)


def _groups_by_name(dataset: Dataset, split: str) -> dict[str, int]:
    """The number of each of a split's groups, by the name of its first recording."""
    members = np.flatnonzero(dataset.recording_split == split)
    groups, first = np.unique(dataset.recording_group[members], return_index=True)
    return {
        dataset.recordings[members[at]]: int(one) for one, at in zip(groups, first, strict=True)
    }


def _held_out(data: Prepared) -> set[tuple[str, str]]:
    """Each held-out recording with its split, unless its group is too short to be scored.

    A sample stands for all the recordings that it was drawn from.
    """
    dataset = data.dataset
    if dataset.sample is not None:
        return {one for one in dataset.sample.splits.items() if one[1] in HELD_OUT}
    scored = np.concatenate([data.pairings.transitions_in(split) for split in HELD_OUT])
    used = np.flatnonzero(np.isin(dataset.recording_group, dataset.group[scored]))
    return {(dataset.recordings[at], str(dataset.recording_split[at])) for at in used}


def _holding_out(data: Prepared, shared: set[tuple[str, str]]) -> Prepared:
    """The data with every group that has none of these recordings moved to the training split."""
    dataset = data.dataset
    split, group = dataset.recording_split, dataset.recording_group
    is_shared = [one in shared for one in zip(dataset.recordings, split.tolist(), strict=True)]
    moved = np.isin(split, HELD_OUT) & ~np.isin(group, group[is_shared])
    if missing := [name for name in HELD_OUT if name not in split[~moved]]:
        remedy = "Name the held-out recordings with --test-recordings, or use shorter gaps."
        raise InputError(f"the models' gaps leave them no {missing[0]} recording in common", remedy)
    if not moved.any():
        return data
    message = (
        "These recordings are too short for one of the gaps, or lie in another split there, so "
        f"they only fit the probes: {some(compress(dataset.recordings, moved))}."
    )
    dataset = replace(dataset, recording_split=np.where(moved, "train", split))
    dataset = dataset.with_warnings(Notice("unshared-recordings", message))
    return prepare(dataset, data.settings, data.store, data.variant)


def on_shared_recordings(parts: Sequence[Prepared]) -> list[Prepared]:
    """The data at each gap, holding out only the recordings that every gap holds out alike."""
    shared = set.intersection(*map(_held_out, parts))
    return [_holding_out(data, shared) for data in parts]


def _sizes(parts: Sequence[Samples], split: str) -> dict[str, int]:
    """Each group of this split at any gap, with the most pairs that it has at one; at least 1."""
    sizes: dict[str, int] = {}
    for samples in parts:
        dataset = samples.dataset
        counts = np.bincount(
            dataset.group[samples.probed(split)], minlength=len(dataset.recordings)
        )
        for name, at in _groups_by_name(dataset, split).items():
            sizes[name] = max(sizes.get(name, 1), int(counts[at]))
    return sizes


def _by_recording(
    scores: Scores, samples: Samples, shared: Mapping[str, Mapping[str, int]]
) -> Scores:
    """The items summed within each group, and spread evenly over as many as its size.

    No item is lost, so every number stays that of the model's own rows.
    """
    items = {at: one for at, one in scores.items.items() if at.endswith(".fit") or at == CODES_HASH}
    for split, sizes in shared.items():
        numbers, counts = _groups_by_name(samples.dataset, split), np.array([*sizes.values()])
        # A group that this gap's sample lacks gets a number that no item has.
        absent = len(samples.dataset.recordings)
        groups = [numbers.get(name, absent) for name in sizes]
        for headline in _READ_BY_THE_PICK:
            if (own := headline.items(scores, split)) is not None:
                owner = headline.recordings(samples, split)
                sums = np.stack([np.bincount(owner, row, absent + 1)[groups] for row in own])
                name = headline.name if split == "test" else f"{headline.name}.{split}"
                items[name] = np.repeat(sums / counts, counts, axis=1)
    return Scores(scores.rows, items)


def compare_across_gaps(parts: Sequence[tuple[Prepared, Contest]], by: str | None) -> Comparison:
    """Rank the models of several contests as one, each against a constant code at its own gap."""
    samples = [Samples.of(data.pairings, data.settings.scoring) for data, _ in parts]
    shared = {split: _sizes(samples, split) for split in HELD_OUT}
    entries, scored, constants, gaps = {}, dict[str, ScoredCell](), {}, []
    for (data, contest), own in zip(parts, samples, strict=True):
        constant = _by_recording(contest.constant, own, shared)
        families = dict.fromkeys(entry["family"] for entry in contest.entries.values())
        gaps.append(f"{', '.join(families)}: {data.dataset.facts['gap']}")
        for within, entry in contest.entries.items():
            is_whole = len(families) > 1 or within == entry["family"]
            name = within if is_whole else f"{entry['family']}/{within}"
            entries[name], constants[name] = entry.copy(), constant
            entries[name]["name"] = name
            if (cell := contest.scored.get(within)) is not None:
                scored[name] = replace(cell, scores=_by_recording(cell.scores, own, shared))
    recordings: Indices = np.repeat(np.arange(len(shared["test"])), [*shared["test"].values()])
    no_motion = next(filter(None, (contest.no_motion for _, contest in parts)), "")
    joined = replace(
        parts[0][1],
        entries=entries,
        scored=scored,
        constant=Scores(),
        constants=constants,
        recordings=lambda measure: recordings,
        was_seen=any(contest.was_seen for _, contest in parts),
        data=parts[0][0].name,
        no_motion=no_motion,
    )
    found = compare_models(joined, by)
    found["note"] = (
        f"{_MEANING.format(gaps='in frames, ' + '; '.join(gaps))} {found['note']}".strip()
    )
    return found
