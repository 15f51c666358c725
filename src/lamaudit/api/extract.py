"""``lamaudit extract``."""

from __future__ import annotations

import os
import zipfile
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.storage.files import partial_name, writing
from lamaudit.core.storage.folder import one_run
from lamaudit.data.dataset import Dataset
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.load import Source, load_dataset
from lamaudit.features.extract import with_features
from lamaudit.features.settings import ExtractSettings


def _members(path: Path) -> dict[str, tuple[int, int]]:
    """The size and checksum of each array in an .npz file; nothing, for any other file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                member.filename: (member.file_size, member.CRC) for member in archive.infolist()
            }
    except (OSError, zipfile.BadZipFile):
        return {}


def _check_destination(out: Path) -> None:
    if out.suffix.lower() != ".npz":
        raise InputError("is not named .npz", "Give --out a name such as features.npz.", out)
    if os.path.lexists(out) and "lamaudit_format.npy" not in _members(out):
        cause = "exists, and lamaudit extract did not write it"
        raise InputError(cause, "Choose another --out, or move it away.", out)
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError("is not a folder that can be written", "Choose another --out.", folder)


def _write(dataset: Dataset, out: Path, overwrite: bool) -> None:
    fresh = out.with_name(partial_name(out.suffix))
    try:
        write_features(dataset, fresh)
        _check_destination(out)
        if out.exists() and not overwrite and _members(out) != _members(fresh):
            raise InputError(
                "already holds other data, settings or features",
                "Choose another --out, or add --overwrite; the new features are in the cache.",
                out,
            )
        with writing(out):
            fresh.replace(out)
    finally:
        fresh.unlink(missing_ok=True)


def extract(
    data: Source, *, out: str | Path, config: str | Path | None = None, **settings: Any
) -> Dataset:
    """Encode each state with a frozen encoder, and write a features file.

    Args:
        data: A path, a Hub id or an iterable of episodes.
        out: The ``.npz`` file to write. A different file from an earlier extraction is replaced
            only with ``overwrite=True``, and any other file never.
        config: A TOML file of settings.
        settings: Any setting of ``lamaudit extract``, such as ``gap=10, encoder="pixels"``.

    Returns:
        The data set, with its ``features``.
    """
    chosen, path = resolve(ExtractSettings, settings, config), Path(out).expanduser()
    if len(set(chosen.features.encoder)) > 1:
        cause = "a features file holds the features of one encoder"
        raise InputError(cause, "Run extract once for each --encoder.")
    _check_destination(path)
    with one_run():
        read = load_dataset(data, chosen.reading)
        (dataset,) = with_features(read, chosen.features, chosen.execution)
    _write(dataset, path, chosen.overwrite)
    return dataset
