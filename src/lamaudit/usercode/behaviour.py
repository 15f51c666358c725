"""Knowing a model or an encoder by what it returns, since its weights can come from anywhere."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lamaudit.core.arrays import Array, to_array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.locks import locked
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs.trial import hardware

if TYPE_CHECKING:
    from torch import nn

_WRAPPERS_FOLLOWED = 3
# Two float32 implementations of one network differ by about 2e-6 of a row's length.
_OF_SPREAD, _OF_LENGTH = 1e-4, 4e-6
_SLACK_BETWEEN_WORKERS = 100


def modules_behind(model: object, depth: int = _WRAPPERS_FOLLOWED) -> list[nn.Module]:
    """The model if it is a module; else the modules that the function or object refers to."""
    from torch import nn

    if isinstance(model, nn.Module):
        return [model]
    if not depth or inspect.isclass(model) or inspect.ismodule(model):
        return []
    if inspect.ismethod(model):
        held = [model.__self__]
    elif isinstance(model, partial):
        held = [model.func, *model.args, *model.keywords.values()]
    elif inspect.isfunction(model):
        used = inspect.getclosurevars(model)
        held = [*used.nonlocals.values(), *used.globals.values(), *(model.__defaults__ or ())]
    else:
        held = list(getattr(model, "__dict__", {}).values())
    found = (module for each in held for module in modules_behind(each, depth - 1))
    return list({id(module): module for module in found}.values())


def weights_hash(modules: Iterable[nn.Module]) -> str:
    """A hash of these modules' parameters, whatever their order and however they nest."""
    import torch

    def of(part: torch.Tensor) -> str:
        return digest(to_array(torch.view_as_real(part) if part.is_complex() else part))

    by_owner = {
        id(owner): [
            of(part)
            for part in owner.parameters(recurse=False)
            if not (torch.nn.parameter.is_lazy(part) or part.is_meta)
        ]
        for module in modules
        for owner in module.modules()
    }
    return digest(sorted(filter(None, by_owner.values())))


def same_numbers(one: Array, other: Array, slack: float = 1) -> bool:
    """Whether two (n, ...) arrays agree in every row, up to float32's rounding.

    Rounding is set against how much the rows differ from each other, so that a large constant
    hides no change. Whole numbers must be equal. ``slack`` multiplies the allowance.
    """
    if one.shape != other.shape or one.dtype.kind != other.dtype.kind:
        return False
    if one.dtype.kind != "f" or not (one.ndim and one.size and np.isfinite(one).all()):
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    first, second = (np.asarray(rows, np.float64).reshape(len(one), -1) for rows in (one, other))
    spread = np.median(np.linalg.norm(first - np.median(first, axis=0), axis=1))
    allowed = _OF_SPREAD * spread + _OF_LENGTH * np.linalg.norm(first, axis=1)
    return bool(np.all(np.linalg.norm(first - second, axis=1) <= slack * allowed))


def _same_entry(one: Entry, other: Entry, slack: float = 1) -> bool:
    alike = one.meta == other.meta and one.arrays.keys() == other.arrays.keys()
    return alike and all(
        same_numbers(one.arrays[key], other.arrays[key], slack) for key in one.arrays
    )


@dataclass(frozen=True, eq=False)
class FirstOutputs:
    """What some code returned for a sample when the command began, and on which hardware."""

    outputs: Entry
    hardware: str
    process: int = field(default_factory=os.getpid)

    def require_repeated(self, again: Callable[[], Entry], device: str, label: str) -> None:
        """Refuse a worker whose own import of the code gives other outputs.

        Another kind of device may round a quantiser's input the other way, and is not compared.
        """
        if os.getpid() == self.process or hardware(device) != self.hardware:
            return
        if not _same_entry(self.outputs, again(), _SLACK_BETWEEN_WORKERS):
            raise InputError(
                "gives other numbers in a worker than when the command began",
                "Repeat the command once its files stay as they are; restart a notebook first.",
                label,
            )


def known_by(store: Store, name: str, outputs: Entry) -> str:
    """An identity that stays the same for as long as some code gives the same ``outputs``.

    Args:
        name: A hash of all else that is known of the code and its inputs.
        outputs: What it has just returned for a fixed sample.
    """
    prefix = f"behaviour/{name}"
    with locked(store.root / ".behaviour.lock", wait=True):  # Shards must agree.
        for path in sorted((store.root / prefix).glob("[0-9a-f]*.safetensors")):
            key = f"{prefix}/{path.stem}"
            if store.intact(key) and _same_entry(store.read(key), outputs):
                return path.stem
        identity = digest(name, outputs.arrays, outputs.meta)
        store.write(f"{prefix}/{identity}", outputs)
        return identity
