"""The files of a plan, other than the codes that come back."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, file_digest
from lamaudit.core.notices import Notice
from lamaudit.core.storage.files import atomic_path, read_record, write_record
from lamaudit.data.dataset import Dataset

FORMAT = 2
"""A plan is of format 1 unless it has context or added queries, which format 1 cannot list."""

PLAN_FILE = "plan.json"
FEATURES_FILE = "features.npy"
CODES_FOLDER = "codes"

_DATA_FILE = "data.npz"
_TABLES = (
    *("recording_split", "recording_group", "state_recording", "state_frame"),
    *("source", "target", "start", "end", "following", "action", "label", "state_neighbours"),
)
_RESTORE = "Restore it, or remove it and repeat `lamaudit plan`; your codes are kept."


def _checksum(record: Mapping[str, Any]) -> str:
    return digest({key: part for key, part in record.items() if key not in ("format", "checksum")})


def _content(path: Path) -> str:
    # A copy through Windows or git may change a table's line ends, and nothing that matters.
    if path.suffix == ".csv":
        return digest(path.read_bytes().replace(b"\r\n", b"\n"))
    return file_digest(path)


def read_plan(folder: Path) -> dict[str, Any]:
    """The record in ``plan.json``."""
    path = folder / PLAN_FILE
    if not path.is_file():
        cause = f"holds no {PLAN_FILE}" if folder.is_dir() else "is not a folder"
        raise InputError(cause, "Give the folder that `lamaudit plan --out` named.", folder)
    record = read_record(path, FORMAT)
    if record is None or record.get("checksum") != _checksum(record):
        raise InputError("is not as lamaudit wrote it", _RESTORE, path)
    return record


@dataclass
class PlanFiles:
    """A plan's folder, and the hash of each file that lamaudit wrote there."""

    folder: Path
    hashes: dict[str, str] = field(default_factory=dict)

    def verified(self, name: str) -> Path:
        """The path of a file that is as it was written."""
        path = self.folder / name
        if not path.is_file():
            raise InputError("is missing", "Repeat `lamaudit plan`; your codes are kept.", path)
        if _content(path) != self.hashes.get(name):
            raise InputError("is not as lamaudit wrote it", _RESTORE, path)
        return path

    def write(self, name: str, fill: Callable[[BinaryIO], object]) -> str:
        """Write a file and return its name. One that is there must be the same, and is kept."""
        path = self.folder / name
        if name in self.hashes and path.exists():
            self.verified(name)
            return name
        with atomic_path(path) as temporary:
            with temporary.open("wb") as stream:
                fill(stream)
            content = _content(temporary)
            if path.exists() and _content(path) != content:
                raise InputError("is in the way of the plan", "Move it elsewhere.", path)
            # Codes that have come back answer the file as it first was.
            if path.suffix == ".csv" and self.hashes.get(name, content) != content:
                cause = "is missing, and would now be written with other rows"
                raise InputError(cause, "Restore it from a copy of the plan.", path)
        self.hashes[name] = content
        return name

    def write_table(self, name: str, arrays: Mapping[str, Array]) -> str:
        """A CSV file of whole numbers, or of words that need no quotes.

        An array with two axes gives the columns ``NAME_0``, ``NAME_1`` and so on.
        """
        columns = {
            key if array.ndim == 1 else f"{key}_{place}": column
            for key, array in arrays.items()
            for place, column in enumerate(np.atleast_2d(array.T))
        }
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        text = "".join(",".join(map(str, row)) + "\n" for row in (tuple(columns), *rows))
        return self.write(name, lambda stream: stream.write(text.encode()))

    def read_table(self, name: str) -> dict[str, Indices]:
        """The columns of a table of whole numbers."""
        header, _, body = self.verified(name).read_text().partition("\n")
        values = np.loadtxt(io.StringIO(body), np.int64, delimiter=",", ndmin=2)
        return dict(zip(header.split(","), np.ascontiguousarray(values.T), strict=True))

    def read_pairs(self, name: str) -> Indices:
        """(rows, 2) the source and target of each line of a file of queries."""
        table = self.read_table(name)
        return np.stack([table["source"], table["target"]], axis=1)

    def write_dataset(self, dataset: Dataset) -> dict[str, Any]:
        """Write all but the frames, so that ``collect`` needs no data. Returns the JSON part."""
        features, found = dataset.features, {name: getattr(dataset, name) for name in _TABLES}
        assert features is not None
        tables = {name: table for name, table in found.items() if table is not None}
        self.write(_DATA_FILE, lambda stream: np.savez(stream, **tables))
        self.write(FEATURES_FILE, lambda stream: np.save(stream, features))
        states = {
            "state": np.arange(len(features)),
            "recording": dataset.state_recording,
            "frame": dataset.state_frame,
            "split": dataset.recording_split[dataset.state_recording],
        }
        self.write_table("states.csv", states)
        plain = ("name", "recordings", "action_names", "encoder", "dropped", "facts")
        described = {name: getattr(dataset, name) for name in plain}
        return {**described, "warnings": [asdict(notice) for notice in dataset.warnings]}

    def read_dataset(self, described: Mapping[str, Any]) -> Dataset:
        """The inverse of ``write_dataset``."""
        with np.load(self.verified(_DATA_FILE), allow_pickle=False) as archive:
            tables = dict(archive)
        parts: dict[str, Any] = {
            **described,
            **tables,
            "recordings": tuple(described["recordings"]),
            "action_names": tuple(described["action_names"]),
            "warnings": tuple(Notice(**notice) for notice in described["warnings"]),
            "features": np.load(self.verified(FEATURES_FILE), mmap_mode="r", allow_pickle=False),
        }
        return Dataset(**parts)

    def write_plan(self, record: Mapping[str, Any]) -> None:
        """Write ``plan.json``, last of all."""
        text = json.dumps({**record, "files": self.hashes}, default=lambda value: value.item())
        plain = json.loads(text)
        added = any("added" in cell for cell in record["cells"])
        version = FORMAT if added or record["settings"].get("context") else 1
        write_record(self.folder / PLAN_FILE, version, {**plain, "checksum": _checksum(plain)})
        (self.folder / CODES_FOLDER).mkdir(exist_ok=True)
