"""A model's codes as named arrays, which is how they are stored and how they come back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices, Mask, pair_numbers
from lamaudit.core.storage.file_rows import Rows, take_rows
from lamaudit.measures.codes import Codes, all_finite, flatten
from lamaudit.models.tokens import are_tokens

Levels = Mapping[str, Codes]
"""A model's codes by level, the primary one first."""

COUNTS = ("codebook_size", "context", "frame_stack", "nondeterministic")
"""Single whole numbers, which are stored unless they are zero."""

EXTRAS = ("ids", "states", "decoded", "decoder", *COUNTS)
RESPONSE = "responses."
"""What the key of each of ``Codes.responses`` starts with."""

_CODES = "codes"


def require_finite(levels: Levels) -> None:
    """No error can be computed from a NaN, and leaving those pairs out would bias the rest."""
    for codes in levels.values():
        parts = {"codes": codes.values, "states": codes.states, "decoded steps": codes.decoded}
        for name, values in parts.items():
            if values is not None and not all_finite(values):
                raise FloatingPointError(f"the model's {name} hold NaN or infinity")


def level_key(level: str) -> str:
    """``codes`` for the only level, and ``codes.NAME`` for a named one."""
    return f"{_CODES}.{level}" if level else _CODES


def level_names(keys: Sequence[str]) -> list[str]:
    """The levels that these keys hold, in their order."""
    return [name for base, _, name in (key.partition(".") for key in keys) if base == _CODES]


def may_stay_on_disk(key: str) -> bool:
    """Whether the measures can read the array under this key from a file, row by row."""
    return key in ("states", "decoded") or bool(level_names([key]))


def to_arrays(levels: Levels) -> dict[str, Rows]:
    """Everything but the pairs and the composition."""
    first = next(iter(levels.values()))
    extras: dict[str, Any] = {name: getattr(first, name) for name in EXTRAS}
    extras |= {name: int(extras[name] or 0) or None for name in COUNTS}
    return {
        **{RESPONSE + name: values for name, values in first.responses.items()},
        **{level_key(level): codes.values for level, codes in levels.items()},
        **{
            name: part if may_stay_on_disk(name) else np.asarray(part)
            for name, part in extras.items()
            if part is not None
        },
    }


def from_arrays(arrays: Mapping[str, Rows], levels: Sequence[str], pairs: Indices) -> Levels:
    """The inverse of ``to_arrays``."""
    extras: dict[str, Any] = {name: arrays[name] for name in EXTRAS if name in arrays}
    for name in extras.keys() & set(COUNTS):
        extras[name] = int(extras[name].item())
    if "ids" in extras:
        extras["ids"] = flatten(extras["ids"])
    extras["responses"] = {
        key.removeprefix(RESPONSE): part for key, part in arrays.items() if key.startswith(RESPONSE)
    }
    others = {name: extras[name] for name in extras.keys() & {"states", "context", "frame_stack"}}
    return {
        level: Codes(pairs, arrays[level_key(level)], **(others if place else extras))
        for place, level in enumerate(levels)
    }


def with_first(levels: Levels, **changes: Any) -> Levels:
    """The levels, with these fields of the primary one changed."""
    name, first = next(iter(levels.items()))
    return {**levels, name: replace(first, **changes)}


def _are_held(parts: Sequence[Levels], pairs: Indices) -> Mask:
    held = [pair_numbers(*next(iter(part.values())).pairs.T) for part in parts]
    return np.isin(pair_numbers(*pairs.T), np.concatenate([np.empty(0, np.int64), *held]))


def lacking(parts: Sequence[Levels], pairs: Indices) -> Indices:
    """Those of ``pairs`` that no part holds."""
    return pairs[~_are_held(parts, pairs)]


def holding(parts: Sequence[Levels], pairs: Indices) -> Indices:
    """Those of ``pairs`` that some part holds."""
    return pairs[_are_held(parts, pairs)]


def codebook_of(levels: Levels) -> tuple[int, int] | None:
    """(tokens, entries a token) of a model's quantiser, if it has one of a known size."""
    first = next(iter(levels.values()))
    if not first.codebook_size:
        return None
    if first.ids is not None:
        return first.ids.shape[1], first.codebook_size
    return first.width if are_tokens(first.values) else 1, first.codebook_size


def _places(held: Sequence[Indices], wanted: Indices) -> Indices:
    distinct, first = np.unique(np.concatenate(held), return_index=True)
    return np.asarray(first[np.searchsorted(distinct, wanted)])


def select(parts: Sequence[Levels], pairs: Indices) -> dict[str, Codes]:
    """The codes of exactly ``pairs``, from parts that hold them all, in any order."""
    held = [next(iter(part.values())).pairs for part in parts]
    rows = _places([pair_numbers(*each.T) for each in held], pair_numbers(*pairs.T))
    states = _places([np.unique(each) for each in held], np.unique(pairs))
    places = {"values": rows, "ids": rows, "decoded": rows, "states": states}
    selected = {}
    for level, first in parts[0].items():
        taken: dict[str, Any] = {
            name: take_rows([getattr(part[level], name) for part in parts], where)
            for name, where in places.items()
            if getattr(first, name) is not None
        }
        responses = max((part[level].responses for part in parts), key=len)
        selected[level] = replace(first, pairs=pairs, responses=responses, **taken)
    return selected


def agree(one: Levels, other: Levels, tolerance: float = 1e-3) -> bool:
    """Whether two encodings of the same pairs are equal, up to rounding."""
    if list(one) != list(other):
        return False
    for level, codes in one.items():
        first, second = np.asarray(codes.values, np.float64), np.asarray(other[level].values)
        if first.shape != second.shape:
            return False
        if np.linalg.norm(first - second) > tolerance * np.linalg.norm(first):
            return False
    return True
