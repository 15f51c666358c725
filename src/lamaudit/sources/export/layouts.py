"""The files that ``encode`` writes: plain arrays, or those that LARYBench's probe reads."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.hashing import digest
from lamaudit.core.storage.npy_file import npy_header, write_npy
from lamaudit.core.storage.results_io import csv_cell
from lamaudit.data.dataset import Dataset
from lamaudit.data.formats.larybench_lists import PairList

INDEX = "index.csv"

Block = Mapping[str, Array]
"""The codes of consecutive transitions by level: the primary one first, and any ``ids`` last."""


class CodeLayout(Protocol):
    """Writes a data set's codes into a folder, in the order of its transitions."""

    @property
    def identity(self) -> str:
        """A hash of all but the codes that decides its files."""

    def holds(self, folder: Path, count: int) -> bool:
        """Whether the codes of the first ``count`` transitions are still there."""

    def write(self, folder: Path, first: int, block: Block) -> None:
        """Write the codes from transition ``first`` on, over any that a stopped run left there."""

    def finish(self, folder: Path) -> list[str]:
        """Write the index, and name every file or folder of the output."""


def _write_index(folder: Path, dataset: Dataset, column: str, places: Iterable[object]) -> None:
    names = [csv_cell(name) for name in dataset.recordings]
    with (folder / INDEX).open("w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.write(f"{column},recording,start,end\n")
        rows = zip(places, dataset.recording, dataset.start, dataset.end, strict=True)
        for place, recording, start, end in rows:
            stream.write(f"{place},{names[recording]},{start:.17g},{end:.17g}\n")


def _pairs_digest(dataset: Dataset) -> str:
    ends = dataset.source, dataset.target, dataset.start, dataset.end
    return digest(dataset.recordings, dataset.recording, *ends)


def _stems(block: Block) -> list[str]:
    """``codes`` for the primary level, ``codes.NAME`` for another, and ``ids``."""
    others = list(block)[1:]
    return ["codes", *(one if one == "ids" else f"codes.{quote(one, safe='')}" for one in others)]


@dataclass(frozen=True, eq=False)
class ArrayLayout:
    """One ``.npy`` file for each code level, with a row for each transition."""

    dataset: Dataset

    @property
    def identity(self) -> str:
        return _pairs_digest(self.dataset)

    def holds(self, folder: Path, count: int) -> bool:
        for path in folder.glob("*.npy"):
            with path.open("rb") as stream:
                shape, _, dtype = npy_header(stream)
                row_bytes = int(np.prod(shape[1:])) * dtype.itemsize
                if path.stat().st_size < stream.tell() + count * row_bytes:
                    return False
        return (folder / "codes.npy").is_file()

    def write(self, folder: Path, first: int, block: Block) -> None:
        for stem, rows in zip(_stems(block), block.values(), strict=True):
            with (folder / f"{stem}.npy").open("r+b" if first else "w+b") as stream:
                if not first:
                    shape = (len(self.dataset.source), *rows.shape[1:])
                    write_npy(stream, shape, rows.dtype.str, [])
                    stream.seek(0)
                dtype = npy_header(stream)[2]
                stream.seek(first * rows[:1].size * dtype.itemsize, os.SEEK_CUR)
                stream.write(rows.astype(dtype, casting="same_kind").tobytes())
                stream.flush()
                os.fsync(stream.fileno())

    def finish(self, folder: Path) -> list[str]:
        _write_index(folder, self.dataset, "row", range(len(self.dataset.source)))
        return [*sorted(path.name for path in folder.glob("*.npy")), INDEX]


def larybench_name(name: str) -> str:
    """A model's name as LARYBench can take it.

    Its probe takes any list whose path holds ``_train`` or ``train_`` for the training list, and
    then reads CALVIN's actions from the wrong folder.
    """
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or "model"
    return f"model-{plain}" if plain.lower().startswith("train") else plain


@dataclass(frozen=True, eq=False)
class LaryLayout:
    """What LARYBench's ``extract`` writes: an ``.npz`` a row, and each list with ``la_path``.

    Attributes:
        model: As ``larybench_name`` gives it.
    """

    dataset: Dataset
    lists: Sequence[PairList]
    model: str

    @cached_property
    def _rows(self) -> list[list[tuple[PairList, int]]]:
        """The rows of the lists that name each transition."""
        data = self.dataset
        names = [data.recordings[one] for one in data.recording]
        keys = zip(names, data.start.tolist(), data.end.tolist(), strict=True)
        rows: dict[tuple[str, float, float], list[tuple[PairList, int]]] = {key: [] for key in keys}
        for one in self.lists:
            for row, pair in enumerate(one.pairs):
                rows.get((pair.episode, pair.start, pair.end), []).append((one, row))
        return list(rows.values())

    def _folder(self, listed: PairList) -> str:
        return f"{quote(listed.dataset, safe='')}/{listed.split or 'all'}/{self.model}"

    def _file(self, listed: PairList, row: int) -> str:
        return f"{self._folder(listed)}/latent_action_{row:08d}.npz"

    @property
    def identity(self) -> str:
        tables = [(self._folder(one), one.table.header, one.table.rows) for one in self.lists]
        return digest(_pairs_digest(self.dataset), tables)

    def holds(self, folder: Path, count: int) -> bool:
        paths = (folder / self._file(*place) for places in self._rows[:count] for place in places)
        return all(path.is_file() and path.stat().st_size for path in paths)

    def write(self, folder: Path, first: int, block: Block) -> None:
        keys = [{"codes": "tokens", "ids": "indices"}.get(stem, stem) for stem in _stems(block)]
        for number, codes in enumerate(zip(*block.values(), strict=True), first):
            arrays = {"indices": np.array([]), **dict(zip(keys, codes, strict=True))}
            for place in self._rows[number]:
                (path := folder / self._file(*place)).parent.mkdir(parents=True, exist_ok=True)
                np.savez(path, **arrays)

    def _write_list(self, folder: Path, listed: PairList, rows: Sequence[int]) -> str:
        table, gap = listed.table, listed.pairs[0].end - listed.pairs[0].start
        name = f"{listed.split or 'all'}_la_{listed.dataset}_{gap}_{self.model}.csv"
        # The probe finds its columns by their exact names, however the list spelt them.
        exact = {place: column for column, place in table.columns.items()}
        header = [exact.get(at, text) for at, text in enumerate(table.header[: len(table.rows[0])])]
        kept = [at for at, text in enumerate(header) if text != "la_path"]
        with (folder / name).open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow([*(header[at] for at in kept), "la_path"])
            for row in rows:
                writer.writerow([*(table.rows[row][at] for at in kept), self._file(listed, row)])
        return name

    def finish(self, folder: Path) -> list[str]:
        _write_index(folder, self.dataset, "file", (self._file(*each[0]) for each in self._rows))
        names = []
        for listed in self.lists:
            if rows := sorted(row for each in self._rows for one, row in each if one is listed):
                names += [self._write_list(folder, listed, rows), self._folder(listed)]
        return [*names, INDEX]
