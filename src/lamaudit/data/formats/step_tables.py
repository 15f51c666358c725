"""Parquet tables with one row a time step and a column that names the episode."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.data.containers.parquet import (
    ParquetTrack,
    column_array,
    column_kinds,
    read_columns,
    rows_by_value,
    some_rows,
)
from lamaudit.data.files import find
from lamaudit.data.layout.columns import choose_columns, read_episode, signal_clue
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, unreadable
from lamaudit.data.settings import DataSettings

_EPISODE = ("episode_id", "episode_index", "episode", "trajectory_id", "demo_id")
_STEP = ("step_idx", "frame_index", "step", "step_index", "frame", "timestep", "timestamp")


def recognises(path: Path) -> bool:
    first = path if path.is_file() else min(path.glob("[!.]*.parquet"), default=None)
    if first is None or first.suffix != ".parquet":
        return False
    columns = column_kinds(first)
    return "pre" not in columns and any(name in columns for name in _EPISODE)


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    paths = find(root, "*.parquet", 0)
    kinds = column_kinds(paths[0])
    episode_column = next(name for name in _EPISODE if name in kinds)
    order = [name for name in _STEP if name in kinds][:1]
    cameras = [name for name, kind in kinds.items() if kind == "image"]
    numeric = [name for name, kind in kinds.items() if kind == "numbers"]
    layout = choose_columns(cameras, numeric, settings, log, root)

    @lru_cache(maxsize=1)
    def table(path: Path) -> Any:
        return read_columns(path, (episode_column, *order, *layout.numeric))

    def episode(path: Path, name: str, rows: Indices) -> Recording:
        where = f"{path}, episode {name}"
        numbers = None
        for column in order:
            steps = column_array(table(path).take(rows), column, where).ravel()
            if len(np.unique(steps)) < len(steps):
                raise unreadable(f"repeats a value of {column}", where)
            rows = rows[np.argsort(steps)]
            numbers = None if column == "timestamp" or steps.dtype.kind == "O" else np.sort(steps)
        tracks = [ParquetTrack(path, camera, rows, path.parent) for camera in layout.camera]
        values = partial(column_array, table(path).take(rows), where=where)
        return replace(read_episode(layout, values, tracks, where, log), numbers=numbers)

    found = []
    for path in paths:
        names = column_array(read_columns(path, [episode_column]), episode_column, path)
        found += [(path, *entry) for entry in rows_by_value(names.ravel().astype(str)).items()]
    unique = len({name for _, name, _ in found}) == len(found)
    stored = {
        name if unique else f"{path.stem}/{name}": (path, name, rows) for path, name, rows in found
    }

    def clue(name: str) -> str | None:
        path, _, rows = stored[name]
        return signal_clue(layout, len(rows), partial(some_rows, table(path), rows, path))

    recordings = {name: partial(episode, *place) for name, place in stored.items()}
    places = dict.fromkeys(recordings, ("", ""))
    return Collection("table of steps", recordings, layout, places=places, clue=clue)
