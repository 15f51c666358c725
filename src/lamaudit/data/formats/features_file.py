"""The features file: ``pre``, ``post`` and ``recording``, one row a transition."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, random_stream
from lamaudit.core.notices import Notice
from lamaudit.core.storage.file_rows import Rows, row_blocks
from lamaudit.core.storage.files import atomic_path
from lamaudit.core.storage.npy_file import write_npz
from lamaudit.data.dataset import Dataset
from lamaudit.data.files import laid_out_as
from lamaudit.data.formats.features_arrays import (
    FORMAT,
    FeatureArrays,
    check_rows,
    read_feature_arrays,
)
from lamaudit.data.layout.columns import pick
from lamaudit.data.layout.unused_settings import review_settings
from lamaudit.data.names import subset
from lamaudit.data.read_log import ReadLog
from lamaudit.data.sampling import Chosen, CopyCheck, choose_recordings
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.assemble import Payload, TransitionRows, assemble
from lamaudit.data.transitions.chains import infer_spans, points_back
from lamaudit.data.transitions.splits import parse_split

_ROWS_AT_ONCE = 8192
_OF_THE_SOURCE = ("observation", "episode_column")
_SPLIT_NOTES = (
    "identical-recordings",
    "unused-settings",
    "too-small-to-audit",
    "unused-split-seed",
)
_DRAW_NOTES = ("unusable-splits", "carved-split", "straddling-groups", "recordings-without-split")


def read_features(path: Path, settings: DataSettings, log: ReadLog) -> Dataset:
    """The data set in a features file."""
    file = read_feature_arrays(path, log)
    log.facts["format"] = "features file"
    with laid_out_as("a file from lamaudit extract", path):
        encoder, action_names = _restore(file.notes, settings, log)
    # The flags of the extraction may be given again, as in a run's config.
    sources = {"action", *str(log.facts.get("action", "action")).split(", ")}
    stored = [] if file.action is None else sorted(sources)
    pick("column", [name for name in settings.action if name != "none"], stored, path)
    used = {"action", "action_size", *(_OF_THE_SOURCE if file.notes else ())}
    harmless = _agreeing(settings, bool(file.notes), action_names, log)
    review_settings(settings, used, "a features file, which is already cut", log, harmless)
    rows, chosen = _rows(file, settings, log)
    action = None if settings.action == ("none",) else file.action
    if action is not None:
        action_names = _action_names(file, action_names, settings)
    payload = Payload(action, action_names, file.label, (file.pre, file.post))
    dataset = assemble(path.stem, rows, payload, settings, log, official=False, chosen=chosen)
    return replace(dataset, encoder=encoder)


def _agreeing(
    settings: DataSettings, is_extracted: bool, names: tuple[str, ...], log: ReadLog
) -> set[str]:
    """The settings that the file may have been made with, for all that it says of itself."""
    cameras = f"all {log.facts.get('camera', '')}"
    agree = {
        "skip_unreadable": True,
        "gap": settings.gap == log.facts.get("gap"),
        "camera": is_extracted
        and all(name.replace(".", "/") in cameras.replace(".", "/") for name in settings.camera),
        "action_offset": settings.action_offset == log.facts.get("action_offset", 0),
        "one_hot_actions": any(name.startswith("choice_") for name in names),
    }
    return {name for name in DataSettings.model_fields if agree.get(name, is_extracted)}


def _restore(
    notes: dict[str, Any], settings: DataSettings, log: ReadLog
) -> tuple[str, tuple[str, ...]]:
    """Carry over what was known of the source, unless it is about splits that are made anew."""
    anew = settings.resplit or settings.test_recordings is not None
    stale = _SPLIT_NOTES + (_DRAW_NOTES if anew else ())
    warnings = [Notice(**notice) for notice in notes.get("warnings", ())]
    log.warnings += [notice for notice in warnings if notice.code not in stale]
    facts = dict(notes.get("facts", {}))
    log.validation_drawn = bool(notes.get("validation_drawn", facts.get("test_set") == "drawn"))
    facts.pop("recordings_moved_with_their_group", None)
    if anew:
        facts.pop("test_set", None)
    if "format" in facts:
        facts.setdefault("extracted_from", facts["format"])
    log.facts.update({**facts, **log.facts})
    for reason, count in notes.get("dropped", {}).items():
        log.drop(reason, count)
    return str(notes.get("encoder", "")), tuple(notes.get("action_names", ()))


def _action_names(
    file: FeatureArrays, stored: tuple[str, ...], settings: DataSettings
) -> tuple[str, ...]:
    assert file.action is not None
    width = file.action.shape[1]
    if stored and not width % len(stored) and settings.action_size in (None, len(stored)):
        return stored
    size = settings.action_size or file.action_size
    if width % size:
        cause = f"'action' has {width} columns, which is no multiple of {size}"
        raise InputError(cause, "Correct --action-size.", file.path)
    return tuple(f"action_{index}" for index in range(size))


def _in_order(file: FeatureArrays, owner: Indices) -> tuple[Indices, Indices]:
    """The rows whose ``owner`` is not negative, by recording and time, and their recordings."""
    row = np.flatnonzero(owner >= 0)
    row = row[np.lexsort((owner[row],) if file.times is None else (file.times[row, 0], owner[row]))]
    return row, owner[row]


def _rows(
    file: FeatureArrays, settings: DataSettings, log: ReadLog
) -> tuple[TransitionRows, Chosen | None]:
    distinct, inverse = np.unique(file.recording, return_inverse=True)
    names = subset(distinct.tolist(), settings.max_recordings, settings.split_seed)
    log.drop("recordings past --max-recordings", len(distinct) - len(names))
    log.count("recordings_left_out", len(distinct) - len(names))

    def rows_of(names: list[str]) -> tuple[Indices, Indices]:
        number = np.full(len(distinct), -1)
        number[np.searchsorted(distinct, names)] = np.arange(len(names))
        return _in_order(file, number[inverse])

    row, recording = rows_of(names)
    opening = np.searchsorted(recording, recording)
    given = [""] * len(names) if settings.resplit else _per_recording(file, "split", row, opening)
    spelled = {text: parse_split(text, file.path) for text in dict.fromkeys(given)}
    groups = _per_recording(file, "group", row, opening)
    places = dict(
        zip(names, zip(map(spelled.__getitem__, given), groups, strict=True), strict=True)
    )
    sizes = dict(zip(names, np.bincount(recording).tolist(), strict=True))
    check = _copy_check(file, sizes, row)
    chosen = choose_recordings(
        places,
        lambda asked: {n: sizes[n] for n in asked},
        settings,
        log,
        official=False,
        check=check,
    )
    if chosen:
        row, recording = rows_of(names := chosen.names)
    check_rows(file, row)
    states = number_states(file.pre, file.post, row, recording)
    opening = np.searchsorted(recording, recording)
    if file.times is None:
        if (back := points_back(*states.T)) > max(len(row) / 4, len(names)):
            log.warn(
                "rows-out-of-order",
                f"{back} of {len(row)} rows end in a state that only earlier rows start from. "
                "Triples need the rows of a recording in time order, or 'start' and 'end'.",
            )
        start = np.arange(len(row)) - opening
        times = np.stack([start, start + infer_spans(recording, *states.T)], 1).astype(float)
    else:
        times = file.times[row]
    are_frames = file.notes and _times_are_frames(times, recording, states)
    rows = TransitionRows(
        names=names,
        splits=[places[name][0] for name in names],
        groups=[places[name][1] for name in names],
        origin=np.arange(len(names)),
        recording=recording,
        frames=times.astype(np.int64) if are_frames else states - states[opening, :1],
        times=times,
        row=row,
    )
    return rows, chosen


def _copy_check(file: FeatureArrays, sizes: dict[str, int], row: Indices) -> CopyCheck:
    """The clue to a copy is its middle row. ``row`` lists the rows, recording by recording."""
    counts = np.array(list(sizes.values()))
    starts = np.cumsum(counts) - counts
    first = dict(zip(sizes, starts.tolist(), strict=True))

    def clues() -> dict[str, int]:
        hashes = _row_hashes(file.pre, row[starts + counts // 2], file.pre.dtype.newbyteorder("="))
        return dict(zip(sizes, hashes[0].tolist(), strict=True))

    def content(name: str) -> str:
        own = row[first[name] : first[name] + sizes[name]]
        return digest(file.pre[own], file.post[own])

    return CopyCheck(clues, content)


def _row_hashes(values: Rows, row: Indices, dtype: np.dtype[Any]) -> Array:
    """(2, n) two random linear hashes of each row's bits. Unequal rows share both once in 2^64."""
    hashes = np.empty((2, len(row)), np.uint64)
    word = min(dtype.itemsize, 4)
    shape = (2, values.shape[1] * dtype.itemsize // word)
    factors = random_stream("row hashes").integers(1 << 64, size=shape, dtype=np.uint64)
    for block in row_blocks(len(row), values):
        # Adding zero turns minus zero into zero.
        bits = (np.ascontiguousarray(values[row[block]], dtype) + dtype.type(0)).view(f"u{word}")
        hashes[:, block] = [np.einsum("ij,j->i", bits, each) for each in factors]
    return hashes


def number_states(pre: Rows, post: Rows, row: Indices, recording: Indices) -> Indices:
    """(N, 2) state numbers in order of appearance; equal rows of a recording share one."""
    dtype = np.result_type(pre.dtype, post.dtype).newbyteorder("=")
    numbers, count = np.empty((len(row), 2), np.int64), 0
    # Whole recordings, some thousands of rows at a time, which sort faster than all at once.
    starts = np.unique(np.searchsorted(recording, recording[::_ROWS_AT_ONCE]))
    for part in map(slice, starts, [*starts[1:], len(row)]):
        hashes = np.stack([_row_hashes(side, row[part], dtype) for side in (pre, post)], axis=2)
        keys = np.vstack([hashes.reshape(2, -1), recording[part].repeat(2).astype(np.uint64)])
        order = np.lexsort(keys)
        is_new = np.append(True, np.diff(keys[:, order]).any(axis=0))
        first = np.empty_like(order)
        first[order] = order[is_new][np.cumsum(is_new) - 1]
        appeared = np.cumsum(first == np.arange(len(first)))
        numbers[part] = count + appeared[first].reshape(-1, 2) - 1
        count += appeared[-1]
    return numbers


def _per_recording(file: FeatureArrays, key: str, row: Indices, opening: Indices) -> list[str]:
    column: Array | None = getattr(file, key)
    values = np.full(len(row), "") if column is None else column[row]
    odd = np.flatnonzero(values != values[opening])
    if len(odd):
        here, first = odd[0], opening[odd[0]]
        raise InputError(
            f"recording {str(file.recording[row[here]])!r} has more than one {key}: "
            f"{str(values[first])!r} in row {row[first]} "
            f"and {str(values[here])!r} in row {row[here]}",
            f"Give all rows of a recording one {key}; its transitions are not independent.",
            file.path,
        )
    return [str(value) for value in values[np.unique(opening)]]


def _times_are_frames(times: Floats, recording: Indices, states: Indices) -> bool:
    """Whether each time names one state, as it does unless an extracted file was edited."""
    _, first, inverse = np.unique((recording[:, None] + 1j * times).ravel(), True, True)
    flat = states.ravel()
    return bool(np.all(times % 1 == 0) and np.all(flat[first][inverse] == flat))


def write_features(dataset: Dataset, path: str | Path) -> None:
    """Write a data set that has features as an .npz file, which reads back as the same data."""
    features = dataset.features
    if features is None:
        raise InputError("has no features to write", "Extract them first.", dataset.name)
    notes = {
        "encoder": dataset.encoder,
        "action_names": dataset.action_names,
        "facts": dataset.facts,
        "validation_drawn": dataset.validation_drawn,
        "dropped": dataset.dropped,
        "warnings": [asdict(notice) for notice in dataset.warnings],
    }
    columns = {
        "pre": features,
        "post": features,
        "lamaudit_format": np.array(FORMAT),
        "lamaudit_notes": np.array(json.dumps(notes)),
        "recording": np.array(dataset.recordings)[dataset.recording],
        "split": np.asarray(dataset.recording_split, str)[dataset.recording],
        "group": dataset.group,
        "start": dataset.start,
        "end": dataset.end,
        "action": dataset.action,
        "label": None if dataset.label is None else np.asarray(dataset.label, str),
    }
    arrays = {name: column for name, column in columns.items() if column is not None}
    with atomic_path(path) as partial:
        write_npz(partial, arrays, rows={"pre": dataset.source, "post": dataset.target})
