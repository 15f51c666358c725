"""The user's function or object: its identity, and running it apart from other random state."""

from __future__ import annotations

import inspect
import io
import random
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from lamaudit.core.arrays import to_array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.usercode.loading import absolute_spec, load_object, source_digest, split_spec

# cloudpickle gives each class that it pickles by value a random id of 32 hexadecimal digits.
_CLASS_ID = re.compile(rb"\x8c\x20[0-9a-f]{32}")


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch for a block, then put them back."""
    import torch

    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    gpus = [torch.cuda.current_device()] if device.startswith("cuda") else []
    try:
        with torch.random.fork_rng(devices=gpus):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            if device == "mps":
                torch.mps.manual_seed(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Each named parameter of a callable, in order, and whether it must be given."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    named = (one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    return {one.name: one.default is one.empty for one in named}


class _Fingerprinter(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles to be hashed, never loaded. A tensor's own pickle holds its address."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            return str, (digest(to_array(value)),)
        return super().reducer_override(value)


def _definition(value: Any) -> Any:
    while isinstance(value, partial):
        value = value.func
    return value if inspect.isroutine(value) or inspect.isclass(value) else type(value)


def _object_digest(value: object) -> str:
    """A hash of an object's code, closure, weights and file; random if it cannot be had."""
    stream = io.BytesIO()
    try:
        _Fingerprinter(stream).dump(value)
    except Exception:  # Pickling runs the object's own code, which can raise anything.
        return secrets.token_hex(12)
    module = sys.modules.get(getattr(_definition(value), "__module__", ""))
    file = Path(getattr(module, "__file__", None) or "")
    local = file.suffix == ".py" and file.is_file() and "site-packages" not in file.parts
    return digest(_CLASS_ID.sub(b"", stream.getvalue()), local and source_digest(f"{file}:_"))


@dataclass(frozen=True, eq=False)
class UserCode:
    """``FILE.py:NAME``, which each process loads for itself, or a Python object."""

    label: str
    identity: str
    spec: str | None = None
    value: object = None

    @classmethod
    def of(cls, given: object) -> UserCode:
        if isinstance(given, str | Path):
            path, name = split_spec(spec := str(given))
            return cls(f"{path.name}:{name}", source_digest(spec), absolute_spec(spec))
        return cls(_definition(given).__name__, _object_digest(given), value=given)

    def load(self) -> Any:
        """The object. Its file runs anew, so that no cell inherits what another left in it."""
        if self.spec is None:
            return self.value
        if source_digest(self.spec) != self.identity:
            raise InputError("was edited while the audit ran", "Repeat the command.", self.label)
        with seeded(0):
            return load_object(self.spec, fresh=True)
