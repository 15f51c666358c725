"""A table with one row a transition, and the one place where it becomes a ``Dataset``."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.storage.file_rows import FileRows, Rows, row_blocks, take_rows
from lamaudit.data.dataset import Dataset, Sample
from lamaudit.data.large_arrays import allocate
from lamaudit.data.media.frames import TrackFrames
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.sampling import Chosen
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.actions import review_actions
from lamaudit.data.transitions.chains import find_following
from lamaudit.data.transitions.splits import assign_splits, shortfall


@dataclass(frozen=True, eq=False)
class TransitionRows:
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
    """What transitions carry, indexed by ``TransitionRows.row``. Features may be memory-mapped."""

    action: Floats | None = None
    action_names: tuple[str, ...] = ()
    label: Array | None = None
    features: tuple[Rows, Rows] | None = None


def cut_blocks(rows: TransitionRows, size: int, log: ReadLog) -> TransitionRows:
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


def assemble(
    name: str,
    rows: TransitionRows,
    payload: Payload,
    settings: DataSettings,
    log: ReadLog,
    *,
    official: bool,
    frames: TrackFrames | None = None,
    pose: Floats | None = None,
    chosen: Chosen | None = None,
) -> Dataset:
    """Number the states, chain the transitions and split the recordings.

    ``pose`` is the robot's state at the start of each transition, indexed like the payload.
    Where the recordings were ``chosen`` as a sample, they have their splits from that choice.
    """
    if settings.block_transitions:
        rows = cut_blocks(rows, settings.block_transitions, log)
        if not len(rows.row):
            raise InputError("no transition fits in a block", "Raise --block-transitions.", name)
    if chosen is None:
        split, group = assign_splits(
            rows.names, settings, groups=rows.groups, given=rows.splits, official=official, log=log
        )
    else:
        split = np.array([chosen.splits[name] for name in rows.names])
        group = np.array([chosen.groups[name] for name in rows.names])
    states, ends = np.unique((rows.recording[:, None] + 1j * rows.frames).ravel(), False, True)
    source, target = np.ascontiguousarray(ends.reshape(-1, 2).T)
    start, end = np.ascontiguousarray(rows.times.T, float)
    if frames is not None:
        frames = replace(frames, recordings=tuple(frames.recordings[n] for n in rows.origin))
    action = None if payload.action is None else np.asarray(payload.action[rows.row])
    if action is not None:
        action = action.astype(action.dtype.newbyteorder("="), copy=False)
    dataset = Dataset(
        name=name,
        recordings=tuple(rows.names),
        recording_split=split,
        recording_group=group,
        state_recording=states.real.astype(np.int64),
        state_frame=states.imag.astype(np.int64),
        source=source,
        target=target,
        start=start,
        end=end,
        following=find_following(rows.recording, start, end),
        action=action,
        action_names=payload.action_names if payload.action is not None else (),
        label=None if payload.label is None else np.asarray(payload.label[rows.row]),
        features=_state_features(payload, rows.row, (source, target), len(states)),
        frames=frames,
        validation_drawn=log.validation_drawn,
        sample=Sample(chosen.splits) if chosen else None,
    )
    pose = None if pose is None else pose[rows.row]
    action = review_actions(dataset, pose, settings.relative_actions, log)
    _warn_of_copies(dataset, log)
    if error := shortfall(dataset):
        log.warn("too-small-to-audit", f"This cannot be audited: {error.cause}. {error.remedy}")
    return replace(
        dataset,
        action=action,
        dropped=log.dropped,
        warnings=tuple(log.warnings),
        facts=log.facts,
    )


def _warn_of_copies(dataset: Dataset, log: ReadLog) -> None:
    """Recordings that begin and end alike, to the bit, yet count as independent."""
    seen: dict[bytes, int] = {}
    copies = []
    for recording, span in enumerate(dataset.by_recording()):
        if dataset.features is not None:
            values = dataset.features[dataset.target[span][[0, -1]]]
        elif dataset.action is not None:
            values = dataset.action[span]
        else:
            return
        if span.stop - span.start > 2 and len(np.unique(values[:64])) > 16:
            original = seen.setdefault(hashlib.sha256(values.tobytes()).digest(), recording)
            if dataset.recording_group[original] != dataset.recording_group[recording]:
                copies.append(f"{dataset.recordings[recording]} = {dataset.recordings[original]}")
    if copies:
        log.warn(
            "identical-recordings",
            f"{len(copies)} recordings look like copies of others ({some(copies, 3)}). Copies leak "
            "between splits: remove them, or give them one group.",
        )


def _state_features(
    payload: Payload, row: Indices, ends: tuple[Indices, Indices], states: int
) -> Floats | None:
    if payload.features is None:
        return None
    pre = payload.features[0]
    if all(isinstance(side, FileRows) for side in payload.features):
        # They stay in the file, from which a sample will take its few.
        first = np.unique(np.concatenate(ends), return_index=True)[1]
        return cast(Floats, take_rows(payload.features, np.append(row, row + len(pre))[first]))
    table = allocate(
        (states, pre.shape[1]), np.result_type(*(side.dtype for side in payload.features))
    )
    filled = np.zeros(states, bool)
    for values, state in zip(payload.features, ends, strict=True):
        new = np.flatnonzero(~filled[state])
        for block in row_blocks(len(new), pre):
            table[state[new[block]]] = values[row[new[block]]]
        filled[state] = True
    return table
