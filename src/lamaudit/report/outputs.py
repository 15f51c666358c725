"""Keeps track of the files that a report wrote, so that it replaces and removes only its own."""

from __future__ import annotations

import itertools
from pathlib import Path

from lamaudit.core.files import read_record, write_bytes, write_record, writing
from lamaudit.core.hashing import digest
from lamaudit.core.progress import say

_LEDGER = ".outputs.json"
_FORMAT = 1


class Outputs:
    """The report's files in one folder, each with a hash of its content and of what it shows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Without a ledger every file counts as the user's, which loses nothing.
        record = read_record(folder / _LEDGER, _FORMAT) or {}
        self._ledger: dict[str, list[str]] = record.get("files", {})
        self._current: set[str] = set()

    def _untouched(self, name: str) -> bytes | None:
        """The file's bytes, if they are the ones that were written."""
        path = self._folder / name
        if name not in self._ledger or not path.is_file():
            return None
        content = path.read_bytes()
        return content if digest(content) == self._ledger[name][0] else None

    def reuse(self, name: str, source: str) -> bytes | None:
        """The file's bytes, if it is intact and was made from ``source``."""
        content = self._untouched(name)
        if content is None or self._ledger[name][1] != source:
            return None
        self._current.add(name)
        return content

    def write(self, name: str, content: str | bytes, source: str = "") -> None:
        """Write a file. One that somebody else wrote or edited is first moved to ``NAME.bak``."""
        path = self._folder / name
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        if not path.is_file() or path.read_bytes() != data:
            if path.exists() and self._untouched(name) is None:
                spares = (Path(f"{path}.bak{number or ''}") for number in itertools.count())
                with writing(path):
                    spare = path.rename(next(spare for spare in spares if not spare.exists()))
                say(f"{path} is not as lamaudit left it; that version is now {spare.name}.")
            write_bytes(path, data)
        self._ledger[name] = [digest(data), source]
        self._current.add(name)

    def remove_stale(self) -> None:
        """Remove the unedited tables and figures that the report no longer has."""
        for path in [*self._folder.glob("tables/*"), *self._folder.glob("figures/*")]:
            name = path.relative_to(self._folder).as_posix()
            if name not in self._current and self._untouched(name) is not None:
                path.unlink()
                del self._ledger[name]

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, *error: object) -> None:
        write_record(self._folder / _LEDGER, _FORMAT, {"files": self._ledger})
