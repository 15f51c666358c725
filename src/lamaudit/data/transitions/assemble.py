"""The one place where a ``Dataset`` is made from rows of transitions."""

from __future__ import annotations

import hashlib
from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.file_rows import row_blocks
from lamaudit.data.dataset import Dataset
from lamaudit.data.large_arrays import allocate
from lamaudit.data.media.frames import TrackFrames
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.actions import review_actions
from lamaudit.data.transitions.chains import find_following
from lamaudit.data.transitions.rows import Payload, Rows, cut_blocks
from lamaudit.data.transitions.splits import assign_splits, shortfall


def assemble(
    name: str,
    rows: Rows,
    payload: Payload,
    settings: DataSettings,
    log: ReadLog,
    *,
    official: bool,
    frames: TrackFrames | None = None,
    pose: Floats | None = None,
) -> Dataset:
    """Number the states, chain the transitions and split the recordings.

    ``pose`` is the robot's state at the start of each transition, indexed like the payload.
    """
    if settings.block_transitions:
        rows = cut_blocks(rows, settings.block_transitions, log)
        if not len(rows.row):
            raise InputError("no transition fits in a block", "Raise --block-transitions.", name)
    split, group = assign_splits(
        rows.names,
        settings,
        groups=rows.groups,
        given=rows.splits,
        official=official,
        log=log,
    )
    states, ends = np.unique((rows.recording[:, None] + 1j * rows.frames).ravel(), False, True)
    source, target = np.ascontiguousarray(ends.reshape(-1, 2).T)
    start, end = np.ascontiguousarray(rows.times.T, float)
    if frames is not None:
        frames = replace(frames, tracks=tuple(frames.tracks[index] for index in rows.origin))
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
    table = allocate((states, pre.shape[1]), np.result_type(*payload.features))
    filled = np.zeros(states, bool)
    for values, state in zip(payload.features, ends, strict=True):
        new = np.flatnonzero(~filled[state])
        for block in row_blocks(len(new), pre):
            table[state[new[block]]] = values[row[new[block]]]
        filled[state] = True
    return table
