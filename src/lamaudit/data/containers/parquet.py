"""Parquet columns as arrays and as frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import require
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.files import check_content, decoding, fingerprint
from lamaudit.data.media.images import decode_image, to_pixels
from lamaudit.data.notes import file_state
from lamaudit.data.recording import unreadable


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """The file, with pyarrow's errors turned into messages."""
    parquet = require("pyarrow.parquet", "video")
    check_content(path)
    with decoding("parquet", path), parquet.ParquetFile(path) as file:
        yield file


def read_columns(path: Path, names: Sequence[str]) -> Any:
    """A table of those of the columns that the file has."""
    with open_parquet(path) as file:
        present = [name for name in dict.fromkeys(names) if name in file.schema_arrow.names]
        return file.read(present, use_threads=False).select(present)


def column_kinds(path: Path) -> dict[str, str]:
    """Each column's kind: ``numbers``, ``image``, or ``other``."""
    types = require("pyarrow", "video").types
    with open_parquet(path) as file:
        schema = file.schema_arrow
    kinds = {}
    for field in schema:
        inner, depth = getattr(field.type, "storage_type", field.type), 0
        while hasattr(inner, "value_type") and not types.is_dictionary(inner):
            inner, depth = inner.value_type, depth + 1
        encoded = types.is_binary(inner) or types.is_large_binary(inner)
        if encoded or (types.is_struct(inner) and inner.get_field_index("bytes") >= 0):
            kinds[field.name] = "other" if depth else "image"
        elif types.is_integer(inner) or types.is_floating(inner) or types.is_boolean(inner):
            kinds[field.name] = "image" if depth in (3, 4) else "numbers"
        else:
            kinds[field.name] = "other"
    return kinds


def column_array(table: Any, name: str, where: object) -> Array:
    """A column as an array, with one more axis for each level of lists. Nulls are NaN."""
    if name not in table.schema.names:
        raise unreadable(f"has no column {name!r}", where)
    values = table.column(name)
    values = values.combine_chunks() if hasattr(values, "combine_chunks") else values
    values = getattr(values, "storage", values)
    null = values.is_null().to_numpy(zero_copy_only=False)
    if hasattr(values, "value_lengths") and null.any() and not null.all():
        filled = table.select([name]).take(np.where(null, null.argmin(), np.arange(len(null))))
        rows = column_array(filled, name, where)
        return np.where(null.reshape(-1, *[1] * (rows.ndim - 1)), np.nan, rows)
    shape = [len(values)]
    while hasattr(values, "value_lengths"):
        lengths = values.value_lengths().fill_null(-1).to_numpy()
        odd = np.flatnonzero((lengths != lengths[:1]) | (lengths < 0))
        if len(odd):
            row = int(odd[0]) * shape[0] // len(lengths)
            raise unreadable(f"column {name!r} is empty or changes its size in row {row}", where)
        shape.append(int(lengths.max(initial=0)))
        values = values.flatten()
    array: Array = values.to_numpy(zero_copy_only=False)
    return array.reshape(shape)


def some_rows(table: Any, rows: Indices, where: object, name: str, part: slice) -> Array:
    """A column's values in a part of these rows."""
    if name not in table.schema.names or not len(rows[part]):
        raise unreadable(f"has no column {name!r}", where)
    # Taking rows from a whole column would first join its chunks.
    first, last = int(rows[part].min()), int(rows[part].max())
    near = table.select([name]).slice(first, last + 1 - first)
    return column_array(near.take(rows[part] - first), name, where)


def rows_by_value(values: Array) -> dict[Any, Indices]:
    """The rows at which each value stands."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


@dataclass(frozen=True, eq=False)
class ParquetTrack:
    """Images in some rows of a column: encoded, nested lists, or paths below ``root``."""

    path: Path
    column: str
    rows: Indices
    root: Path

    @property
    def length(self) -> int:
        return len(self.rows)

    def _files(self, numbers: Sequence[int]) -> list[Path]:
        """The table, and any images that these of its rows link to."""
        (first,) = self._cells([0])
        links = map(self._link, self._cells(numbers)) if self._link(first) is not None else ()
        return [path for path in (self.path, *links) if path is not None]

    def fingerprint(self) -> str:
        return self.part_fingerprint(range(self.length))

    def file_states(self, numbers: Sequence[int]) -> object:
        return [list(map(file_state, self._files(numbers))), self.column, self.rows]

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        return digest(list(map(fingerprint, self._files(numbers))), self.column, self.rows)

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        for number, cell in zip(numbers, self._cells(numbers), strict=True):
            where = f"{self.path}, column {self.column}, row {self.rows[number]}"
            if hasattr(cell.column(0), "value_lengths"):
                yield to_pixels(column_array(cell, self.column, where)[0], where)
            elif (link := self._link(cell)) is not None:
                check_content(link)
                yield decode_image(link.read_bytes(), link)
            else:
                value = cell.column(0)[0].as_py()
                yield decode_image(value["bytes"] if isinstance(value, dict) else value, where)

    def _link(self, cell: Any) -> Path | None:
        if not hasattr(cell.column(0), "field"):
            return None
        value = cell.column(0)[0].as_py() or {}
        return self.root / value["path"] if value.get("path") and not value["bytes"] else None

    def _cells(self, numbers: Sequence[int]) -> Iterator[Any]:
        """One-row batches. Only the row groups that hold them are read."""
        with open_parquet(self.path) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            starts = np.cumsum([0, *sizes])
            group, start, batch, batches = -1, 0, (), iter(())
            for row in self.rows[list(numbers)].tolist():
                holder = int(np.searchsorted(starts, row, "right")) - 1
                if holder != group or row < start:
                    group, start, batch = holder, int(starts[holder]), ()
                    batches = file.iter_batches(16, [group], [self.column], use_threads=False)
                while row >= start + len(batch):
                    start, batch = start + len(batch), next(batches)
                yield _one_row(batch, row - start)


def _one_row(batch: Any, row: int) -> Any:
    cell = batch.slice(row, 1)
    storage = getattr(cell.column(0), "storage", cell.column(0))
    return type(cell).from_arrays([storage], cell.schema.names)
