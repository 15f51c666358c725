"""The user's cache folder."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, file_digest
from lamaudit.core.storage.files import write_text

# Raise it whenever the same key would hold other numbers. Each version has a folder of its own.
CACHE_VERSION = 1


def cache_folder(chosen: Path | None = None) -> Path:
    """The folder of this version's entries, created if need be."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "lamaudit"
    root = Path(chosen or os.environ.get("LAMAUDIT_CACHE") or default).expanduser().absolute()
    folder = root / f"v{CACHE_VERSION}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = "Choose another folder with --cache-dir or LAMAUDIT_CACHE."
        raise InputError(f"cannot hold the cache ({error.strerror})", remedy, root) from error
    return folder


def weights_digest(path: Path, cache: Path) -> str:
    """A hash of a large file's bytes, remembered until the file changes."""
    status = path.stat()
    stamp = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache / "digests" / stamp
    if note.is_file() and len(remembered := note.read_text(errors="replace")) == len(stamp):
        return remembered
    found = file_digest(path)
    note.parent.mkdir(exist_ok=True)
    write_text(note, found)
    return found
