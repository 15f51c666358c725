"""Finding, checking and fingerprinting the user's files."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import file_digest
from lamaudit.core.text import read_text
from lamaudit.data.limits import check_limit
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Unreadable, unreadable

_Content = TypeVar("_Content")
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


def walk(root: Path, depth: int = 12) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under ``root`` with its file names, in natural order and without hidden ones."""
    seen: set[str] = set()
    total = 0
    for name, folders, files in os.walk(root, followlinks=True):
        folder, real = Path(name), os.path.realpath(name)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        deeper = len(folder.parts) - len(root.parts) < depth
        folders[:] = sorted((f for f in folders if deeper and _visible(f)), key=natural)
        total += len(files)
        check_limit("files in one folder", total, root, "Name a folder further down.")
        yield folder, sorted(filter(_visible, files), key=natural)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    """The folders right inside one, without hidden ones."""
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_dir() and _visible(entry.name)]
    return [
        folder / name
        for name in sorted(names, key=natural)
        if os.access(folder / name, os.X_OK | os.R_OK)
    ]


def relative_files(root: Path, depth: int = 5) -> list[str]:
    """The files under ``root``, as relative paths with forward slashes."""
    paths = (folder / name for folder, names in walk(root, depth) for name in names)
    return [path.relative_to(root).as_posix() for path in paths]


def find(root: Path, pattern: str, depth: int = 3) -> list[Path]:
    """The files under ``root`` whose name fits the pattern, or ``root`` if it is one."""
    if root.is_file():
        return [root] if root.match(pattern) else []
    return [
        folder / n for folder, names in walk(root, depth) for n in fnmatch.filter(names, pattern)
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
