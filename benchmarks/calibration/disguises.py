"""Changes to a code's form that leave what it carries as it was."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lamaudit.core.arrays import Floats, squared_distances

Disguise = Callable[[Floats], Floats]
Maker = Callable[[Floats, np.random.Generator], Disguise]
"""Makes a disguise, given (N, width) training codes of mean zero and mean variance one."""

_HIDDEN, _WIDTH, _ENTRIES = 32, 16, 32


def _rotated(seen: Floats, rng: np.random.Generator) -> Disguise:
    rotation = np.linalg.qr(rng.standard_normal((seen.shape[1],) * 2))[0]
    return lambda code: code @ rotation


def _rescaled_and_offset(seen: Floats, rng: np.random.Generator) -> Disguise:
    unit = 10 ** rng.uniform(-4, 4)
    return lambda code: unit * (code + 50)


def _tanh(seen: Floats, rng: np.random.Generator) -> Disguise:
    return lambda code: np.tanh(2 * code)


def _mlp(seen: Floats, rng: np.random.Generator) -> Disguise:
    first = rng.standard_normal((seen.shape[1], _HIDDEN)) / np.sqrt(seen.shape[1])
    bias, second = rng.normal(0, 0.5, _HIDDEN), rng.standard_normal((_HIDDEN, _WIDTH))
    return lambda code: np.maximum(code @ first + bias, 0) @ second


def _quantised_tokens(seen: Floats, rng: np.random.Generator) -> Disguise:
    """Each pair of columns is a token, with a codebook of its own."""
    entries = seen[rng.choice(len(seen), _ENTRIES, replace=False)]
    books = np.array_split(entries, seen.shape[1] // 2, axis=1)

    def quantise(code: Floats) -> Floats:
        tokens = zip(np.array_split(code, len(books), axis=1), books, strict=True)
        nearest = [book[squared_distances(part, book).argmin(axis=1)] for part, book in tokens]
        return np.hstack(nearest)

    return quantise


def _padded(seen: Floats, rng: np.random.Generator) -> Disguise:
    """Columns of noise, which hold a fifth of the variance."""
    size = np.sqrt(seen.shape[1] / _WIDTH / 4)
    return lambda code: np.hstack([code, rng.normal(0, size, (len(code), _WIDTH))])


def _quiet_axes(seen: Floats, rng: np.random.Generator) -> Disguise:
    return lambda code: np.hstack([code, rng.normal(0, 1e-3, (len(code), _WIDTH))])


def _unit_length(seen: Floats, rng: np.random.Generator) -> Disguise:
    return lambda code: code / np.linalg.norm(code, axis=1, keepdims=True).clip(1e-12)


def _binary(seen: Floats, rng: np.random.Generator) -> Disguise:
    mixing = rng.standard_normal((seen.shape[1], _HIDDEN))
    return lambda code: np.sign(code @ mixing)


def _five_levels(seen: Floats, rng: np.random.Generator) -> Disguise:
    """Finite scalar quantisation."""
    return lambda code: np.round(2.49 * np.tanh(code))


DISGUISES: dict[str, Maker] = {
    "rotated": _rotated,
    "rescaled and offset": _rescaled_and_offset,
    "tanh": _tanh,
    "random MLP": _mlp,
    "quantised tokens": _quantised_tokens,
    "padded with noise": _padded,
    "quiet axes": _quiet_axes,
    "unit length": _unit_length,
    "binary": _binary,
    "five levels": _five_levels,
}
