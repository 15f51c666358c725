"""The front door: any source of recordings, as a ``Dataset``."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from lamaudit.core.errors import InputError
from lamaudit.data import array_files
from lamaudit.data.build import build
from lamaudit.data.dataset import Dataset
from lamaudit.data.ledger import Ledger, some
from lamaudit.data.readers import lerobot, zarr_buffer
from lamaudit.data.readers.features_file import read_features
from lamaudit.data.settings import DataSettings

Source: TypeAlias = str | os.PathLike[str] | Dataset | Iterable[Any]
"""A path, a Hub id, an iterable of episodes, or a data set that is already loaded."""

_READERS = (lerobot, zarr_buffer)


def load_dataset(source: Source, settings: DataSettings | None = None) -> Dataset:
    """Recognise the source, read it, and cut and split its recordings. Nothing is encoded."""
    if isinstance(source, Dataset):
        return source
    settings, ledger = settings or DataSettings(), Ledger()
    path = Path(os.path.abspath(Path(source).expanduser()))
    if not path.exists():
        raise InputError("does not exist", "Check the path.", source)
    if path.is_file() and path.suffix.lower() in array_files.SUFFIXES:
        return read_features(path, settings, ledger)
    for place in (path, *sorted(path.glob("*"))):
        for reader in _READERS:
            if reader.recognises(place):
                return build(path.name, reader.read(place, settings, ledger), settings, ledger)
    raise InputError("is in no known format", "See docs/data.md.", path)
