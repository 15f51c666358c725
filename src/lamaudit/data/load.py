"""The front door: any source of recordings, as a ``Dataset``."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from lamaudit.core.errors import InputError
from lamaudit.core.terminal.progress import working
from lamaudit.data import pixel_world
from lamaudit.data.annotations import (
    assembly101,
    captaincook4d,
    cholect50,
    epic_kitchens,
    frame_labels,
    holoassist,
    impact,
    segments_table,
    something_something,
)
from lamaudit.data.annotations.published import warn_of_unread_lists
from lamaudit.data.containers import array_files
from lamaudit.data.dataset import Dataset
from lamaudit.data.files import check_content, listing_once, relative_files, subfolders
from lamaudit.data.formats import (
    agibot,
    episodes,
    hdf5,
    larybench,
    lerobot,
    logs,
    numpy_files,
    rlds,
    step_tables,
    videos,
    zarr_buffer,
)
from lamaudit.data.formats.features_file import read_features
from lamaudit.data.hub import hub_id, open_snapshot, warn_if_unfinished
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection
from lamaudit.data.settings import PIXEL_WORLD, DataSettings
from lamaudit.data.transitions.build import build

Source: TypeAlias = str | os.PathLike[str] | Dataset | Iterable[Any]
"""A path, a Hub id, ``pixel-world``, an iterable of episodes, or a data set already loaded."""


class Reader(Protocol):
    """A module that reads one format."""

    def recognises(self, path: Path, /) -> bool:
        """Whether this very file or folder is in the format."""

    def read(self, path: Path, settings: DataSettings, log: ReadLog, /) -> Collection:
        """Its recordings."""


_ANNOTATIONS = (
    captaincook4d,
    holoassist,
    assembly101,
    impact,
    cholect50,
    epic_kitchens,
    something_something,
)
# The formats that are known by a suffix alone come last.
_READERS: tuple[Reader, ...] = (
    lerobot,
    zarr_buffer,
    rlds,
    *_ANNOTATIONS,
    frame_labels,
    agibot,
    hdf5,
    step_tables,
)
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z")
_LOGS = (".json", ".jsonl", ".csv", ".npy", ".npz", ".pkl", ".pt")
_SEARCH_DEPTH = 3
_KNOWN = (
    "Known: a features file (.npz, .safetensors, .parquet), LeRobot, episodes in HDF5 or numpy "
    "files, Diffusion Policy zarr, RLDS, videos or frame folders, and the sets in docs/data.md."
)


@listing_once()
@working("Reading the data")
def load_dataset(
    source: Source,
    settings: DataSettings | None = None,
    strict: bool = True,
    log: ReadLog | None = None,
) -> Dataset:
    """Recognise the source, read it, and cut and split its recordings. Nothing is encoded.

    Args:
        strict: Refuse settings that have no effect on it. Otherwise they are named in a warning.
        log: A new one that says which recordings to open, where not all are needed.
    """
    if isinstance(source, Dataset):
        return source
    settings, log = settings or DataSettings(), replace(log or ReadLog(), strict=strict)
    collection: Collection | None
    # The name wins over a folder of that name, which `--out pixel-world` may have made.
    if isinstance(source, str) and source == PIXEL_WORLD:
        name, collection = source, pixel_world.collection(settings.nuisance_strength)
        log.facts["nuisance"] = settings.nuisance_strength
    elif isinstance(source, str | os.PathLike):
        text = os.fspath(source)
        path = Path(os.path.normpath(Path(text).expanduser().absolute()))
        try:
            name = Path(path.name.removesuffix(".zip")).stem if path.is_file() else path.name
            if text and path.exists():
                if larybench.recognises(path):
                    return larybench.read(path, settings, log)
                if _is_features_file(path):
                    return read_features(path, settings, log)
                if path.suffix.lower() in segments_table.SUFFIXES and not _reader_of(path):
                    settings = settings.model_copy(update={"segments": path})
                warn_if_unfinished(path, log)
                collection = _read_path(path, settings, log)
            elif repository := hub_id(text):
                collection = _read_hub(repository, settings, log)
            else:
                raise InputError("does not exist", "Check the path.", text or "''")
        except OSError as error:
            cause = f"cannot be read ({error.strerror or error})"
            raise InputError(
                cause, "Check the path and its permissions.", error.filename
            ) from error
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        name, collection = "episodes", episodes.read(source, settings, log)
    else:
        remedy = "Give a path, a Hub id, or an iterable of episodes."
        raise InputError(f"a {type(source).__name__} is no source of recordings", remedy)
    if settings.segments is not None:
        collection = segments_table.apply_segments(settings.segments, collection, settings, log)
    assert collection is not None
    return build(name, collection, settings, log)


def _is_features_file(path: Path) -> bool:
    named_so = path.is_file() and path.suffix.lower() in array_files.SUFFIXES
    return named_so and not step_tables.recognises(path) and not numpy_files.holds_episodes(path)


def _reader_of(path: Path) -> Reader | None:
    return next((reader for reader in _READERS if reader.recognises(path)), None)


def _locate(root: Path) -> tuple[Reader, Path] | None:
    """The data set at ``root`` or, since downloads come wrapped in folders, a little below it."""
    level = [root]
    for _ in range(_SEARCH_DEPTH + 1):
        found = {path: reader for path in level if (reader := _reader_of(path))}
        if set(found.values()) == {hdf5}:
            break
        if len(found) > 1:
            inside = some((path.relative_to(root) for path in found), 10)
            raise InputError(f"holds {len(found)} data sets: {inside}", "Name one of them.", root)
        if found:
            return next((reader, path) for path, reader in found.items())
        level = [
            inner
            for path in level
            if path.is_dir()
            for inner in (*subfolders(path), *path.glob("*.zarr.zip"))
        ]
    # HDF5 files are gathered from all folders. One that lies far down may be anything.
    files = hdf5.files_under(root)
    if not files or not (found or hdf5.holds_episodes(files[0])):
        return None
    return hdf5, root if root.is_file() else Path(os.path.commonpath([f.parent for f in files]))


def _read_path(path: Path, settings: DataSettings, log: ReadLog) -> Collection | None:
    """The recordings at a path; None if there are only the user's segments."""
    if located := _locate(path):
        reader, place = located
        # Annotations and signals often lie in a folder beside the videos.
        if place != path and reader in (*_ANNOTATIONS, hdf5) and not settings.videos:
            settings = settings.model_copy(update={"videos": path})
        collection = reader.read(place, settings, log)
        if reader is hdf5:
            warn_of_unread_lists(path, settings, log)
        return collection
    if settings.segments is None:
        warn_of_unread_lists(path, settings, log)
    if numpy_files.holds_episodes(path):
        return numpy_files.read(path, settings, log)
    wants_actions = path.is_dir() and settings.action != ("none",)
    if wants_actions and (logged := logs.read(path, settings, log)):
        return logged
    footage = videos.read(settings.videos or path, settings, log)
    if wants_actions and footage is not None:
        _warn_of_unread_logs(path, footage, settings, log)
    if footage is not None or (settings.segments is not None and settings.videos is None):
        return footage
    if settings.videos is not None:
        raise InputError("holds no videos or frame folders", "Check --videos.", settings.videos)
    if path.is_file():
        check_content(path)
        packed = path.suffix.lower() in _ARCHIVES
        raise InputError("is in no known format", "Unpack it first." if packed else _KNOWN, path)
    files = relative_files(path, 1)
    if archives := [name for name in relative_files(path, 3) if name.endswith(_ARCHIVES)]:
        raise InputError("is in no known format", f"Unpack {some(archives)} first.", path)
    if readable := [n for n in files if n.endswith((*array_files.SUFFIXES, ".csv"))]:
        raise InputError("is in no known format", f"Name a file in it: {some(readable)}.", path)
    raise InputError(f"is in no known format (it holds: {some(files) or 'no files'})", _KNOWN, path)


def _warn_of_unread_logs(
    root: Path, read: Collection, settings: DataSettings, log: ReadLog
) -> None:
    """Files that are named like the videos, or are about as many, may hold their actions."""
    table = settings.segments and settings.segments.name
    files = relative_files(root, 6, lambda name: name.lower().endswith(_LOGS) and name != table)
    telling = any("action" in name or name.rpartition(".")[0] in read.recordings for name in files)
    if telling or len(files) >= max(4, len(read.recordings) / 4):
        log.warn(
            "unread-logs",
            f"No actions were read from {some(files, 3)}. Actions must be numbers, in JSON, CSV, "
            "numpy or HDF5 files that are named like their videos; --action names their column.",
        )


def _read_hub(repository: str, settings: DataSettings, log: ReadLog) -> Collection | None:
    remote = open_snapshot(repository, settings.revision, log)
    if lerobot.recognises(remote.root):
        return lerobot.read(remote.root, settings, log, remote)
    remote.fetch(remote.names)
    return _read_path(remote.root, settings, log)
