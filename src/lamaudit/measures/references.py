"""Hand-built codes, which show what an error does and does not say."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.hashing import random_stream
from lamaudit.data.worlds import World
from lamaudit.measures.codes import Codes

FEATURES, SWAP = "input-features", "swap"
"""The families in ``results.csv`` of what the frozen features give, and of the swap's quality."""
CONSTANT, DIFFERENCE, QUANTISED = "constant", "difference", "quantised-difference"
"""The families of the hand-built codes that every audit scores."""
TARGET_COPY = "target-copy"
"""The family of a hand-built code that shows what copying scores."""
FAMILIES = (FEATURES, SWAP, CONSTANT, DIFFERENCE, QUANTISED, TARGET_COPY)

_LLOYD_ROUNDS = 20


def difference_code(states: Floats, pairs: Indices) -> Codes:
    """``z(x, y) = g(y) - g(x)``, which satisfies both identities on any pairing."""
    return Codes(pairs, states[pairs[:, 1]].astype(np.float64) - states[pairs[:, 0]])


def constant_code(pairs: Indices) -> Codes:
    """The same code for every pair, which scores exactly 1 and 2."""
    return Codes(pairs, np.ones((len(pairs), 1)))


def target_copy_code(states: Floats, pairs: Indices) -> Codes:
    """``z(x, y) = g(y)``, which reconstructs the target and ignores the source."""
    return Codes(pairs, states[pairs[:, 1]].astype(np.float64))


def _nearest(points: Floats, entries: Floats) -> Indices:
    return np.asarray(squared_distances(points, entries).argmin(axis=1))


def _codebook(points: Floats, size: int, rng: np.random.Generator) -> Floats:
    """k-means from a seeded sample. An entry that wins no point stays where it is."""
    entries = points[rng.choice(len(points), min(size, len(points)), replace=False)]
    for _ in range(_LLOYD_ROUNDS):
        nearest, sums = _nearest(points, entries), np.zeros_like(entries)
        np.add.at(sums, nearest, points)
        counts = np.bincount(nearest, minlength=len(entries))[:, None]
        entries = np.where(counts > 0, sums / np.maximum(counts, 1), entries)
    return entries


def quantised_difference_code(
    states: Floats, pairs: Indices, training: Indices, tokens: int, codebook_size: int
) -> Codes:
    """The difference code at the capacity of a quantiser of ``tokens`` x ``codebook_size``.

    Each token takes an equal share of the dimensions, and rounds it to the nearest entry of a
    codebook that k-means fitted on the differences of the ``training`` pairs.
    """
    values, seen = (np.asarray(difference_code(states, each).values) for each in (pairs, training))
    rng, ids = random_stream("quantised difference"), []
    for part in np.array_split(np.arange(values.shape[1]), min(tokens, values.shape[1])):
        entries = _codebook(seen[:, part], codebook_size, rng)
        ids.append(_nearest(values[:, part], entries))
        values[:, part] = entries[ids[-1]]
    return Codes(pairs, values, ids=np.stack(ids, axis=1), codebook_size=codebook_size)


def exact_potentials(world: World) -> dict[str, Floats]:
    """The g of the paper's three exact codes: controllable, nuisance, and their even mixture."""
    q, n = world.controllable, world.nuisance
    return {"controllable": q, "nuisance": n, "mixture": np.hstack([q, n]) / np.sqrt(2)}
