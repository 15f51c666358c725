"""Which transition continues which."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices


def find_following(recording: Indices, start: Floats, end: Floats) -> Indices:
    """For transitions sorted by recording and start, the one that continues each, or -1.

    That is the transition which starts where this one ends, else the next in time order. In a
    recording of sliding windows, the next is the first that does not overlap.
    None continues two.
    """
    count = len(start)
    rows = np.arange(count)
    # Complex numbers sort by their real part first, which searches all recordings at once.
    after = np.searchsorted(recording + 1j * start, recording + 1j * end).clip(min=rows + 1)
    meets = start[after.clip(max=count - 1)] == end
    neighbour = (rows + 1).clip(max=count - 1)
    shifted = (start[neighbour] < end) & np.isclose((end - start)[neighbour], end - start)
    shifted &= (neighbour > rows) & (recording[neighbour] == recording)
    sliding = (2 * np.bincount(recording, shifted) > np.bincount(recording) - 1)[recording]
    wanted = np.where(meets | sliding, after, rows + 1)
    valid = (wanted < count) & (recording[wanted.clip(max=count - 1)] == recording)
    claims = np.concatenate([rows[valid & meets], rows[valid & ~meets][::-1]])
    granted = claims[np.unique(wanted[claims], return_index=True)[1]]
    following = np.full(count, -1)
    following[granted] = wanted[granted]
    return following


def infer_spans(recording: Indices, source: Indices, target: Indices) -> Indices:
    """How many rows each transition lasts, going by where its target turns up as a source.

    Rows are sorted by recording and time, and states are numbered across recordings. Back-to-back
    windows give 1 and dense ones their gap. Where few rows chain, equal states are taken as chance.
    """
    count = len(source)
    rows = np.arange(count)
    starts = np.sort(source * count + rows)
    found = starts[np.searchsorted(starts, target * count + rows, "right").clip(max=count - 1)]
    lag = np.where(found // count == target, found % count - rows, 0)
    # A robot at rest repeats its state at every lag, which says nothing about the gap.
    telling = lag[(lag > 0) & (source != target)]
    if not len(telling) or _chained(recording, source, target, 1) > 0.9:
        return np.ones(count, np.int64)
    common = np.argsort(-np.bincount(telling), kind="stable")[:8].tolist()
    usual = max(filter(None, common), key=lambda k: _chained(recording, source, target, k))
    if _chained(recording, source, target, usual) < 0.5 and len(telling) < count / 2:
        return np.ones(count, np.int64)
    as_usual = source[(rows + usual).clip(max=count - 1)] == target
    return np.where(as_usual | (lag <= 0), usual, lag)


def _chained(recording: Indices, source: Indices, target: Indices, lag: int) -> float:
    """The share of moving transitions whose target is the source ``lag`` rows on."""
    eligible = (recording[:-lag] == recording[lag:]) & (source != target)[:-lag]
    # The added constant keeps a single coincidence from counting as a pattern.
    return float(np.sum(eligible & (target[:-lag] == source[lag:])) / (eligible.sum() + 1.5))


def points_back(source: Indices, target: Indices) -> int:
    """How many rows end in a state that only earlier rows start from, as when rows are shuffled."""
    rows = np.arange(len(source))
    last_start = np.full(max(source.max(), target.max()) + 1, -1)
    np.maximum.at(last_start, source, rows)
    return int(np.sum((last_start[target] >= 0) & (last_start[target] < rows)))
