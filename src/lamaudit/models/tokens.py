"""Codes of whole numbers, which name entries of a codebook and are no quantities."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.hashing import random_stream
from lamaudit.core.storage.file_rows import Rows, row_blocks
from lamaudit.measures.codes import Codes, flatten
from lamaudit.measures.reduction import WIDEST

_MOST_TOKENS_AS_FLOATS = 256
_ODD = np.uint64(0x9E3779B97F4A7C15)


def are_tokens(values: Rows) -> bool:
    """Whether (n, ...) codes are integers, or indices that were cast to floats.

    Floats that hold bits, negative levels such as FSQ's, or a whole picture are quantities.
    """
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    if math.prod(values.shape[1:]) > _MOST_TOKENS_AS_FLOATS:
        return False
    numbers = np.asarray(values)
    are_indices = np.isfinite(numbers).all() and np.array_equal(numbers, np.abs(np.rint(numbers)))
    return bool(are_indices) and len(np.unique(numbers)) > 2


def _hashed(tokens: Rows) -> Floats:
    """(n, WIDEST) the count sketch of the tokens' one-hot rows, which are never formed."""
    salts = random_stream("tokens").integers(2**63, size=tokens[:1].size, dtype=np.uint64)
    sketch = np.empty((len(tokens), WIDEST), np.float32)
    for block in row_blocks(len(tokens), tokens):
        mixed = (flatten(tokens[block]).astype(np.int64).view(np.uint64) + salts) * _ODD
        mixed = ((mixed ^ (mixed >> np.uint64(32))) * _ODD >> np.uint64(32)).astype(np.int64)
        sketch[block] = [np.bincount(row // 2 % WIDEST, 1 - row % 2 * 2, WIDEST) for row in mixed]
    return sketch


def one_hot(tokens: Rows, among: Rows | None = None) -> Floats:
    """(n, width): a column for each entry that each token takes; a sketch if they are too many.

    Args:
        among: Other tokens, whose entries are the columns. An entry that they lack gets none.
    """
    if tokens[:1].size > WIDEST:
        return _hashed(tokens)
    used = [np.unique(one) for one in flatten(np.asarray(tokens if among is None else among)).T]
    if sum(map(len, used)) > WIDEST:
        return _hashed(tokens)
    each = zip(flatten(np.asarray(tokens)).T, used, strict=True)
    return np.hstack([token[:, None] == entries for token, entries in each]).astype(np.float32)


def is_measured_as_tokens(codes: Codes) -> bool:
    """Whether ``with_tokens`` turns this level into one-hot rows."""
    return codes.compose is np.add and are_tokens(codes.values)


def _as_tokens(codes: Codes) -> Codes:
    if not is_measured_as_tokens(codes):
        return codes
    ids: Array | None = codes.ids
    if ids is None and codes.width <= WIDEST:
        ids = flatten(np.asarray(codes.values)).astype(np.int64)
    return replace(codes, values=one_hot(codes.values), ids=ids, decoder=None, is_tokens=True)


def with_tokens(levels: Mapping[str, Codes]) -> dict[str, Codes]:
    """The levels as they are measured: one of whole numbers becomes one-hot rows.

    Give it all of a model's pairs at once, since the columns are the entries that occur. A model
    that declares a composition computes with its numbers, and they are left as they are.
    """
    return {name: _as_tokens(codes) for name, codes in levels.items()}
