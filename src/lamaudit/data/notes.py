"""What was learned by reading files, kept on disk until one of them is written again."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from lamaudit.core.hashing import digest

T = TypeVar("T")

NOTES_VERSION = 1
"""Raise it when the same files come to give another result."""


def file_state(path: Path) -> list[str | int]:
    """What changes when a file is written, even by a copy that keeps its size and its date."""
    status = path.stat()
    return [str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@dataclass(frozen=True)
class Notes:
    """A folder of small results, which spare a repeated command from reading frames again.

    Without a folder, nothing is kept.
    """

    folder: Path | None = None

    def get(self, subject: object, states: Callable[[], object], work: Callable[[], T]) -> T:
        """The result of ``work``, which must be JSON values, or the note of it.

        Args:
            subject: All that it depends on, apart from files.
            states: Gives the ``file_state`` of all that it reads; None if that cannot be told.
        """
        try:
            before = states() if self.folder else None
        except OSError:  # The work reports a missing file in its own words.
            before = None
        if self.folder is None or before is None:
            return work()
        path = self.folder / digest(NOTES_VERSION, subject, before)
        with suppress(OSError, ValueError, TypeError):
            checksum, noted = json.loads(path.read_bytes())
            if checksum == digest(path.name, noted):
                return cast(T, noted)
        found = work()
        # A note that is lost or cut short only costs the work again.
        with suppress(OSError):
            self.folder.mkdir(exist_ok=True)
            path.write_text(json.dumps([digest(path.name, found), found]))
        return found
