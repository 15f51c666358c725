"""Choosing, from their names alone, the recordings on which a trained model is scored.

The splits are drawn over all recordings. Each split then gives recordings in a seeded order, until
they hold its share of the sample. ``pairing/stretches.py`` takes the transitions from those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from lamaudit.data.dataset import SPLITS
from lamaudit.data.names import natural, shuffled
from lamaudit.data.read_log import ReadLog, Sampling
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import assign_splits, note_unseen, unseen_validation

_FIRST_BATCH = 32

Count = Callable[[Sequence[str]], Mapping[str, int]]
"""Opens these recordings, and gives how many transitions each has."""


@dataclass(frozen=True, eq=False)
class Chosen:
    """The sampled ``names``, in natural order, and the split and group of every recording."""

    names: list[str]
    splits: dict[str, str]
    groups: dict[str, int]


class Draw:
    """The recordings in the sample's order. One is opened only when its size is needed."""

    def __init__(self, names: Sequence[str], count: Count, seed: int) -> None:
        self._order, self._count = shuffled(names, "sample", seed), count
        self._sizes: dict[str, int] = {}

    def _first(self, names: Sequence[str], transitions: int, most_of_one: float) -> list[str]:
        """As few of the first names as give so many transitions, without the empty ones."""
        while True:
            known = list(takewhile(self._sizes.__contains__, names))
            totals = np.cumsum([0, *(min(self._sizes[name], most_of_one) for name in known)])
            if totals[-1] >= transitions or len(known) == len(names):
                return [
                    name for name in known[: totals.searchsorted(transitions)] if self._sizes[name]
                ]
            more = max(_FIRST_BATCH, len(known))
            if totals[-1]:
                more = math.ceil((transitions / totals[-1] - 1) * len(known))
            batch = set(names[len(known) : len(known) + more]) - self._sizes.keys()
            # Neighbours often share a file, so they are opened in their stored order.
            self._sizes |= self._count(sorted(batch, key=natural))

    def fits(self, sampling: Sampling) -> bool:
        """Whether the data is small enough to be used whole. If so, all of it has been opened."""
        first = self._first(self._order, sampling.most_used_whole + 1, math.inf)
        return sum(self._sizes[name] for name in first) <= sampling.most_used_whole

    def of_split(self, split: str, splits: Mapping[str, str], sampling: Sampling) -> list[str]:
        """Enough recordings for a split's share, at about one stretch from each."""
        members = [name for name in self._order if splits[name] == split]
        return self._first(members, sampling.transitions[split], sampling.stretch)


def choose_recordings(
    places: Mapping[str, tuple[str, str]],
    count: Count,
    settings: SplitSettings,
    log: ReadLog,
    *,
    official: bool,
) -> Chosen | None:
    """The recordings of the log's sample; None, once all are opened, if all are to be read.

    Args:
        places: The split and the group that each recording came with, in natural order.
        official: As for ``assign_splits``.
    """
    names, sampling = list(places), log.sampling
    # Time blocks count as recordings, and are known only when all are cut.
    if sampling is None or settings.block_transitions:
        count(names)
        return None
    draw = Draw(names, count, settings.split_seed)
    if draw.fits(sampling):
        return None
    given, groups = zip(*places.values(), strict=True)
    split, group = assign_splits(
        names, settings, groups=groups, given=given, official=official, log=log
    )
    if (shared := unseen_validation(names, split, group, settings)) is not None:
        split = shared
        log.facts, log.warnings = note_unseen(log.facts, log.warnings)
    splits = dict(zip(names, split.tolist(), strict=True))
    sampled = [name for one in SPLITS for name in draw.of_split(one, splits, sampling)]
    return Chosen(
        sorted(sampled, key=natural), splits, dict(zip(names, group.tolist(), strict=True))
    )
