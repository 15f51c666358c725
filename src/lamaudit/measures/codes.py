"""What a measure sees of a model: its codes for a list of state pairs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, pair_numbers
from lamaudit.core.storage.file_rows import Rows, row_blocks
from lamaudit.measures.reduction import reduced

PREDICTIONS = ("predicted_pairs", "predicted_frames")
"""Responses for the report's pictures: (K, 2, 2) a pair and another one, and (K, 2, cameras,
height, width, 3) the first one's target, as predicted from each one's code."""


def distinct_pairs(lists: Iterable[Indices]) -> Indices:
    """The (P, 2) sorted union of several lists of state pairs."""
    pairs = np.concatenate([np.empty((0, 2), np.int64), *lists])
    numbers = np.unique(pair_numbers(pairs[:, 0], pairs[:, 1]))
    return np.stack([numbers >> 32, numbers & 0xFFFFFFFF], axis=1)


@dataclass(frozen=True, eq=False)
class Codes:
    """One code level of one model.

    A wide array may be on disk. ``flat``, ``state`` and ``decoded_steps`` are always of a bounded
    width; ``of`` is exact, and is for one of ``blocks`` at a time.

    Attributes:
        pairs: (P, 2) as ``distinct_pairs`` gives them.
        values: (P, ...) the code of each pair.
        compose: The model's composition of two batches of codes, in their own shape.
        invert: The model's inverse of a batch of codes.
        ids: (P, tokens) a quantiser's indices, out of ``codebook_size``.
        states: (U, d) the model's embedding of each state in ``np.unique(pairs)``.
        decoded: (P, d) the change of state that the decoder predicts for each pair.
        decoder: (d, code width) the decoder's matrix, where it is linear.
        context: How many frames the model saw before each source.
        frame_stack: How many consecutive frames it saw at each end of a pair; 0 for a single one.
        nondeterministic: The codes are random or depend on their batch, and the user allowed it.
        is_tokens: The model gave whole numbers, and ``values`` are their one-hot rows.
        responses: What the model itself gave on a few test pairs, one number a pair. ``source`` is
            the pair's first state. With a decoder: the mean squared error of the target under the
            pair's ``own`` code, an ``other`` pair's, one that went through a ``cycle``, and if one
            were to ``repeat`` the source. A decoder of frames adds the ``PREDICTIONS``.
        altered: Where a model of frames is at hand: given a nuisance's name and (n, 2) pairs, their
            ``flat`` codes under that nuisance. It encodes those that are not stored.
    """

    pairs: Indices
    values: Rows
    compose: Callable[[Floats, Floats], Floats] = np.add
    invert: Callable[[Floats], Floats] = np.negative
    ids: Indices | None = None
    codebook_size: int | None = None
    states: Rows | None = None
    decoded: Rows | None = None
    decoder: Floats | None = None
    context: int = 0
    frame_stack: int = 0
    nondeterministic: bool = False
    is_tokens: bool = False
    responses: Mapping[str, Array] = field(default_factory=dict)
    altered: Callable[[str, Indices], Floats] | None = None

    @cached_property
    def _numbers(self) -> Indices:
        return pair_numbers(self.pairs[:, 0], self.pairs[:, 1])

    @cached_property
    def _state_numbers(self) -> Indices:
        return np.unique(self.pairs)

    @cached_property
    def _probed(self) -> Floats:
        return reduced(self.values)

    @cached_property
    def _probed_states(self) -> Floats:
        assert self.states is not None
        return reduced(self.states)

    @cached_property
    def decoded_steps(self) -> Floats:
        """``decoded``, in the space of ``state``."""
        assert self.decoded is not None
        return reduced(self.decoded)

    @property
    def width(self) -> int:
        """How many numbers one code has."""
        return math.prod(self.values.shape[1:])

    def blocks(self, count: int) -> Iterator[slice]:
        """Slices that cover ``count`` pairs, each so short that their codes take little memory."""
        return row_blocks(count, self.values)

    def rows(self, source: Indices, target: Indices) -> Indices:
        """Where these pairs stand in ``pairs``."""
        wanted = pair_numbers(source, target)
        found = np.minimum(np.searchsorted(self._numbers, wanted), len(self.pairs) - 1)
        if not np.array_equal(self._numbers[found], wanted):
            raise KeyError("a measure asked for a pair that it did not declare")
        return found

    def of(self, source: Indices, target: Indices) -> Floats:
        """The codes of these pairs in float64, in their own shape."""
        return self.values[self.rows(source, target)].astype(np.float64)

    def flat(self, source: Indices, target: Indices) -> Floats:
        """The codes of these pairs in float64, one row each; a wide code is ``reduced``."""
        return flatten(self._probed[self.rows(source, target)].astype(np.float64))

    def state(self, states: Indices) -> Floats:
        """The model's embeddings of these states in float64, one row each, ``reduced`` if wide."""
        return flatten(
            self._probed_states[np.searchsorted(self._state_numbers, states)].astype(np.float64)
        )

    def with_values(self, values: Floats) -> Codes:
        """The same pairs under another additive code."""
        return replace(self, values=values, compose=np.add, invert=np.negative, ids=None)


def all_finite(values: Rows) -> bool:
    """Whether an array holds neither NaN nor infinity."""
    return all(np.isfinite(values[block]).all() for block in row_blocks(len(values), values))


def flatten(batch: Floats) -> Floats:
    """One row an item, also for an empty batch."""
    return batch.reshape(len(batch), int(np.prod(batch.shape[1:])))
