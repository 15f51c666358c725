"""Impostors: states that are as far from a source as its true successor is."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.candidates import step_sizes
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.edges import Edges

NEARER, FARTHER = 0, 1
IMPOSTORS_A_SIDE = 2

# A long recording offers the rows around the transition, and a sample of the others.
_NEAR_ROWS, _FAR_ROWS = 96, 96
# Within this many steps of the source lie the source, its successor and its predecessor, and, where
# windows overlap, frames that are nearly the same as these.
_CLEAR_STEPS = 1.5
_EQUAL_DISTANCE = 1e-6


def _offered_rows(
    dataset: Dataset, chosen: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Pairs of a place in ``chosen`` and another row of the same recording."""
    recording = dataset.recording
    first = np.searchsorted(recording, recording[chosen], side="left")[:, None]
    stop = np.searchsorted(recording, recording[chosen], side="right")[:, None]
    window = np.maximum(np.minimum(chosen[:, None] - _NEAR_ROWS // 2, stop - _NEAR_ROWS), first)
    # Log-uniform jumps, since the time over which states drift one step apart is unknown.
    shape, shortest = (len(chosen), _FAR_ROWS), _NEAR_ROWS / 2
    jumps = shortest * np.maximum((stop - first) / shortest, 1) ** rng.random(shape)
    far = chosen[:, None] + jumps.astype(np.int64) * rng.choice([-1, 1], shape)
    rows = np.hstack([window + np.arange(_NEAR_ROWS), far])
    inside = (rows >= first) & (rows < stop)
    return np.nonzero(inside)[0], rows[inside]


def find_impostors(
    dataset: Dataset, features: Floats, chosen: Indices, tolerance: float, rng: np.random.Generator
) -> tuple[Indices, Indices, Floats]:
    """The impostors of the ``chosen`` transitions: for each, its transition, state and weights.

    An impostor is another post-state of the same recording whose distance from the source is within
    ``tolerance`` of the true step's. Its two weights are for the nearer and the farther side; those
    of one transition sum to one on each side that it has. An equal distance counts on both.
    """
    place, row = _offered_rows(dataset, chosen, rng)
    start, end = dataset.start[chosen][place], dataset.end[chosen][place]
    clear = np.abs(dataset.end[row] - start) >= _CLEAR_STEPS * (end - start)
    states = len(dataset.state_recording)
    place, state = np.divmod(np.unique((place * states + dataset.target[row])[clear]), states)
    source, edges = dataset.source[chosen], Edges(dataset.source, dataset.target)
    apart = (state != source[place]) & ~edges.joins(source[place], state)
    place, state = place[apart], state[apart]

    step = step_sizes(features, source, dataset.target[chosen])[place]
    excess = step_sizes(features, source[place], state) - step
    sides = np.stack([excess <= _EQUAL_DISTANCE * step, excess >= -_EQUAL_DISTANCE * step], axis=1)
    sides &= ((np.abs(excess) <= tolerance * step) & (step > 0))[:, None]

    weight = np.zeros(sides.shape)
    shuffled = np.lexsort((rng.random(len(place)), place))
    for side in (NEARER, FARTHER):
        members = shuffled[sides[shuffled, side]]
        rank = np.arange(len(members)) - np.searchsorted(place[members], place[members])
        kept = members[rank < IMPOSTORS_A_SIDE]
        weight[kept, side] = 1 / np.bincount(place[kept], minlength=1)[place[kept]]
    used = weight.any(axis=1)
    return chosen[place[used]], state[used], weight[used]


def later_ones(
    timeline: Timeline, transition: Indices, state: Indices, weight: Floats
) -> tuple[Indices, Indices, Floats]:
    """What ``find_impostors`` found, without the impostors that come before their source."""
    keep = ~timeline.goes_back(timeline.dataset.source[transition], state)
    transition, state, weight = transition[keep], state[keep], weight[keep]
    totals = np.zeros((len(timeline.dataset.source), 2))
    np.add.at(totals, transition, weight)
    return transition, state, weight / np.where(weight > 0, totals[transition], 1)
