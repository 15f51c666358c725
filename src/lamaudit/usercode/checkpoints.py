"""Reading other projects' checkpoints: tensors only, and strictly."""

from __future__ import annotations

import argparse
import os
import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from lamaudit.core.errors import InputError


def _load(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    # Training scripts save their arguments beside the weights; a Namespace is plain data.
    allow = getattr(torch.serialization, "safe_globals", nullcontext)
    with allow([argparse.Namespace]):
        return torch.load(str(path), "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))


def _unreadable(path: Path, error: Exception) -> InputError:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return InputError("cannot be read", "Give the checkpoint file itself.", path)
    with path.open("rb") as stream:
        if stream.read(24) == b"version https://git-lfs.":
            return InputError("is a Git LFS pointer, not the weights", "Run: git lfs pull", path)
    refused = re.search(r"GLOBAL (\S+)|Unsupported class (\S+)", str(error))
    if isinstance(error, pickle.UnpicklingError) and refused:
        kind = refused[1] or refused[2]
        remedy = "If you trust the file, load it yourself and save its state dict alone."
        if kind == "argparse.Namespace":
            remedy = f"PyTorch 2.5 and later can read it. {remedy}"
        cause = f"holds a {kind}, and loading such objects can run any code"
        return InputError(cause, remedy, path)
    return InputError("is not a whole PyTorch checkpoint", "Download it again.", path)


@dataclass(frozen=True)
class Checkpoint:
    """A flat state dict that should belong to ``model``, a name for messages."""

    path: Path
    model: str
    weights: dict[str, Tensor]

    @classmethod
    def read(
        cls, path: Path, model: str, under: Sequence[str] = (), prefixes: Sequence[str] = ()
    ) -> Checkpoint:
        """The tensors under the first key of ``under`` that the file has, less any prefixes."""
        try:
            content = _load(path)
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise _unreadable(path, error) from error
        if isinstance(content, Mapping):
            content = next((content[key] for key in under if key in content), content)
        if not isinstance(content, Mapping):
            content = {}
        prefix = re.compile(f"^({'|'.join(map(re.escape, ('module.', *prefixes)))})+")
        tensors = {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
        return cls(path, model, {prefix.sub("", key): value for key, value in tensors.items()})

    def wrong(self, cause: str) -> InputError:
        """The error for a file that belongs to another model."""
        remedy = "Check that the checkpoint and the checkout belong together."
        return InputError(f"is not a checkpoint of {self.model}: {cause}", remedy, self.path)

    def shape(self, key: str, axes: int) -> tuple[int, ...]:
        """The shape of one tensor, from which a setting can be read."""
        if key not in self.weights or self.weights[key].ndim != axes:
            raise self.wrong(f"it has no {key} with {axes} axes")
        return tuple(self.weights[key].shape)

    def depth(self, prefix: str) -> int:
        """How many numbered blocks stand under a prefix."""
        pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\.")
        return len({found[1] for key in self.weights if (found := pattern.match(key))})

    def without(self, prefix: str) -> Checkpoint:
        """The same, less a part that encoding does not use."""
        kept = {key: value for key, value in self.weights.items() if not key.startswith(prefix)}
        return Checkpoint(self.path, self.model, kept)

    def load_into(self, module: nn.Module) -> None:
        """Fill every weight of ``module``, and use every tensor; anything less is an error."""
        expected, given = module.state_dict(), self.weights
        faults = {
            "missing": [key for key in expected if key not in given],
            "unexpected": [key for key in given if key not in expected],
            "of another shape": [
                key for key in given if key in expected and given[key].shape != expected[key].shape
            ],
        }
        if found := [f"{len(keys)} {kind} ({keys[0]})" for kind, keys in faults.items() if keys]:
            raise self.wrong(f"of its tensors, {', '.join(found)}")
        # Through the base class, since a subclass may override it to be lenient.
        nn.Module.load_state_dict(module, given, strict=True)
