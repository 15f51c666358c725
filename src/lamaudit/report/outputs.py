"""Writes a report's files, and never overwrites or removes one that the user wrote or edited."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path

from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import read_record, write_bytes, write_record, write_text, writing
from lamaudit.core.terminal.progress import say

PAGE_FILE, SUMMARY_FILE, UNFINISHED_FILE = "report.html", "summary.md", "UNFINISHED.txt"
METHODS_FILE = "methods.tex"
_REDRAWN = (METHODS_FILE, "tables/*", "figures/*", "result.json", "models/*.json")
_UNFINISHED = (
    "lamaudit has not finished this report, so the tables and figures here may come from different "
    "results.\nRepeat the command, or run `lamaudit report` on this folder.\n"
)
_HASHES_FILE, _FORMAT = ".outputs.json", 1


def _is_ours(path: Path, hashes: Collection[str]) -> bool:
    return path.is_file() and digest(path.read_bytes()) in hashes


def _back_up(path: Path) -> None:
    spares = (Path(f"{path}.bak{number or ''}") for number in itertools.count())
    spare = path.rename(next(spare for spare in spares if not spare.exists()))
    say(f"{path} is not as lamaudit left it; that version is now {spare.name}.")


def write_outputs(folder: Path, files: Mapping[str, str | bytes], is_last: bool = True) -> None:
    """Write files in order. One that the user wrote or edited is first moved to ``NAME.bak``.

    The page and the summary are removed first, and ``UNFINISHED.txt`` marks the folder until the
    last call. That one also removes the unedited files of an earlier report.

    Args:
        files: The content of each file, by its path within ``folder``.
    """
    contents = {
        name: content.encode(errors="backslashreplace") if isinstance(content, str) else content
        for name, content in files.items()
    }
    # Without the record every file counts as the user's, which loses nothing.
    old = (read_record(folder / _HASHES_FILE, _FORMAT) or {}).get("files", {})
    new = {name: [digest(content)] for name, content in contents.items()}
    # After an interruption a file may be in either version, so both are recorded until the end.
    both = {name: new.get(name, []) + old.get(name, []) for name in old | new}
    write_record(folder / _HASHES_FILE, _FORMAT, {"files": both})
    write_text(folder / UNFINISHED_FILE, _UNFINISHED)
    with writing(folder):
        for name in (PAGE_FILE, SUMMARY_FILE, *contents):
            if (folder / name).exists() and not _is_ours(folder / name, both.get(name, ())):
                _back_up(folder / name)
        for name in (PAGE_FILE, SUMMARY_FILE):
            (folder / name).unlink(missing_ok=True)
        for name, content in contents.items():
            write_bytes(folder / name, content)
        if is_last:
            for path in [path for pattern in _REDRAWN for path in folder.glob(pattern)]:
                name = path.relative_to(folder).as_posix()
                if name not in contents and _is_ours(path, old.get(name, ())):
                    path.unlink()
            (folder / UNFINISHED_FILE).unlink()
    write_record(folder / _HASHES_FILE, _FORMAT, {"files": old | new})
