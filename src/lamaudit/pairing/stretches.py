"""The sample of a large data set: short stretches of successive transitions, from many recordings.

Triples and impostors need neighbours in time, and intervals need many recordings. Stretches give
both, at the cost of about one frame a transition.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.notices import Notice
from lamaudit.data.dataset import SPLITS, Dataset, Sample
from lamaudit.data.media.frames import frames_of
from lamaudit.data.read_log import Sampling
from lamaudit.data.sampling import Draw
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import with_unseen_validation
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.edges import preceding

_LANDMARKS = 4


def is_sampled(dataset: Dataset, sampling: Sampling) -> bool:
    """Whether only a part of this data is used."""
    return dataset.sample is not None or len(dataset.source) > sampling.most_used_whole


def _chain_starts(dataset: Dataset) -> Indices:
    """(N,) the first transition of each one's chain. Sliding windows make several a recording."""
    before = preceding(dataset)
    first = np.where(before >= 0, before, np.arange(len(before)))
    while not np.array_equal(earlier := first[first], first):
        first = earlier
    return first


def _stretches(dataset: Dataset, sampling: Sampling, seed: int) -> Iterator[Indices]:
    """The sampled stretches. Within a split, every transition has the same chance."""
    chain = _chain_starts(dataset)
    spans = {dataset.recordings[dataset.recording[at.start]]: at for at in dataset.by_recording()}
    sizes = {name: span.stop - span.start for name, span in spans.items()}
    splits = dict(zip(dataset.recordings, dataset.recording_split.tolist(), strict=True))
    draw = Draw(list(spans), lambda _: sizes, seed)
    for split in SPLITS:
        rng, every = random_stream("stretches", split, seed), list[Indices]()
        for name in draw.of_split(split, splits, sampling):
            rows = spans[name].start + np.argsort(chain[spans[name]], kind="stable")
            parts = np.array_split(rows, max(1, round(len(rows) / sampling.stretch)))
            every += [parts[at] for at in rng.permutation(len(parts))]
        share = sampling.transitions[split] / max(1, sum(map(len, every)))
        # Taken at even steps, so that each recording gives in proportion to its length.
        steps = np.floor(rng.random() + share * np.arange(len(every) + 1))
        yield from (every[at] for at in np.flatnonzero(np.diff(steps)))


def _landmarks(dataset: Dataset, kept: Indices) -> Indices:
    """The middle transitions of each recording of which only a part is kept."""
    sizes, used = np.bincount(dataset.recording), np.bincount(dataset.recording[kept])
    in_part = np.flatnonzero((used > 0) & (used < sizes[: len(used)]))
    found = [(np.cumsum(sizes) - sizes // 2 - 1)[in_part]]
    for _ in range(_LANDMARKS - 1):
        later = dataset.following[found[-1]]
        found.append(later[later >= 0])
    return np.unique(np.concatenate(found))


def _with_context(dataset: Dataset, states: Indices, context: int) -> Indices:
    """These states, and those up to ``context`` steps before or after them."""
    found = [states]
    for neighbour in Timeline(dataset).neighbours if context else ():
        reached = states
        for _ in range(context):
            found.append(reached := neighbour[reached])
    return np.unique(np.concatenate(found))


def _places(kept: Indices, wanted: Indices, otherwise: Indices | int = -1) -> Indices:
    """Where each of ``wanted`` stands in the sorted ``kept``."""
    at = np.searchsorted(kept, wanted).clip(max=len(kept) - 1)
    return np.where(kept[at] == wanted, at, otherwise)


def sample_of(
    dataset: Dataset, sampling: Sampling, settings: SplitSettings, context: int = 0
) -> Dataset:
    """The sample of a data set that ``is_sampled``, with the splits for trained models.

    Args:
        context: The frames that a model takes before a source. They are kept as states, so that a
            pair at the end of a stretch has the context that it has in its recording.
    """
    dataset = with_unseen_validation(dataset, settings)
    kept = np.sort(np.concatenate(list(_stretches(dataset, sampling, settings.split_seed))))
    landmarks = dataset.pairs(_landmarks(dataset, kept))
    states = np.union1d(_with_context(dataset, np.unique(dataset.pairs(kept)), context), landmarks)
    recordings = np.unique(dataset.recording[kept])
    names, neighbours = tuple(dataset.recordings[one] for one in recordings), None
    if context:
        neighbours = _places(
            states, Timeline(dataset).neighbours[:, states], np.arange(len(states))
        )
    own = dict(zip(dataset.recordings, dataset.recording_split.tolist(), strict=True))
    splits = dataset.sample.splits if dataset.sample else own
    size = f"{len(kept):,} transitions from {len(recordings):,} of the {len(splits):,} recordings"
    message = (
        f"The numbers come from a sample: {size}. Raise --max-pairs and --max-triples for a larger "
        "one, or read everything with --no-sample."
    )
    facts = {name: fact for name, fact in dataset.facts.items() if name != "frames"}
    return replace(
        dataset.with_warnings(Notice("sampled", message)),
        recordings=names,
        recording_split=dataset.recording_split[recordings],
        recording_group=np.unique(dataset.recording_group[recordings], return_inverse=True)[1],
        state_recording=_places(recordings, dataset.state_recording[states]),
        state_frame=dataset.state_frame[states],
        state_neighbours=neighbours,
        source=_places(states, dataset.source[kept]),
        target=_places(states, dataset.target[kept]),
        start=dataset.start[kept],
        end=dataset.end[kept],
        following=_places(kept, dataset.following[kept]),
        action=None if dataset.action is None else dataset.action[kept],
        label=None if dataset.label is None else dataset.label[kept],
        features=None if dataset.features is None else np.asarray(dataset.features[states]),
        frames=frames_of(dataset, names),
        sample=Sample(splits, _places(states, landmarks)),
        facts={**facts, "sample": size},
    )
