"""Text files and lists, however an editor or a spreadsheet saved them."""

from __future__ import annotations

import codecs
import re
import unicodedata
from pathlib import Path

from lamaudit.core.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def _encodings(raw: bytes) -> list[str]:
    marked = [name for mark, name in _MARKS if raw.startswith(mark)]
    if marked:
        return marked[:1]
    for name, high_bytes in (("utf-16-le", raw[1::2]), ("utf-16-be", raw[::2])):
        if high_bytes.count(0) > len(raw) / 4:
            return [name]
    return ["utf-8", "cp1252"]


def read_text(path: str | Path) -> str:
    """A file in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending made ``\\n``."""
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "Check the path.", path) from error
    if raw.startswith(_WORKBOOKS):
        raise InputError("is a workbook or an archive, not text", "Export it as CSV.", path)
    for encoding in _encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return re.sub(r"\r+\n|\r", "\n", text).translate(_INVISIBLE).rstrip("\x1a")
    raise InputError("is not text in a known encoding", "Save it as UTF-8 text.", path)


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
