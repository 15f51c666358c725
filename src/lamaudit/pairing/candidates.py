"""The states that may stand in for each transition's true successor."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.edges import Edges, preceding
from lamaudit.pairing.settings import PairingSettings

_NUMBERS_AT_ONCE = 1 << 16  # They stay in the processor's cache.
_BLOCK = 128
_UNIFORM_CHOICES = 32


def _pools(span: slice, rng: np.random.Generator) -> Iterator[tuple[Indices, Indices]]:
    """Blocks of a recording's transitions, each with the transitions whose targets it may take.

    A long recording offers a block its neighbours and a sample of the rest, so that the work stays
    linear in its length.
    """
    whole = np.arange(span.start, span.stop)
    if len(whole) <= 3 * _BLOCK:
        yield whole, whole
        return
    for first in range(0, len(whole), _BLOCK):
        near = whole[max(0, first - _BLOCK // 2) : first + 3 * _BLOCK // 2]
        far = rng.integers(span.start, span.stop, _BLOCK)
        yield whole[first : first + _BLOCK], np.union1d(near, far)


def step_sizes(features: Floats, source: Indices, target: Indices) -> Floats:
    """The feature distance that each pair spans."""
    sizes, rows = np.empty(len(source)), max(1, _NUMBERS_AT_ONCE // features.shape[1])
    for first in range(0, len(source), rows):
        part = slice(first, first + rows)
        step = features[target[part]].astype(np.float64) - features[source[part]]
        sizes[part] = np.linalg.norm(step, axis=1)
    return sizes


def find_candidates(dataset: Dataset, settings: PairingSettings) -> Indices:
    """(N, k) each transition's possible impostors, best match first, padded with -1.

    A candidate is a target state of the same recording. It is never a true successor of the
    source, the source itself or its predecessor, and it keeps the distances of the settings, in
    time and in features. No realisation enters, so all seeds share one set of usable transitions.
    """
    features = dataset.features
    assert features is not None
    source, target = dataset.source, dataset.target
    steps = step_sizes(features, source, target)
    before = preceding(dataset)
    predecessor = np.where(before >= 0, source[before], source)
    duration = dataset.end - dataset.start
    matched = settings.swap == "matched"
    candidates = np.full((len(source), settings.swap_nearest if matched else _UNIFORM_CHOICES), -1)

    for span in dataset.by_recording():
        moving = steps[span][steps[span] > 0]
        if not len(moving):
            continue
        typical = float(np.median(moving))
        same_state = 1e-4 * typical
        margin = max(settings.swap_min_distance * typical, same_state)
        edges = Edges(source[span], target[span])
        rng = random_stream("candidates", dataset.recordings[dataset.recording[span.start]])
        for block, pool in _pools(span, rng):
            pool = pool[np.sort(np.unique(target[pool], return_index=True)[1])]
            corners = np.concatenate([source[block], target[block], predecessor[block]])
            distances = np.sqrt(squared_distances(features[corners], features[target[pool]]))
            to_source, to_successor, to_predecessor = np.split(distances, 3)
            least_time = settings.swap_min_steps * np.minimum(duration[block, None], duration[pool])
            allowed = (
                (to_source > same_state)
                & (to_successor > margin)
                & ((to_predecessor > margin) | (before[block, None] < 0))
                & (np.abs(dataset.end[pool] - dataset.end[block, None]) >= least_time * (1 - 1e-9))
                & ~edges.holds(source[block, None], target[pool])
            )
            rank = np.abs(to_source - steps[block, None]) if matched else rng.random(allowed.shape)
            best = np.argsort(np.where(allowed, rank, np.inf), axis=1, kind="stable")
            best = best[:, : candidates.shape[1]]
            usable = np.take_along_axis(allowed, best, axis=1)
            candidates[block, : best.shape[1]] = np.where(usable, target[pool][best], -1)
    return _leave_room(candidates, dataset.following)


def _leave_room(candidates: Indices, following: Indices) -> Indices:
    """Where a transition has one candidate, take that state from the transition before it."""
    first = np.flatnonzero(following >= 0)
    while True:
        count = (candidates >= 0).sum(axis=1)
        tight = first[(count[following[first]] == 1) & (count[first] > 1)]
        clash = candidates[tight] == candidates[following[tight], :1]
        if not clash.any():
            return candidates
        rest = np.where(clash, -1, candidates[tight])
        order = np.argsort(rest < 0, axis=1, kind="stable")
        candidates[tight] = np.take_along_axis(rest, order, axis=1)
