"""The files of codes that come back to a plan. They are never unpickled."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from lamaudit.core.arrays import Indices, pair_numbers, to_array
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.file_rows import FileRows, Rows
from lamaudit.core.storage.files import atomic_path
from lamaudit.core.storage.npy_file import npy_header, offset_in_archive, write_npz
from lamaudit.measures.algebra.errors import norms
from lamaudit.measures.codes import PREDICTIONS
from lamaudit.measures.reduction import is_wide
from lamaudit.models.stored_codes import (
    COUNTS,
    EXTRAS,
    RESPONSE,
    Levels,
    from_arrays,
    level_key,
    level_names,
    may_stay_on_disk,
)
from lamaudit.models.tokens import are_tokens

SUFFIXES = (".npy", ".npz")
_SCALARS = {
    **dict.fromkeys(("steps", *COUNTS), "iu"),
    "composition": "U",
    "saved_as": "U",
}
_KNOWN = {*EXTRAS, *_SCALARS, "rotation_identity"}
_ONE_ROW_A_QUERY = "Save one row for each line of the cell's queries, in their order."


def _wide_layout(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """The shape and type of the wide array of numbers that starts here; None for anything else."""
    try:
        shape, by_column, dtype = npy_header(stream)
    except ValueError:
        return None
    return (shape, dtype) if is_wide(shape) and dtype.kind in "biuf" and not by_column else None


def _wide_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> FileRows | None:
    """A wide array in an archive: in place or, if it is compressed, unpacked beside the archive."""
    with archive.open(member) as stream:
        if (layout := _wide_layout(stream)) is None:
            return None
        if member.compress_type == zipfile.ZIP_STORED:
            return FileRows.in_file(path, offset_in_archive(path, member, stream), *layout)
        remedy = "Free some space, or save it with numpy.savez, which needs no unpacking."
        require_disk(member.file_size, path.parent, f"unpacking {path.name}", remedy)
        copy = tempfile.NamedTemporaryFile(dir=path.parent, prefix=".")  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return replace(FileRows.in_file(Path(copy.name), 0, *layout), temporary=(copy,))


def read_arrays(path: Path) -> dict[str, Rows]:
    """The arrays of a file, never unpickled. That of a ``.npy`` file is named ``codes``."""
    with path.open("rb") as stream:
        if layout := _wide_layout(stream):
            return {"codes": FileRows.in_file(path, stream.tell(), *layout)}
        stream.seek(0)
        found = np.load(stream, allow_pickle=False)
        if isinstance(found, np.ndarray):
            return {"codes": found}
        arrays: dict[str, Rows] = {}
        for member in found.zip.infolist():
            name = member.filename.removesuffix(".npy")
            wide = _wide_member(found.zip, member, path) if may_stay_on_disk(name) else None
            arrays[name] = found[name] if wide is None else wide
        return arrays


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
    if are_tokens(before):
        tokens, others = np.asarray(again), (before, np.roll(before, 1, 0))
        changed, by_chance = (np.mean(tokens != np.asarray(other)) for other in others)
        return bool(changed <= by_chance / 2)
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
