"""The files of codes that come back to a plan. They are never unpickled."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices, pair_numbers, to_array
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.file_rows import FileRows, Rows
from lamaudit.core.files import atomic_path
from lamaudit.core.hashing import digest
from lamaudit.core.npy_file import write_npz
from lamaudit.measures.algebra import norms
from lamaudit.measures.codes import PREDICTIONS
from lamaudit.models.stored_codes import (
    EXTRAS,
    RESPONSE,
    Levels,
    from_arrays,
    level_key,
    level_names,
)
from lamaudit.sources.plan.array_files import read_arrays

SUFFIXES = (".npy", ".npz")
_SCALARS = {
    "steps": "iu",
    "codebook_size": "iu",
    "context": "iu",
    "composition": "U",
    "saved_as": "U",
}
_KNOWN = {*EXTRAS, *_SCALARS, "rotation_identity"}
_ONE_ROW_A_QUERY = "Save one row for each line of the cell's queries, in their order."


@dataclass(frozen=True, eq=False)
class CodesFile:
    """One file's codes, and what it says about them."""

    arrays: Mapping[str, Rows]
    levels: Levels

    @property
    def content(self) -> str:
        """A hash of its arrays."""
        return digest(list(self.arrays.items()))

    def scalar(self, name: str) -> Any:
        """One of the single values, or None."""
        return np.asarray(self.arrays[name]).item() if name in self.arrays else None


def _load(path: Path) -> dict[str, Rows]:
    try:
        return read_arrays(path)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "Check the file.", path) from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            "is cut short, is not a numpy file, or holds Python objects, which are never unpickled",
            "Save a plain array of numbers with numpy.save, or copy the file again.",
            path,
        ) from error


def _are_responses(arrays: Mapping[str, Rows]) -> bool:
    """Whether these are lists of numbers of one length, among them the pairs' sources."""
    found = {name.removeprefix(RESPONSE): np.asarray(values) for name, values in arrays.items()}
    if found.keys() & PREDICTIONS:
        pairs, frames = (found.pop(name, np.empty(0)) for name in PREDICTIONS)
        fits = frames.ndim == 6 and pairs.shape == (len(frames), 2, 2)
        if not (fits and pairs.dtype.kind in "iu" and frames.dtype == np.uint8):
            return False
    source, others = found.get("source", np.zeros(())), found.values()
    alike = all(one.shape == source.shape and one.dtype.kind in "iuf" for one in others)
    return alike and source.ndim == 1 and source.dtype.kind in "iu"


def _check_shapes(arrays: Mapping[str, Rows], pairs: Indices, path: Path) -> None:
    rows = {"states": len(np.unique(pairs))}
    responses = [name for name in arrays if name.startswith(RESPONSE)]
    if responses and not _are_responses({name: arrays[name] for name in responses}):
        remedy = "Only `cell.encode` writes them. Encode again, or leave them out."
        raise InputError(f"its arrays {RESPONSE}* do not fit together", remedy, path)
    for name, values in arrays.items():
        if name in responses:
            continue
        if name not in _KNOWN and not level_names([name]):
            raise unknown_name("array", name, ["codes", "codes.LEVEL", *_KNOWN], path)
        # A member of a zip file that is no array comes back as bytes.
        kinds = "" if isinstance(values, bytes) else _SCALARS.get(name, "biuf")
        if not kinds or values.dtype.kind not in kinds or (name in _SCALARS and values.size != 1):
            wanted = "one whole number or text" if name in _SCALARS else "real numbers"
            raise InputError(f"{name!r} is of the wrong kind", f"Save it as {wanted}.", path)
        if name in (*_SCALARS, "decoder", "rotation_identity"):
            continue
        if values.shape[:1] != (count := rows.get(name, len(pairs)),) or not values.size:
            cause = f"{name!r} has the shape {values.shape}, and needs {count:,} rows"
            raise InputError(cause, _ONE_ROW_A_QUERY, path)
    if not level_names(list(arrays)):
        raise InputError("has no array named 'codes'", "Save the codes under that name.", path)


def are_repeats(again: Rows, before: Rows) -> bool:
    """Whether two encodings of the same pairs are far more alike than those of other pairs."""
    again, before = np.asarray(again, np.float64), np.asarray(before, np.float64)
    if not (np.isfinite(again).all() and np.isfinite(before).all()):
        return True
    same, unrelated = (norms(again - other).mean() for other in (before, np.roll(before, 1, 0)))
    return bool(same <= max(unrelated / 2, 1e-4 * norms(before).mean()))


def _check_order(values: Rows, pairs: Indices, path: Path) -> None:
    _, first, place = np.unique(pair_numbers(*pairs.T), return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[place] != np.arange(len(pairs)))
    if not are_repeats(values[repeats], values[first[place[repeats]]]):
        raise InputError(
            "gives different codes where the queries repeat a pair: its rows are out of order, "
            "it answers other queries, or the model is random",
            f"{_ONE_ROW_A_QUERY} Turn off shuffling, dropout and sampling.",
            path,
        )


def _checked(arrays: Mapping[str, Rows], pairs: Indices, path: Path) -> CodesFile:
    _check_shapes(arrays, pairs, path)
    names = level_names(list(arrays))
    returned = CodesFile(arrays, from_arrays(arrays, names, pairs))
    if (saved_as := returned.scalar("saved_as")) not in (None, path.stem):
        remedy = "A file belongs to the plan and cell that it was encoded for. Encode this one."
        raise InputError(f"was saved as {saved_as!r}, and renamed", remedy, path)
    _check_order(arrays[level_key(names[0])], pairs, path)
    return returned


def read_codes(path: Path, pairs: Indices) -> CodesFile:
    """The codes of a cell whose queries are ``pairs``."""
    return _checked(_load(path), pairs, path)


def _plain(values: Any) -> Rows:
    if hasattr(values, "detach"):
        return to_array(values)
    return values if isinstance(values, FileRows) else np.asarray(values)


def save_codes(planned: Path, given: Mapping[str, Any], pairs: Indices) -> Path:
    """Check a cell's codes while its model is still at hand, and write them as ``.npz``."""
    path = planned.with_suffix(".npz")
    named = {**given, "saved_as": path.stem}
    arrays: dict[str, Any] = {key: _plain(part) for key, part in named.items() if part is not None}
    _checked(arrays, pairs, path)
    with atomic_path(path) as temporary:
        write_npz(temporary, arrays)
    return path
