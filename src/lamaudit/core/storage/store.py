"""The store: one checksummed safetensors file for each key, written atomically."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import atomic_path, refuse_newer
from lamaudit.core.storage.tensor_file import Slot, read_layout, write_tensors

FORMAT = 1
_KEY = re.compile(r"\w[\w.+=@-]*(/\w[\w.+=@-]*)*")


@dataclass(frozen=True)
class Entry:
    """Named arrays of numbers, and JSON values that describe them."""

    arrays: dict[str, Array] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)


class MissingEntry(LamauditError):
    """An entry is absent or damaged. Repeating the command computes it again."""


def _json_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"an entry's meta cannot hold a {type(value).__name__}")


class Store:
    """A folder of entries under keys such as ``weights/<digest>``; processes may share it."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).absolute()

    def path(self, key: str) -> Path:
        """The file that holds ``key``."""
        if not _KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not a store key, such as 'weights/<digest>'")
        return self.root / f"{key}.safetensors"

    def write(self, key: str, entry: Entry) -> None:
        """Store an entry. Equal entries give equal bytes."""
        arrays = {name: np.asarray(array) for name, array in entry.arrays.items()}
        meta = json.dumps(entry.meta, default=_json_value)
        notes = {"format": str(FORMAT), "checksum": digest(meta, arrays), "meta": meta}
        with atomic_path(self.path(key)) as partial, partial.open("wb") as stream:
            write_tensors(stream, arrays, notes)

    def has(self, key: str) -> bool:
        """Whether a file of the right length is there. It reads the header alone."""
        with suppress(MissingEntry), self._opened(key):
            return True
        return False

    def intact(self, key: str) -> bool:
        """Whether the entry is there and matches its checksum. A damaged one is removed."""
        with suppress(MissingEntry):
            self.read(key, mapped=True)
            return True
        return False

    def read(self, key: str, *, mapped: bool = False) -> Entry:
        """The verified entry. With ``mapped``, its arrays are read-only maps of the file."""
        with self._opened(key) as (stream, slots, notes):
            arrays = {name: slot.read(stream, mapped) for name, slot in slots.items()}
            if digest(notes["meta"], arrays) != notes["checksum"]:
                self._discard(key, stream)
                raise ValueError("its checksum does not match")
            return Entry(arrays, json.loads(notes["meta"]))

    def _discard(self, key: str, stream: BinaryIO) -> None:
        # Another process may have replaced the damaged file with a sound one meanwhile.
        with suppress(OSError):
            if os.path.samestat(os.fstat(stream.fileno()), self.path(key).stat()):
                self.path(key).unlink()

    @contextmanager
    def _opened(self, key: str) -> Iterator[tuple[BinaryIO, dict[str, Slot], dict[str, str]]]:
        path = self.path(key)
        try:
            with path.open("rb") as stream:
                slots, notes = read_layout(stream)
                refuse_newer(int(notes.get("format", "")), FORMAT, path)
                if not {"checksum", "meta"} <= notes.keys():
                    raise ValueError("its header is incomplete")
                yield stream, slots, notes
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else f"damaged: {error}"
            raise MissingEntry(
                f"{path}: cannot be read ({cause}). Repeat the command to compute it again."
            ) from error
