"""Finding a transformers model on disk, downloading it if need be."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require
from lamaudit.core.progress import say

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_KINDS = "pixels, a Hub id, a model folder, vjepa2.1:FILE, videomaev2:FILE or FILE.py:NAME"


def read_json(path: Path) -> dict[str, Any]:
    """One of a model's configuration files."""
    remedy = "Give a folder as `save_pretrained` writes it, or download the model again."
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read ({error})", remedy, path) from error
    if not isinstance(values, dict):
        raise InputError("is not a model configuration", remedy, path)
    return values


def weight_files(folder: Path) -> list[Path]:
    """The files of weights that transformers would read; none, if a part is missing."""
    for pattern in _WEIGHTS:
        files = sorted(folder.glob(pattern))
        # A part is named like model-00001-of-00003.safetensors.
        if files and int(files[0].stem.partition("-of-")[2] or 1) <= len(files):
            return files
    return []


def _snapshot(name: str, patterns: list[str], *, local: bool) -> Path:
    hub = require("huggingface_hub", "encoders")
    repository, _, revision = name.partition("@")
    return Path(
        hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns, local_files_only=local
        )
    )


def _downloaded(name: str) -> Path | None:
    for pattern in _WEIGHTS:
        try:
            folder = _snapshot(name, ["*.json", pattern], local=True)
        except (OSError, ValueError):
            continue
        if weight_files(folder) and any(folder.glob("*preprocessor_config.json")):
            return folder
    return None


def _download(name: str, patterns: list[str]) -> Path:
    try:
        return _snapshot(name, patterns, local=False)
    except InputError:
        raise
    except Exception as error:  # The Hub's client raises errors of several libraries.
        reason = str(error).strip().split("\n")[0]
        remedy = f"Check the name and the network. An encoder is {_KINDS}."
        raise InputError(f"the encoder {name!r} cannot be downloaded ({reason})", remedy) from error


def config_folder(name: str) -> Path:
    """The folder of a model's configuration. A model on disk is used without asking the Hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.absolute()
    if name.count("/") != 1 or name.startswith((".", "/", "~")) or path.exists():
        raise InputError(f"unknown encoder {name!r}", f"An encoder is {_KINDS}.")
    return _downloaded(name) or _download(name, ["*.json"])


def fetch_weights(name: str, folder: Path) -> list[Path]:
    """The weights that belong in ``config_folder(name)``."""
    if not weight_files(folder) and not Path(name).expanduser().is_dir():
        say(f"Downloading {name}.")
        for pattern in _WEIGHTS:
            if weight_files(_download(name, [pattern])):
                break
    if not (files := weight_files(folder)):
        remedy = "Give a model with model.safetensors or pytorch_model.bin, and all their parts."
        raise InputError("has no weights", remedy, name)
    return files
