"""The sampled real pairs of each split, and a model's codes for them and for still frames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.codes import Codes
from lamaudit.measures.fitting.ridge import BySplit, Ridge
from lamaudit.measures.samples import Samples

HELD_OUT = ("val", "test")


class Steps:
    """What the measures of a code need from the data alone. Build it with ``once_per_data``.

    Attributes:
        pairs: (n, 2) the source and target states of each split's sampled transitions.
        groups: (n,) their independent recordings.
        usable: Whether every split has some, as fitting, choosing and scoring need.
    """

    def __init__(self, samples: Samples) -> None:
        dataset = samples.dataset
        self._features = dataset.features
        self.pairs = {split: samples.steps(split) for split in SPLITS}
        self.groups = {split: dataset.group[samples.transitions(split)] for split in SPLITS}
        self.usable = all(len(pairs) > 1 for pairs in self.pairs.values())

    def frozen(self, states: Indices) -> Floats:
        """The frozen features of these states."""
        assert self._features is not None
        return self._features[states].astype(np.float64)

    def changes(self) -> dict[str, Floats]:
        """The change of the frozen features over each pair."""
        ends = self.pairs.items()
        return {split: self.frozen(pairs[:, 1]) - self.frozen(pairs[:, 0]) for split, pairs in ends}

    @cached_property
    def source(self) -> Ridge:
        """The source's frozen features, ready to fit."""
        return Ridge({split: self.frozen(pairs[:, 0]) for split, pairs in self.pairs.items()})

    @cached_property
    def partners(self) -> dict[str, Indices]:
        """(n,) for each held-out pair, a random other pair of its split.

        It is from another recording wherever the split has one.
        """
        partners: dict[str, Indices] = {}
        for split in HELD_OUT:
            groups, rng = self.groups[split], random_stream("other pair", split)
            groups = groups if np.ptp(groups) else np.arange(len(groups))
            order = np.argsort(groups, kind="stable")
            first, end = (np.searchsorted(groups[order], groups, at) for at in ("left", "right"))
            partners[split] = order[(end + rng.integers(len(groups) - (end - first))) % len(groups)]
        return partners


def stills(steps: Iterable[Indices], end: int = 0) -> list[Indices]:
    """For each list of pairs (a, b), the pairs (a, a); or with ``end=1``, (b, b)."""
    return [pairs[:, [end, end]] for pairs in steps]


def centred(codes: Codes, steps: Mapping[str, Indices]) -> dict[str, Floats]:
    """The codes of each split's pairs, less their training mean.

    A column that varies only by the rounding of float32 becomes zero.
    """
    values = {split: codes.flat(*pairs.T) for split, pairs in steps.items()}
    mean = values["train"].mean(axis=0)
    values = {split: part - mean for split, part in values.items()}
    largest = np.max([np.abs(part).max(axis=0) for part in values.values()], axis=0)
    return {split: part * (largest > 1e-6 * np.abs(mean)) for split, part in values.items()}


def still_codes(codes: Codes, steps: Mapping[str, Indices]) -> dict[str, Floats]:
    """``centred`` codes z(a, a) of the source of each pair."""
    return centred(codes, dict(zip(steps, stills(steps.values()), strict=True)))


def response(moving: BySplit, still: BySplit) -> dict[str, Floats]:
    """z(a, b) - z(a, a): what the target adds to the code. It is zero for any code of a alone."""
    varies = moving["train"].any(axis=0)
    return {split: (moving[split] - still[split]) * varies for split in moving}


def energy(rows: Floats) -> Floats:
    """(n,) the squared length of each row."""
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
