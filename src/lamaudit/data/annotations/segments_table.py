"""The user's table of segments: recording, start, end, and optionally label, split and group."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.tables import Table, read_table
from lamaudit.data.annotations.segment_times import END, START, read_times
from lamaudit.data.files import check_annotation
from lamaudit.data.layout.footage import annotations_alone, with_annotation
from lamaudit.data.names import NameIndex, folded
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import parse_split

SUFFIXES = (".csv", ".tsv", ".txt")
_RECORDING = (
    *("recording", "recording_id", "recording_name", "video", "video_id", "video_name"),
    *("episode", "episode_id", "episode_index", "file", "filename", "file_name", "clip"),
)
_OPTIONAL = (("label", "action", "step", "description", "class"), ("split", "subset"), "group")


def _optional(table: Table, column: str) -> list[str]:
    return table.texts(column, allow_blank=True) if column in table else [""] * len(table)


def _annotations(
    table: Table, names: list[str], settings: DataSettings, log: ReadLog
) -> dict[str, Recording]:
    times, in_frames = read_times(table, settings.segment_unit, settings.segment_fps, log)
    labels = _optional(table, "label")
    splits = [parse_split(t, table.where(row)) for row, t in enumerate(_optional(table, "split"))]
    rows: dict[str, list[int]] = {}
    for row, (start, end) in enumerate(times):
        rows.setdefault(names[row], []).append(row)
        if not Segment(start, end).skipped and not 0 <= start <= end:
            cause = f"the segment runs from {start:g} to {end:g}"
            remedy = "It must start at 0 or later and then end; mark a skipped step by -1 in both."
            raise InputError(cause, remedy, table.where(row))

    def single(column: str, values: list[str], members: list[int]) -> str:
        given = {values[row]: row for row in reversed(members) if values[row]}
        if len(given) > 1:
            cause = f"recording {names[members[0]]!r} has more than one {column}: {some(given)}"
            where = table.where(max(given.values()))
            raise InputError(cause, f"Give all its rows one {column}.", where)
        return next(iter(given), "")

    groups = [folded(group) for group in _optional(table, "group")]
    return {
        name: Recording(
            segments=[Segment(*times[row], labels[row]) for row in members],
            segment_fps=None if in_frames else 1.0,
            split=single("split", splits, members),
            group=single("group", groups, members),
        )
        for name, members in rows.items()
    }


def apply_segments(
    path: Path, footage: Collection | None, settings: DataSettings, log: ReadLog
) -> Collection:
    """The recordings that the table names, with their segments. Footage may be absent."""
    check_annotation(path)
    table = read_table(path, [_RECORDING, START, END], _OPTIONAL)
    log.count("comment_lines", len(table.skipped))
    written = table.texts("recording")
    if footage is None:
        alone = annotations_alone("segments", _annotations(table, written, settings, log), log)
        return replace(alone, official=False)
    index = NameIndex(footage.recordings)
    found: dict[str, str | None] = {}
    for row, name in enumerate(written):
        if name not in found:
            found[name] = index.find(name, table.where(row))
            if found[name] is None and not settings.skip_unreadable:
                error = unknown_name("recording", name, footage.recordings, table.where(row))
                remedy = f"{error.remedy} --skip-unreadable leaves out those that are absent."
                raise InputError(error.cause, remedy, error.where)
    annotations = _annotations(table, [found[name] or name for name in written], settings, log)
    absent = [name for name, match in found.items() if match is None]
    log.leave_out(absent, "video", "missing-videos")
    openers = {
        name: partial(with_annotation, annotation, footage.recordings[name])
        for name, annotation in annotations.items()
        if name in footage.recordings
    }
    log.drop("recordings without segments", len(footage.recordings) - len(openers))
    log.count("recordings_left_out", len(footage.recordings) - len(openers))
    official = footage.official and "split" not in table
    places = footage.places and {
        name: (annotations[name].split or split, annotations[name].group or group)
        for name, (split, group) in footage.places.items()
        if name in openers
    }
    return replace(footage, recordings=openers, official=official, places=places)
