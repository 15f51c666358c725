"""A table with one row a transition: the last step before a ``Dataset``."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.data.read_log import ReadLog


@dataclass(frozen=True, eq=False)
class Rows:
    """N transitions of R recordings, sorted by recording and time.

    Attributes:
        names, splits, groups: (R,) texts; a split or group may be empty.
        origin: (R,) the recording of the source data that each one was cut from.
        recording: (N,) the recording of each transition.
        frames: (N, 2) numbers that identify the source and the target within their recording.
        times: (N, 2) their times.
        row: (N,) where each transition stands in the arrays that go with this table.
    """

    names: list[str]
    splits: list[str]
    groups: list[str]
    origin: Indices
    recording: Indices
    frames: Indices
    times: Floats
    row: Indices


@dataclass(frozen=True, eq=False)
class Payload:
    """What transitions carry, indexed by ``Rows.row``. The features may be memory-mapped."""

    action: Floats | None = None
    action_names: tuple[str, ...] = ()
    label: Array | None = None
    features: tuple[Floats, Floats] | None = None


def cut_blocks(rows: Rows, size: int, log: ReadLog) -> Rows:
    """Cut recordings into time blocks of about ``size`` transitions, which share no state."""
    lengths = np.bincount(rows.recording)
    parts = np.maximum(1, np.rint(lengths / size)).astype(np.int64)
    if parts.max() == 1:
        return rows
    place = np.arange(len(rows.recording)) - (np.cumsum(lengths) - lengths)[rows.recording]
    within = place * parts[rows.recording] // lengths[rows.recording]
    block = (np.cumsum(parts) - parts)[rows.recording] + within
    parent = np.repeat(np.arange(len(parts)), parts)
    opens = rows.times[np.searchsorted(block, np.arange(len(parent))), 0]
    closes = np.append(np.where(parent[1:] == parent[:-1], opens[1:], np.inf), np.inf)
    keep = rows.times[:, 1] < closes[block]
    log.drop("transitions between time blocks", np.count_nonzero(~keep))
    log.warn(
        "time-blocks",
        f"{np.count_nonzero(parts > 1)} recordings were cut into time blocks that count as "
        "recordings. Blocks of one recording are not independent: test errors and recording "
        "intervals speak of this footage, not of new recordings.",
    )
    names = [
        f"{name}#{part}" if count > 1 else name
        for name, count in zip(rows.names, parts, strict=True)
        for part in range(count)
    ]
    # A group of one recording only says that the recording stays whole, which no longer holds.
    members = Counter(rows.groups)
    groups = [group if members[group] > 1 else "" for group in rows.groups]
    used, recording = np.unique(block[keep], return_inverse=True)
    return replace(
        rows,
        names=[names[index] for index in used],
        splits=[rows.splits[index] for index in parent[used]],
        groups=[groups[index] for index in parent[used]],
        origin=rows.origin[parent[used]],
        recording=recording,
        frames=rows.frames[keep],
        times=rows.times[keep],
        row=rows.row[keep],
    )
