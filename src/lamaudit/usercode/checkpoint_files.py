"""Finding a checkpoint's files, and reading them without running any code that they name."""

from __future__ import annotations

import json
import os
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError

# As Accelerate, transformers and DeepSpeed name them. The first pattern that matches counts.
_IN_A_FOLDER = (
    "*.safetensors.index.json",
    "*model*.safetensors",
    "*.bin.index.json",
    "*pytorch_model*.bin",
    "mp_rank_*_model_states.pt",
)
_SHARD = re.compile(r"-\d+-of-\d+(?=\.\w+$)")
SAVE_ALONE = "If you trust the file, load it yourself and save its state dict alone."


def checkpoint_files(path: Path) -> list[Path]:
    """The files that hold the weights of a file, of an index of shards, or of a trainer's folder.

    It imports no torch.
    """
    if path.is_dir():
        return checkpoint_files(_file_in(path))
    if not path.is_file():
        raise InputError("does not exist", "Give a checkpoint's file or folder.", path)
    if path.name.startswith("zero_pp_rank_"):
        remedy = "Join the parts with the zero_to_fp32.py that DeepSpeed saved beside them."
        raise InputError("is one part of a model that ZeRO split over its ranks", remedy, path)
    if path.name.endswith(".index.json"):
        return _shards(path)
    index = path.with_name(f"{_SHARD.sub('', path.name)}.index.json")
    return _shards(index) if _SHARD.search(path.name) and index.is_file() else [path]


def _file_in(folder: Path) -> Path:
    if (folder / "latest").is_file():  # DeepSpeed names its newest subfolder there.
        tag = (folder / "latest").read_text(encoding="utf-8", errors="replace").strip()
        folder = next((inner for inner in folder.iterdir() if inner.name == tag), folder)
    # Accelerate has DeepSpeed write into a subfolder of this name.
    for inner in (folder, folder / "pytorch_model"):
        for pattern in _IN_A_FOLDER:
            found = sorted(inner.glob(pattern))
            if len(found) == 1:
                return found[0]
            if found:
                names = ", ".join(file.name for file in found[:3])
                raise InputError(f"holds several models ({names})", "Give one's file.", folder)
        if part := min(inner.glob("zero_pp_rank_*_model_states.pt"), default=None):
            return part
    if any(folder.rglob("*.distcp")):
        remedy = "Join them: python -m torch.distributed.checkpoint.format_utils dcp_to_torch"
        raise InputError("holds the parts of a distributed checkpoint", remedy, folder)
    cause = "holds no weights under a name that Accelerate, transformers or DeepSpeed gives"
    raise InputError(cause, "Give the checkpoint's file.", folder)


def _shards(index: Path) -> list[Path]:
    remedy = "Keep the index and all its shards together, as the trainer wrote them."
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        files = [index.parent / name for name in names]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError("is not an index of shards", remedy, index) from error
    if not files:
        raise InputError("names no shard", remedy, index)
    if absent := [file.name for file in files if not file.is_file()]:
        raise InputError(f"names the shard {absent[0]}, which is missing", remedy, index)
    return files


class Placeholder:
    """Stands for an object of a pickled class, which is neither imported nor called.

    Attributes:
        state: The plain data that the object would have been given.
    """

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


def _placeholder_class(name: str) -> type:
    module, _, short = name.rpartition(".")
    members: dict[str, object] = {"__module__": module or "builtins"}
    if short.lower().endswith("dict"):
        # torch puts items into no other kind of mapping.
        members["__new__"] = lambda *_: OrderedDict()
    return type(short, (Placeholder,), members)


def pickled_code(name: str, path: Path, remedy: str = SAVE_ALONE) -> InputError:
    """The error for an object that would have to be unpickled."""
    return InputError(f"holds a {name}, and loading such objects can run any code", remedy, path)


def _load_pickled(path: Path) -> Any:
    import torch

    allowing = getattr(torch.serialization, "safe_globals", None)
    placeholders: dict[str, type] = {}
    while True:
        try:
            with allowing(list(placeholders.values())) if allowing else nullcontext():
                return torch.load(
                    str(path), "cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
                )
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+)|Unsupported class (\S+)", str(error))
            if not refused and not placeholders:
                raise
            name = (refused[1] or refused[2]) if refused else list(placeholders)[-1]
            if not allowing:
                remedy = f"PyTorch 2.5 and later can pass over it. {SAVE_ALONE}"
                raise pickled_code(name, path, remedy) from error
            if name in placeholders:
                raise pickled_code(name, path) from error
            placeholders[name] = _placeholder_class(name)


def _load(path: Path) -> Any:
    import safetensors.torch

    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return _load_pickled(path)
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise almost anything.
        if not (path.is_file() and os.access(path, os.R_OK)):
            raise InputError("cannot be read", "Check the file's permissions.", path) from error
        with path.open("rb") as stream:
            if stream.read(24) == b"version https://git-lfs.":
                cause = "is a Git LFS pointer, not the weights"
                raise InputError(cause, "Run: git lfs pull", path) from error
        remedy = f"Copy or download it again. If it is whole, it holds more than data. {SAVE_ALONE}"
        raise InputError("is not a whole PyTorch checkpoint", remedy, path) from error


def read_files(files: Sequence[Path]) -> Any:
    """What one file holds, or the tensors of several shards.

    Tensors and plain data are read. Any other object becomes a ``Placeholder``.
    """
    if len(files) == 1:
        return _load(files[0])
    content: dict[str, Any] = {}
    for file in files:
        if not isinstance(shard := _load(file), dict):
            raise InputError("is not a shard of a state dict", "Check the index.", file)
        content |= shard
    return content
