"""Atomic writes: a reader finds the old file or the whole new one, never a part."""

from __future__ import annotations

import errno
import json
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, LamauditError

# Where a process id means something: containers may share a host name, but not this link.
_HOST_NAME = socket.gethostname() + os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
_HOST = f"{zlib.crc32(_HOST_NAME.encode()):08x}"
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
_PARTIAL = re.compile(r"\.partial-(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}")
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class StorageError(LamauditError):
    """A write failed, as on a full disk. It stops the run, since later writes would fail too."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an operating-system error into a ``StorageError`` that names ``path``."""
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno in _NO_ROOM else "Check the disk and permissions"
        raise StorageError(
            f"{path}: cannot be written ({error.strerror or error}). "
            f"{remedy}, then repeat the command: finished work is kept."
        ) from error


def partial_name(suffix: str = "") -> str:
    """A fresh name for unfinished output. It names its process, for ``sweep_partials``."""
    return f".partial-{_HOST}-{os.getpid()}-{secrets.token_hex(4)}{suffix}"


def is_partial(path: Path) -> bool:
    """Whether the name came from ``partial_name``."""
    return _PARTIAL.match(path.name) is not None


def _has_ended(pid: int) -> bool:
    if os.name != "posix":
        return False
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def sweep_partials(folder: Path) -> None:
    """Remove what killed processes left half-written: ours at once, other hosts' when old."""
    for path in folder.glob(".partial-*"):
        if not (owner := _PARTIAL.match(path.name)):
            continue
        dead = owner["host"] == _HOST and _has_ended(int(owner["pid"]))
        with suppress(OSError):
            if path.is_dir():
                if dead:
                    shutil.rmtree(path)
            elif dead or time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which becomes ``path`` if the block succeeds."""
    target = Path(path)
    partial = target.with_name(partial_name(target.suffix))
    try:
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("r+b") as stream:
                os.fsync(stream.fileno())
            partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def read_bytes(path: Path, remedy: str = "Check the path.") -> bytes:
    """The bytes of a file, or an ``InputError`` that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", remedy, path) from error


def write_bytes(path: str | Path, content: bytes) -> None:
    """Write a file atomically, creating its folder if need be."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def refuse_newer(found: int, known: int, path: Path) -> None:
    """Refuse a stored format that this version does not know."""
    if found > known:
        raise InputError(
            f"was written by a newer lamaudit (format {found}; this one reads up to {known})",
            "Upgrade lamaudit, or use another folder.",
            path,
        )


def write_record(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    """Write a small, versioned JSON object."""
    write_text(path, json.dumps({"format": version, **fields}, indent=1) + "\n")


def read_record(path: Path, version: int) -> dict[str, Any] | None:
    """What ``write_record`` wrote, or None if the file is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
        found = int(record["format"])
    except (OSError, ValueError, TypeError, KeyError):
        return None
    refuse_newer(found, version, path)
    return dict(record)


def shortest_endings(paths: Sequence[Path]) -> list[str]:
    """The ends of different paths, with as few parts as tell them all apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        endings = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len(set(endings)) == len(endings):
            break
    return endings
