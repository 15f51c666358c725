"""Choosing, from their names alone, the recordings on which a trained model is scored.

The splits are drawn over all recordings. Each split then gives recordings in a seeded order, until
they hold its share of the sample. ``pairing/stretches.py`` takes the transitions from those.

A model may have trained on any recording outside the sample. So a held-out one is passed over if it
has an exact copy in a less held-out split.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, takewhile

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.notices import Notice
from lamaudit.data.dataset import SPLITS
from lamaudit.data.names import natural, shuffled
from lamaudit.data.read_log import ReadLog, Sampling
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.copies import (
    STRADDLING,
    listed,
    straddling_message,
    too_few_left,
)
from lamaudit.data.transitions.splits import assign_splits, note_unseen, unseen_validation

_FIRST_BATCH = 32
_MOST_ALIKE = 32
"""A clue that more recordings share, such as the size of uncompressed frames, tells nothing."""

Count = Callable[[Sequence[str]], Mapping[str, int]]
"""Opens these recordings, and gives how many transitions each has."""


@dataclass(frozen=True, eq=False)
class Chosen:
    """The sampled ``names``, in natural order, and the split and group of every recording."""

    names: list[str]
    splits: dict[str, str]
    groups: dict[str, int]


@dataclass(frozen=True)
class CopyCheck:
    """How to find exact copies without opening every recording.

    Attributes:
        clues: Gives, by name, something cheap in which copies agree, such as a file's size.
        content: Gives a hash of a recording that was opened, in which only copies agree.
    """

    clues: Callable[[], Mapping[str, Hashable]]
    content: Callable[[str], str]


class Draw:
    """The recordings in the sample's order. One is opened only when its size is needed."""

    def __init__(self, names: Sequence[str], count: Count, seed: int) -> None:
        self._order, self._count = shuffled(names, "sample", seed), count
        self._sizes: dict[str, int] = {}

    def counting(self, count: Count) -> Draw:
        """The same order, with other sizes. It begins with the recordings that are open by now."""
        other = copy(self)
        other._count, other._sizes = count, dict(count(list(self._sizes)))
        return other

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


class _Copies:
    """The exact copies among some recordings. Only those that share a clue are opened."""

    def __init__(self, names: Sequence[str], count: Count, check: CopyCheck, draw: Draw) -> None:
        self._names, self._count, self._draw = names, count, draw
        self._content, alike = cache(check.content), dict[Hashable, list[str]]()
        for name, clue in check.clues().items():
            alike.setdefault(clue, []).append(name)
        telling = (each for each in alike.values() if 1 < len(each) <= _MOST_ALIKE)
        self._alike = {name: each for each in telling for name in each}

    def _first_copy(self, name: str, may_be: Callable[[str], bool]) -> str | None:
        for other in filter(may_be, self._alike.get(name, ())):
            have_content = all(self._count([name, other]).values())
            if have_content and self._content(other) == self._content(name):
                return other
        return None

    def _numbered(self, copies: Mapping[str, str | None]) -> Indices:
        number = {name: at for at, name in enumerate(self._names)}
        pairs = [(number[name], number[other]) for name, other in copies.items() if other]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def passed_over(
        self, splits: Mapping[str, str], sampling: Sampling
    ) -> tuple[dict[str, list[str]], Indices]:
        """Each split's share, drawn from the recordings without a copy in a less held-out split.

        The (P, 2) numbers of those that were passed over and of their copies come with it.
        """
        copies: dict[str, str | None] = {}

        def count(names: Sequence[str]) -> dict[str, int]:
            sizes = self._count(names)
            for name in filter(self._alike.__contains__, names):
                earlier = SPLITS[: SPLITS.index(splits[name])]
                copies[name] = self._first_copy(name, partial(_lies_in, earlier, splits))
            return {name: 0 if copies.get(name) else sizes[name] for name in names}

        draw = self._draw.counting(count)
        return {one: draw.of_split(one, splits, sampling) for one in SPLITS}, self._numbered(copies)


def _lies_in(wanted: Sequence[str], splits: Mapping[str, str], name: str) -> bool:
    return splits[name] in wanted


def _opening_once(count: Count) -> Count:
    sizes: dict[str, int] = {}

    def counted(names: Sequence[str]) -> dict[str, int]:
        if new := [name for name in names if name not in sizes]:
            sizes.update(count(new))
        return {name: sizes[name] for name in names}

    return counted


def choose_recordings(
    places: Mapping[str, tuple[str, str]],
    count: Count,
    settings: SplitSettings,
    log: ReadLog,
    *,
    official: bool,
    check: CopyCheck | None = None,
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
    draw = Draw(names, count := _opening_once(count), settings.split_seed)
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
    sampled = {one: draw.of_split(one, splits, sampling) for one in SPLITS}
    if check is not None:
        clean, pairs = _Copies(names, count, check, draw).passed_over(splits, sampling)
        if not any(too_few_left(len(clean[one]), len(sampled[one])) for one in SPLITS):
            sampled, done = clean, "They were not sampled."
        else:
            log.warn(STRADDLING, straddling_message(names, pairs))
            done = "Too few would be left without them."
        if len(pairs):
            found = f"{len(pairs)} held-out recordings have a copy in another split"
            message = f"{found}, such as {listed(names, pairs)}. {done}"
            log.warnings.append(Notice("near-copies", message))
    used = sorted(chain(*sampled.values()), key=natural)
    return Chosen(used, splits, dict(zip(names, group.tolist(), strict=True)))
