"""Text files and lists, however an editor or a spreadsheet saved them."""

from __future__ import annotations

import re
import unicodedata
from pathlib import Path

from charset_normalizer import from_bytes

from lamaudit.core.errors import InputError
from lamaudit.core.storage.files import read_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def read_text(path: str | Path) -> str:
    """A file's text, with every line ending made ``\\n``.

    It may be in UTF-8, Windows-1252, or UTF-16 with the byte order mark that editors write.
    """
    raw = read_bytes(Path(path))
    if raw.startswith(_WORKBOOKS):
        raise InputError("is a workbook or an archive, not text", "Export it as CSV.", path)
    # Tables of ids and numbers are not prose. Judged on more than one byte of them, the library
    # takes some valid UTF-8 for Windows-1252.
    match = from_bytes(
        raw,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("is not text in a known encoding", "Save it as UTF-8 text.", path)
    return re.sub(r"\r+\n|\r", "\n", text).translate(_INVISIBLE).rstrip("\x1a")


def clean(cell: str) -> str:
    """A name or value without the differences that nobody can see."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """The entries of a list with their line numbers, without blank lines and ``#`` comments."""
    entries = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        # A spreadsheet pads a one-column list with separators, and quotes some entries.
        entry = clean(clean(line).rstrip(",;"))
        if re.fullmatch(r'"([^"]|"")*"', entry):
            entry = clean(entry[1:-1].replace('""', '"'))
        if entry and not entry.startswith("#"):
            entries.append((number, entry))
    return entries
