"""The arrays of a features file, checked."""

from __future__ import annotations

import difflib
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.storage.file_rows import FileRows, Rows, row_blocks
from lamaudit.core.storage.files import refuse_newer
from lamaudit.data.containers.array_files import read_arrays
from lamaudit.data.files import laid_out_as
from lamaudit.data.large_arrays import check_finite
from lamaudit.data.layout.columns import as_numbers
from lamaudit.data.read_log import ReadLog, some

FORMAT = 1
_REQUIRED = ("pre", "post", "recording")
_COLUMNS = (*_REQUIRED, "action", "label", "split", "group", "start", "end")
_PLAIN = ("<f2", "<f4", "<f8")
_LAYOUT = "A features file holds pre (N, D), post (N, D) and recording (N,)."


@dataclass(frozen=True, eq=False)
class FeatureArrays:
    """N rows. ``times`` is (N, 2); ``notes`` is what ``extract`` knew of the source."""

    path: Path
    pre: Rows
    post: Rows
    recording: Array
    action: Floats | None
    action_size: int
    label: Array | None
    split: Array | None
    group: Array | None
    times: Floats | None
    notes: dict[str, Any]


def read_feature_arrays(path: Path, log: ReadLog) -> FeatureArrays:
    """Read a features file, and refuse what does not fit its layout."""
    most_rows = log.sampling.most_used_whole if log.sampling else math.inf
    arrays, names = read_arrays(path, ("lamaudit_format", "lamaudit_notes", *_COLUMNS), most_rows)
    with laid_out_as("a file from lamaudit extract", path):
        refuse_newer(int(arrays.pop("lamaudit_format", np.array(FORMAT))), FORMAT, path)
        notes = dict(json.loads(str(arrays.pop("lamaudit_notes", "{}"))))
    for key in _REQUIRED:
        if key not in arrays:
            raise InputError(
                f"has no {key!r} (it has: {some(names, 12) or 'nothing'})", _LAYOUT, path
            )
    if ("start" in arrays) != ("end" in arrays):
        arrays.pop("start" if "start" in arrays else "end")
    _warn_of_unused([n for n in names if n not in arrays and not n.startswith("lamaudit_")], log)
    _check_shapes(arrays, path)
    on_disk = _left_in_file(arrays) if len(arrays["pre"]) > most_rows else {}
    numbers: dict[str, Floats] = {
        key: _numbers(arrays[key], key, path)
        for key in ("pre", "post", "action", "start", "end")
        if key in arrays and key not in on_disk
    }
    ends: dict[str, Rows] = {**numbers, **on_disk}
    texts = {
        key: _texts(arrays[key], key, path)
        for key in ("recording", "label", "split", "group")
        if key in arrays
    }
    if (texts["recording"] == "").any():
        row = int(np.argmax(texts["recording"] == ""))
        raise InputError(f"'recording' is empty in row {row}", "Name every row's recording.", path)
    times = None
    if "start" in numbers:
        times = np.concatenate([numbers["start"], numbers["end"]], axis=1).astype(float)
        if times.shape[1] != 2 or (times[:, 1] <= times[:, 0]).any():
            remedy = "Give one 'start' and one later 'end' a row, or leave both out."
            raise InputError("'start' and 'end' do not describe intervals", remedy, path)
    action = arrays.get("action")
    return FeatureArrays(
        path=path,
        pre=ends["pre"],
        post=ends["post"],
        recording=texts["recording"],
        action=numbers.get("action"),
        action_size=1 if action is None or action.ndim == 1 else action.shape[-1],
        label=texts.get("label"),
        split=texts.get("split"),
        group=texts.get("group"),
        times=times,
        notes=notes,
    )


def _left_in_file(arrays: dict[str, Array]) -> dict[str, FileRows]:
    """``pre`` and ``post``, unread, if the file holds them as rows of floats of one type."""
    found = {}
    for key in ("pre", "post"):
        array = arrays[key]
        is_mapped = isinstance(array, np.memmap) and array.filename and array.flags.c_contiguous
        if not is_mapped or array.dtype != arrays["pre"].dtype or array.dtype.str not in _PLAIN:
            return {}
        mapped = cast(Any, array)
        rows = FileRows.in_file(Path(mapped.filename), mapped.offset, array.shape, array.dtype)
        found[key] = replace(rows, temporary=(getattr(array, "scratch", None),))
    return found


def check_rows(file: FeatureArrays, rows: Indices) -> None:
    """Refuse features that were left in the file, if these rows of them cannot be used."""
    for key, values in {"pre": file.pre, "post": file.post}.items():
        for block in row_blocks(len(rows), values) if isinstance(values, FileRows) else ():
            if not np.abs(values[rows[block]]).max() <= np.finfo(np.float32).max:
                _numbers(np.asarray(values), key, file.path)


def _warn_of_unused(names: list[str], log: ReadLog) -> None:
    def hinted(name: str) -> str:
        close = difflib.get_close_matches(name.lower(), set(_COLUMNS) - {name}, n=1, cutoff=0.75)
        return f"{name} (did you mean {close[0]}?)" if close else name

    if names:
        log.warn("unused-keys", f"Not read from the file: {some(map(hinted, names), 12)}.")


def _check_shapes(arrays: dict[str, Array], path: Path) -> None:
    pre, post = arrays["pre"], arrays["post"]
    if pre.ndim != 2 or not pre.size:
        pooling = " Pool or flatten each state's features." if pre.ndim > 2 else ""
        raise InputError(f"'pre' has shape {pre.shape}", _LAYOUT + pooling, path)
    if post.shape != pre.shape:
        raise InputError(f"'pre' has shape {pre.shape}, but 'post' {post.shape}", _LAYOUT, path)
    for key, array in arrays.items():
        if array.shape[:1] != pre.shape[:1] or not array.size:
            cause = (
                f"the lengths differ: 'pre' has {len(pre)} rows, {key!r} has shape {array.shape}"
            )
            raise InputError(cause, "Give every array one row a transition.", path)


def _numbers(array: Array, key: str, path: Path) -> Floats:
    if array.dtype.kind not in "fiub" or array.dtype.itemsize > 8:
        raise InputError(f"{key!r} has type {array.dtype}", "Save it as float32.", path)
    values = as_numbers(array)
    check_finite(values, repr(key), path, InputError)
    if values.dtype.itemsize > 4 and max(values.max(), -values.min()) > np.finfo(np.float32).max:
        raise InputError(f"{key!r} has values too large for float32", "Scale them down.", path)
    return values


def _texts(array: Array, key: str, path: Path) -> Array:
    if array.size != len(array) or array.dtype.kind not in "USfiub":
        cause = f"{key!r} has shape {array.shape} and type {array.dtype}"
        raise InputError(cause, "Give one text or whole number a row.", path)
    column = np.asarray(array).ravel()
    if column.dtype.kind == "S":
        return np.char.decode(column, "utf-8", "backslashreplace")
    if column.dtype.kind == "U":
        return column
    if column.dtype.kind == "f":
        check_finite(column, repr(key), path, InputError)
    distinct, inverse = np.unique(column, return_inverse=True)
    return np.array([_spelled(value) for value in distinct.tolist()])[inverse]


def _spelled(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
