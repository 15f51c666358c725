"""Finding, checking and fingerprinting the user's files."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import file_digest
from lamaudit.core.text import read_text
from lamaudit.data.limits import check_limit
from lamaudit.data.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, natural
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Unreadable, unreadable

_Content = TypeVar("_Content")
_FOOTAGE = {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}
_listings: ContextVar[dict[Path, tuple[list[str], list[str]]]] = ContextVar("listings")
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 18


def check_content(path: Path) -> None:
    """Refuse a file that is missing, empty, or only a pointer to its content."""
    try:
        with path.open("rb") as stream:
            head = stream.read(64)
    except OSError as error:
        if path.is_symlink() and not path.exists():
            remedy = "Fetch its content (git annex get, or download it again)."
            raise InputError("is a link to a file that is not there", remedy, path) from error
        raise unreadable(f"cannot be read ({error.strerror})", path) from error
    check_head(head, path)


def check_head(head: bytes, path: Path) -> None:
    """Refuse a file, by its first bytes, that is empty or only a pointer to its content."""
    if head.startswith(b"version https://git-lfs"):
        remedy = "Install Git LFS and run 'git lfs pull' in the data set's folder."
        raise InputError("is a Git LFS pointer, not the file itself", remedy, path)
    if not head:
        raise unreadable("is empty", path)


@contextmanager
def decoding(kind: str, where: object) -> Iterator[None]:
    """Name the file when a library fails on it. Each library has errors of its own."""
    try:
        yield
    except (LamauditError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise unreadable(f"cannot be read as {kind} ({reason})", where) from error


@contextmanager
def laid_out_as(kind: str, where: object) -> Iterator[None]:
    """Name the file when its parsed content does not have the format's structure."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        remedy = "Compare it with the makers' file, or download it again."
        raise InputError(f"is not laid out as {kind} ({fault})", remedy, where) from error


def each_readable(
    paths: Iterable[Path], read: Callable[[Path], _Content], skip: bool, log: ReadLog
) -> Iterator[tuple[Path, _Content]]:
    """Each file with what is read from it. With ``skip``, damaged ones are named and left out."""
    for path in paths:
        try:
            yield path, read(path)
        except Unreadable as error:
            if not skip:
                raise
            log.skip_file(error)


def check_annotation(path: Path) -> None:
    """Refuse a text file that is missing, a pointer, or too large to parse."""
    try:
        check_content(path)
    except Unreadable as error:
        raise InputError(error.cause, "Check the path and the file.", path) from error
    check_limit("bytes in one annotation file", path.stat().st_size, path, "Split the file.")


def read_json(path: Path) -> Any:
    """A JSON file; for ``.jsonl``, the list of its lines' values."""
    check_annotation(path)
    text = read_text(path)
    by_line = path.suffix.lower() == ".jsonl"
    pieces = text.split("\n") if by_line else [text]
    values = []
    for before, piece in enumerate(pieces):
        try:
            values += [json.loads(piece)] if piece.strip() or len(pieces) == 1 else []
        except (ValueError, RecursionError) as error:
            line = before + getattr(error, "lineno", 1)
            cause = f"is not valid JSON ({getattr(error, 'msg', error)})"
            raise InputError(
                cause, "Mend it, or download it again.", f"{path}, line {line}"
            ) from None
    return values if by_line else values[0]


@contextmanager
def listing_once() -> Iterator[None]:
    """A block in which each folder is listed once, however many readers look for their files."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """The folders in a folder, in natural order, and its files. Hidden ones are left out."""
    known = _listings.get({})
    if folder not in known:
        _, folders, files = next(os.walk(folder), ("", [], []))
        known[folder] = sorted(_visible(folders), key=natural), _visible(files)
    return known[folder]


def _visible(names: list[str]) -> list[str]:
    return [name for name in names if name[0] != "." and name != "__MACOSX"]


def walk(root: Path, depth: int = 12) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under ``root``, in natural order, with its file names in no order.

    Hidden ones are left out. Links are followed, and no folder is visited twice.
    """
    seen: set[str] = set()
    waiting, total = [(root, depth)] if root.is_dir() else [], 0
    while waiting:
        folder, deeper = waiting.pop()
        if (place := os.path.realpath(folder)) in seen:
            continue
        seen.add(place)
        folders, files = _listing(folder)
        total += len(files)
        check_limit("files in one folder", total, root, "Name a folder further down.")
        yield folder, files
        waiting += [(folder / name, deeper - 1) for name in reversed(folders) if deeper]


def subfolders(folder: Path) -> list[Path]:
    """The folders right inside one that may be data sets: those with more than images or videos."""

    def is_footage(path: Path) -> bool:
        folders, files = _listing(path)
        suffixes = {name[name.rfind(".") :] for name in files}
        return bool(files) and not folders and set(map(str.lower, suffixes)) <= _FOOTAGE

    os.scandir(folder).close()  # Refuses one that cannot be read.
    inner = (folder / name for name in _listing(folder)[0])
    return [path for path in inner if os.access(path, os.X_OK | os.R_OK) and not is_footage(path)]


def relative_files(
    root: Path, depth: int = 5, wanted: Callable[[str], object] | None = None
) -> list[str]:
    """The files under ``root`` whose name is ``wanted``, as relative paths with forward slashes."""
    found: list[str] = []
    for folder, names in walk(root, depth):
        if kept := sorted(filter(wanted, names), key=natural):
            above = "".join(f"{part}/" for part in folder.relative_to(root).parts)
            found += [above + name for name in kept]
    return found


def find(root: Path, pattern: str, depth: int = 3) -> list[Path]:
    """The files under ``root`` whose name fits the pattern, or ``root`` if it is one."""
    if root.is_file():
        return [root] if root.match(pattern) else []
    return [
        folder / name
        for folder, names in walk(root, depth)
        for name in sorted(fnmatch.filter(names, pattern), key=natural)
    ]


def stamp(path: Path) -> tuple[int, int]:
    """What changes when a file is rewritten; part of the key of anything remembered about it."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def fingerprint(path: Path) -> str:
    """A hash of a compressed file: all of it up to 64 MB, else its size and 64 MB spread evenly."""
    with decoding("a file", path):
        return _fingerprint(path, stamp(path))


@lru_cache(maxsize=1024)
def _fingerprint(path: Path, version: tuple[int, int]) -> str:
    size = version[0]
    if size <= _SAMPLES * _SAMPLE_BYTES:
        return file_digest(path)
    state = hashlib.sha256(str(size).encode())
    with path.open("rb") as stream:
        for sample in range(_SAMPLES):
            stream.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            state.update(stream.read(_SAMPLE_BYTES))
    return state.hexdigest()[:24]
