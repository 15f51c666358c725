"""The sampled real pairs of each split, and a model's codes for them, as the inputs of probes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.fitting.probe import HELD_OUT
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.samples import Samples

_WIDEST_STATE_VECTOR, _STILL_AXES = 64, 64


class Steps:
    """What the measures of a code need from the data alone.

    Attributes:
        transitions: (n,) the sampled transitions of each split.
        weights: (n,) the weight of each training pair in a fit.
        pairs: (n, 2) their source and target states.
        groups: (n,) their independent recordings.
        usable: Whether every split has some, as fitting, choosing and scoring need.
    """

    def __init__(
        self, dataset: Dataset, transitions: Mapping[str, Indices], weights: Floats | None = None
    ) -> None:
        self._features, self.transitions, self.weights = dataset.features, transitions, weights
        self.pairs = {split: dataset.pairs(chosen) for split, chosen in transitions.items()}
        self.groups = {split: dataset.group[chosen] for split, chosen in transitions.items()}
        self.usable = all(len(pairs) > 1 for pairs in self.pairs.values())
        self._of_codes: WeakKeyDictionary[Codes, CodeInputs] = WeakKeyDictionary()

    @classmethod
    def every(cls, samples: Samples) -> Steps:
        """All the probed transitions. Build it with ``once_per_data``."""
        return cls(samples.dataset, {split: samples.probed(split) for split in SPLITS})

    def with_stills(self) -> Indices:
        """Each pair (a, b), and (a, a)."""
        steps = list(self.pairs.values()) if self.usable else []
        return distinct_pairs(steps + stills(steps))

    def frozen(self, states: Indices) -> Floats:
        """The frozen features of these states."""
        assert self._features is not None
        return self._features[states].astype(np.float64)

    def changes(self) -> dict[str, Floats]:
        """The change of the frozen features over each pair."""
        ends = self.pairs.items()
        return {split: self.frozen(pairs[:, 1]) - self.frozen(pairs[:, 0]) for split, pairs in ends}

    @cached_property
    def change(self) -> Ridge:
        """That change, with each column standardised."""
        return Ridge(self.changes(), by_column=True)

    @cached_property
    def in_a_row(self) -> tuple[Indices, Indices]:
        """The training pairs whose target is the source of another, and those others."""
        sources, targets = self.pairs["train"].T
        _, earlier, later = np.intersect1d(targets, sources, return_indices=True)
        return earlier, later

    @cached_property
    def sizes(self) -> dict[str, Floats]:
        """(n,) the length of that change, for each held-out pair."""
        ends = {split: map(self.frozen, self.pairs[split].T) for split in HELD_OUT}
        return {split: np.sqrt(energy(b - a)) for split, (a, b) in ends.items()}

    @cached_property
    def source(self) -> Ridge:
        """The source's frozen features. A few are a state vector, each in a unit of its own."""
        rows = {split: self.frozen(pairs[:, 0]) for split, pairs in self.pairs.items()}
        return Ridge(rows, self.weights, by_column=rows["train"].shape[1] <= _WIDEST_STATE_VECTOR)

    def of(self, codes: Codes) -> CodeInputs:
        """A model's codes as inputs, which all measures share while the codes live."""
        if codes not in self._of_codes:
            self._of_codes[codes] = CodeInputs(proxy(codes), self.pairs, self.weights)
        return self._of_codes[codes]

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


class CodeInputs:
    """One model's codes in their principal axes. Each form is decomposed when first needed."""

    def __init__(self, codes: Codes, pairs: Mapping[str, Indices], weights: Floats | None) -> None:
        self._codes, self._pairs, self._weights = codes, pairs, weights

    @cached_property
    def code(self) -> Ridge:
        """z(a, b)."""
        return Ridge(centred(self._codes, self._pairs), self._weights)

    def _stills(self) -> dict[str, Floats]:
        pairs = dict(zip(self._pairs, stills(self._pairs.values()), strict=True))
        return self._above_rounding(centred(self._codes, pairs))

    def _above_rounding(self, rows: dict[str, Floats]) -> dict[str, Floats]:
        if energy(rows["train"]).mean() > (1e-5 * self.code.unit) ** 2:
            return rows
        return {split: part[:, :0] for split, part in rows.items()}

    @cached_property
    def still(self) -> Ridge:
        """z(a, a): the model's own description of the source. It has no axes if it is constant."""
        return Ridge(self._stills(), self._weights)

    @cached_property
    def response(self) -> Ridge:
        """z(a, b) less as much of z(a, a) as it holds. For a code of the source it has no axes."""
        if self.still.is_constant or self.code.is_constant:
            return self.code
        code, still = centred(self._codes, self._pairs), self._stills()
        held = share_held(code["train"], still["train"])
        for split in code:
            code[split] -= held * still[split]
        return Ridge(self._above_rounding(code), self._weights)

    @cached_property
    def response_and_still(self) -> Ridge:
        """Both side by side, each at its own common scale."""
        if self.still.is_constant:
            return self.response
        both = self.response.rows.items()
        rows = {at: np.hstack([one, self.still.rows[at][:, :_STILL_AXES]]) for at, one in both}
        return Ridge(rows, self._weights)


def stills(steps: Iterable[Indices], end: int = 0) -> list[Indices]:
    """For each list of pairs (a, b), the pairs (a, a); or with ``end=1``, (b, b)."""
    return [pairs[:, [end, end]] for pairs in steps]


def centred(codes: Codes, steps: Mapping[str, Indices]) -> dict[str, Floats]:
    """The codes of each split's pairs, less their training mean.

    A column that varies only by the rounding of float32 becomes zero.
    """
    values = {split: codes.flat(*pairs.T) for split, pairs in steps.items()}
    mean = values["train"].mean(axis=0)
    for part in values.values():
        part -= mean
    largest = np.max([np.maximum(part.max(0), -part.min(0)) for part in values.values()], axis=0)
    for part in values.values():
        part *= largest > 1e-6 * np.abs(mean)
    return values


def share_held(code: Floats, still: Floats, signal: float = 1.0) -> float:
    """The multiple of (n, width) centred still codes, from 0 to 1, that is nearest to the codes.

    A normalised code blows up whatever little a still frame gives, and holds next to none of it.

    Args:
        signal: The share of the still codes' variance that is no noise. Noise shrinks a slope.
    """
    return float(np.clip(np.vdot(code, still) / (signal * np.vdot(still, still) or 1), 0, 1))


def products(one: Floats, other: Floats) -> Floats:
    """(..., n) the inner product of each row with its counterpart."""
    return np.asarray(np.einsum("...j,...j->...", one, other))


def energy(rows: Floats) -> Floats:
    """(..., n) the squared length of each row."""
    return products(rows, rows)
