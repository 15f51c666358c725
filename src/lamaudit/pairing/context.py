"""The context of a pair of states, for models that take frames from before the source.

One rule serves every kind of pair: the context continues the pair backward from its source, a step
at a time. That gives earlier frames, unless the target itself is earlier than the source. The pair
is then part of the recording played in reverse, and its context is the later frames. So the target
is never in the context, and the context is equally far from the source in every kind of pair.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices, Mask
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.edges import Edges

_SPACING_TOLERANCE = 0.25


def _first_times(
    states: int, source: Indices, target: Indices, start: Floats, end: Floats
) -> Floats:
    """(S,) when each state is first seen; infinite for one that is in no transition."""
    time = np.full(states, np.inf)
    np.minimum.at(time, np.concatenate([source, target]), np.concatenate([start, end]))
    return time


def _one_step_before(
    recording: Indices, source: Indices, target: Indices, start: Floats, end: Floats
) -> Indices:
    """(S,) the state one transition before each state; the state itself if none is earlier.

    Where no transition leads to a state, it is the earlier state nearest to the right time.
    """
    time = _first_times(len(recording), source, target, start, end)
    seen = np.flatnonzero(np.isfinite(time))
    seen = seen[np.lexsort((time[seen], recording[seen]))]
    duration = np.zeros(len(recording))
    duration[source] = end - start
    # Complex numbers sort by their real part first, which searches all recordings at once.
    moments = recording[seen] + 1j * time[seen]
    wanted, first = moments - 1j * duration[seen], np.searchsorted(recording[seen], recording[seen])
    last = np.maximum(np.arange(len(seen)) - 1, first)
    above = np.searchsorted(moments, wanted).clip(first, last)
    below = np.maximum(above - 1, first)
    nearest = np.where(abs(moments[below] - wanted) < abs(moments[above] - wanted), below, above)

    before = np.arange(len(recording))
    before[seen] = seen[nearest]
    arrivals = np.flatnonzero((source != target) & (end == time[target]))
    before[target[arrivals]] = source[arrivals]
    return before


@dataclass(frozen=True, eq=False)
class Timeline:
    """The order in time of a data set's states."""

    dataset: Dataset

    @cached_property
    def _time(self) -> Floats:
        data = self.dataset
        states = len(data.state_recording)
        return _first_times(states, data.source, data.target, data.start, data.end)

    @cached_property
    def neighbours(self) -> Indices:
        """(2, S) the state one step before each state, and the one a step after it."""
        data, recording = self.dataset, self.dataset.state_recording
        if data.state_neighbours is not None:
            return data.state_neighbours
        before = _one_step_before(recording, data.source, data.target, data.start, data.end)
        after = _one_step_before(recording, data.target, data.source, -data.end, -data.start)
        return np.stack([before, after])

    @cached_property
    def _edges(self) -> Edges:
        return Edges(self.dataset.source, self.dataset.target)

    @property
    def identity(self) -> str:
        """A hash of all that decides a context."""
        return digest(self.neighbours, self._time, self.dataset.source, self.dataset.target)

    def goes_back(self, source: Indices, target: Indices) -> Mask:
        """Whether each target comes before its source, in the same recording."""
        recording = self.dataset.state_recording
        earlier = (recording[source] == recording[target]) & (
            self._time[target] < self._time[source]
        )
        # A state that is visited twice has no one time, so the transitions themselves decide.
        reverses = self._edges.holds(target, source)
        return np.asarray((earlier | reverses) & ~self._edges.holds(source, target))

    def context(self, source: Indices, target: Indices, frames: int) -> Indices:
        """(P, frames) the context of each pair, ending with the state next to the source.

        Where the recording runs out, the last state that it has is repeated.
        """
        direction = self.goes_back(source, target).astype(np.int64)
        states = [source]
        for _ in range(frames):
            states.append(self.neighbours[direction, states[-1]])
        return np.stack(states[::-1], axis=1)[:, :frames]

    def uneven_share(self) -> float:
        """The share of transitions whose context is not about one of their steps away."""
        data = self.dataset
        previous, step = self.neighbours[0, data.source], data.end - data.start
        uneven = abs(data.start - self._time[previous] - step) > _SPACING_TOLERANCE * step
        at_the_start = (self.neighbours[0, previous] == previous) | np.isinf(self._time[previous])
        return float(np.mean(uneven & ~at_the_start))


def context_states(
    states: Mapping[str, Indices], timeline: Timeline, frames: int
) -> dict[str, Indices]:
    """The (T, frames) context of every pair in these training items, under its name in an item."""
    sides = (("a", "b"), ("b", "c"), ("a", "c"), ("b", "a"))
    ends = {"context": ("source", "target")}
    for prefix in ("", "negative_"):
        if f"{prefix}a" in states:
            ends |= {f"{prefix}context_{x}{y}": (prefix + x, prefix + y) for x, y in sides}
    return {name: timeline.context(states[x], states[y], frames) for name, (x, y) in ends.items()}
