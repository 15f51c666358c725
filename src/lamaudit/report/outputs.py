"""Writes a report's files as a whole, and replaces and removes only its own."""

from __future__ import annotations

import itertools
from pathlib import Path

from lamaudit.core.files import read_record, write_bytes, write_record, write_text, writing
from lamaudit.core.hashing import digest
from lamaudit.core.progress import say

PAGE_FILE, SUMMARY_FILE, UNFINISHED_FILE = "report.html", "summary.md", "UNFINISHED.txt"
_UNFINISHED = (
    "lamaudit has not finished this report, so the tables and figures here may come from different "
    "results.\nRepeat the command, or run `lamaudit report` on this folder.\n"
)
_LEDGER = ".outputs.json"
_FORMAT = 1


class Outputs:
    """The report's files in one folder. Nothing is written unless the ``with`` block succeeds.

    While the files change, the page and the summary are absent and ``UNFINISHED.txt`` is there.

    Args:
        finishes: Whether these files complete the report. If not, it stays marked as unfinished.
    """

    def __init__(self, folder: Path, finishes: bool = True) -> None:
        self._folder, self._finishes = folder, finishes
        # Without a ledger every file counts as the user's, which loses nothing.
        record = read_record(folder / _LEDGER, _FORMAT) or {}
        # By name, a hash of the file and one of what it shows.
        self._ledger: dict[str, list[str]] = record.get("files", {})
        # The same, for files that an interrupted command may or may not have written.
        for name, entry in record.get("pending", {}).items():
            if (folder / name).is_file() and digest((folder / name).read_bytes()) == entry[0]:
                self._ledger[name] = entry
        self._new: dict[str, tuple[bytes, str]] = {}
        self._reused: set[str] = set()
        self._stale: list[str] = []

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
        self._reused.add(name)
        return content

    def write(self, name: str, content: str | bytes, source: str = "") -> None:
        """Add a file. One that somebody else wrote or edited will be moved to ``NAME.bak``."""
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        self._new[name] = data, source

    def remove_stale(self) -> None:
        """Remove the unedited tables and figures that the report no longer has."""
        paths = [*self._folder.glob("tables/*"), *self._folder.glob("figures/*")]
        names = {path.relative_to(self._folder).as_posix() for path in paths}
        unwanted = names - self._reused - self._new.keys()
        self._stale = [name for name in unwanted if self._untouched(name) is not None]

    def _has(self, name: str, data: bytes) -> bool:
        return (self._folder / name).is_file() and (self._folder / name).read_bytes() == data

    def _keep_if_edited(self, name: str) -> None:
        path = self._folder / name
        if path.exists() and self._untouched(name) is None:
            spares = (Path(f"{path}.bak{number or ''}") for number in itertools.count())
            with writing(path):
                spare = path.rename(next(spare for spare in spares if not spare.exists()))
            say(f"{path} is not as lamaudit left it; that version is now {spare.name}.")

    def _remove(self, name: str) -> None:
        with writing(self._folder / name):
            (self._folder / name).unlink(missing_ok=True)

    def _commit(self) -> None:
        entries = {name: [digest(data), source] for name, (data, source) in self._new.items()}
        changed = [name for name, (data, _) in self._new.items() if not self._has(name, data)]
        if changed or self._stale:
            record = {"files": self._ledger, "pending": entries}
            write_record(self._folder / _LEDGER, _FORMAT, record)
            write_text(self._folder / UNFINISHED_FILE, _UNFINISHED)
            last = [name for name in (SUMMARY_FILE, PAGE_FILE) if name in self._new]
            for name in (PAGE_FILE, SUMMARY_FILE):
                if name in changed or name not in self._new:
                    self._keep_if_edited(name)
                self._remove(name)
            for name in self._stale:
                self._remove(name)
                del self._ledger[name]
            for name in [*(name for name in changed if name not in last), *last]:
                self._keep_if_edited(name)
                write_bytes(self._folder / name, self._new[name][0])
        write_record(self._folder / _LEDGER, _FORMAT, {"files": self._ledger | entries})
        if self._finishes:
            self._remove(UNFINISHED_FILE)

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._commit()
