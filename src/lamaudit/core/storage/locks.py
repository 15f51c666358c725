"""Locks that the operating system releases when their holder dies, however it dies."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lamaudit.core.storage.files import StorageError, writing

_UNSUPPORTED = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP}


def _supports_flock(path: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with path.open("ab") as stream:
            fcntl.flock(stream, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _UNSUPPORTED
    return True


def _acquire(lock: BaseFileLock, wait: bool) -> bool:
    # Some cluster file systems have no locks. Work may then be done twice, but writes are atomic.
    # filelock would use a marker file there, which a job killed on another host leaves for ever.
    if not _supports_flock(Path(lock.lock_file)):
        return True
    try:
        lock.acquire(timeout=-1 if wait else 0, poll_interval=0.1)
    except Timeout:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    return True


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """Hold a lock for the block. Gives False if another process has it and ``wait`` is off."""
    lock = FileLock(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        ours = _acquire(lock, wait)
    try:
        yield ours
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Whether a live process holds the lock; False where we may not look."""
    if not path.exists():
        return False
    try:
        with locked(path, wait=False) as ours:
            return not ours
    except StorageError:
        return False
