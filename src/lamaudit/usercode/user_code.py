"""The user's function or object, and running it apart from other state."""

from __future__ import annotations

import inspect
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.files import read_bytes
from lamaudit.usercode.isolation import working_in
from lamaudit.usercode.loading import import_roots, split_spec, user_file


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch for a block, then put them back."""
    import torch

    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    # Code that takes its inputs on one device may still draw on another.
    uses_gpus = device.startswith("cuda") or torch.cuda.is_initialized()
    gpus = list(range(torch.cuda.device_count())) if uses_gpus else []
    of_mps = torch.mps.get_rng_state() if device.startswith("mps") else None
    try:
        with torch.random.fork_rng(devices=gpus):
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed_all(seed)
            if of_mps is not None:
                torch.mps.manual_seed(seed)
            yield
    finally:
        if of_mps is not None:
            torch.mps.set_rng_state(of_mps)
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


def _definition(value: Any) -> Any:
    """The function or class behind an object."""
    while isinstance(value, partial):
        value = value.func
    return value if inspect.isroutine(value) or inspect.isclass(value) else type(value)


def _instructions(code: object) -> object:
    """What a code object does, without its file and line numbers."""
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, list(map(_instructions, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)


def _literal(value: object) -> object:
    """A value as far as it is made of numbers and text. Of anything else, the name of its type."""
    if isinstance(value, dict):
        return list(map(_literal, value.items()))
    if isinstance(value, list | tuple):
        return list(map(_literal, value))
    return repr(value) if isinstance(value, str | int | float | None) else type(value).__name__


def _as_written(value: Any) -> object:
    """An object's function body, default arguments, and the arguments that are bound to it."""
    if isinstance(value, partial):
        return _as_written(value.func), _literal([value.args, value.keywords])
    defined = _definition(value)
    function = inspect.unwrap(defined.__call__ if inspect.isclass(defined) else defined)
    defaults = [getattr(function, name, None) for name in ("__defaults__", "__kwdefaults__")]
    return _instructions(getattr(function, "__code__", None)), _literal(defaults)


@dataclass(frozen=True, eq=False)
class UserCode:
    """``FILE.py:NAME``, which each process imports for itself, or a Python object.

    Attributes:
        label: Its name in messages.
        source_hash: A hash of the named file and the name, or of an object as it is
            written. It leaves out whatever they import or read, so it never justifies reuse alone.
        file: The absolute path of the file; None for an object.
        name: The name in that file.
        value: The object.
        home: The working folder in which the code starts.
        was_imported: This process had imported the file before, so what it read then may be stale.
    """

    label: str
    source_hash: str
    file: Path | None = None
    name: str = ""
    value: object = None
    home: str = field(default_factory=os.getcwd)
    was_imported: bool = False

    @classmethod
    def of(cls, given: object) -> UserCode:
        """Describe ``FILE.py:NAME`` or an object. Nothing is run."""
        if not isinstance(given, str | Path):
            defined = _definition(given)
            return cls(
                defined.__name__, digest(defined.__qualname__, _as_written(given)), value=given
            )
        path, name = split_spec(str(given))
        code = cls(f"{path.name}:{name}", digest(name, source := read_bytes(path)), path, name)
        (file := user_file(path, code.home)).refresh(source)
        return replace(code, was_imported=file.source is not None or path.stem in sys.modules)

    def load(self, seed: bool = True) -> Any:
        """The object. Call it inside ``running``.

        Args:
            seed: Seed the global generators while its file is imported, so that every process
                draws the same random weights there. This imports torch.
        """
        if self.file is None:
            return self.value
        file = user_file(self.file, self.home)
        source = file.source or read_bytes(self.file)
        if digest(self.name, source) != self.source_hash:
            raise InputError("was edited while the command ran", "Repeat the command.", self.label)
        with seeded(0) if seed else nullcontext():
            return file.load(source, self.name)

    def stored_identity(self, folder: Path) -> str | None:
        """Its identity in a run folder that has no record of it; None if it has changed since."""
        if self.file is None:
            return upgrade.object_identity(folder)
        roots = import_roots(self.file, self.home)
        return upgrade.file_identity(folder, self.source_hash, self.file, self.name, roots)

    def running(self) -> AbstractContextManager[None]:
        """A block in which to call the code: it has its own working folder and imports there."""
        if self.file is None:
            return working_in(self.home)
        return user_file(self.file, self.home).environment.entered()
