"""One ranking of models that were each scored at a gap of their own.

Their transitions differ, so they are paired by recording: only the recordings that are held out
alike at every gap count, and each model's items are summed within those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lamaudit.audit.comparison import Contest, compare_models
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import CODES_HASH
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.results import Comparison, ScoredCell, Scores
from lamaudit.data.dataset import Dataset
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
    "Each model is scored at its own gap ({gaps}), on the same recordings. That says how well each "
    "does its own task, not which gap is better."
)


def _groups_by_name(dataset: Dataset, split: str) -> dict[str, int]:
    """The number of each of a split's groups, by the name of its first recording."""
    members = np.flatnonzero(dataset.recording_split == split)
    groups, first = np.unique(dataset.recording_group[members], return_index=True)
    return {
        dataset.recordings[members[at]]: int(one) for one, at in zip(groups, first, strict=True)
    }


def _shared_sizes(parts: Sequence[Samples], split: str) -> dict[str, int]:
    """The groups that have probed pairs in this split at every gap, with the fewest such pairs."""
    sizes = []
    for samples in parts:
        dataset = samples.dataset
        counts = np.bincount(
            dataset.group[samples.probed(split)], minlength=len(dataset.recordings)
        )
        sizes.append({name: counts[at] for name, at in _groups_by_name(dataset, split).items()})
    fewest = {name: int(min(each.get(name, 0) for each in sizes)) for name in sizes[0]}
    if not any(fewest.values()):
        remedy = "Name the held-out recordings with --test-recordings, or use shorter gaps."
        raise InputError(f"the models' gaps leave them no {split} recording in common", remedy)
    return {name: size for name, size in fewest.items() if size}


def _by_recording(
    scores: Scores, samples: Samples, shared: Mapping[str, Mapping[str, int]]
) -> Scores:
    """The items summed within each shared group, and spread evenly over as many as its size."""
    items = {at: one for at, one in scores.items.items() if at.endswith(".fit") or at == CODES_HASH}
    for split, sizes in shared.items():
        numbers, counts = _groups_by_name(samples.dataset, split), np.array([*sizes.values()])
        groups, count = [numbers[name] for name in sizes], len(samples.dataset.recordings)
        for headline in _READ_BY_THE_PICK:
            if (own := headline.items(scores, split)) is not None:
                owner = headline.recordings(samples, split)
                sums = np.stack([np.bincount(owner, row, count)[groups] for row in own])
                name = headline.name if split == "test" else f"{headline.name}.{split}"
                items[name] = np.repeat(sums / counts, counts, axis=1)
    return Scores(scores.rows, items)


def compare_across_gaps(parts: Sequence[tuple[Prepared, Contest]], by: str | None) -> Comparison:
    """Rank the models of several contests as one, each against a constant code at its own gap."""
    samples = [Samples.of(data.pairings, data.settings.scoring) for data, _ in parts]
    shared = {split: _shared_sizes(samples, split) for split in HELD_OUT}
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
