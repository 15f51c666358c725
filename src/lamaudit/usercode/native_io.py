"""Libraries that open files from C, C++ or Rust, which Python's audit events do not show.

Their entry points are wrapped to report the path, and otherwise behave as before.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

OPEN_EVENT = "lamaudit.open"
"""The audit event that a wrapper raises, with the arguments of Python's own ``open`` event."""

_READ, _WRITE = os.O_RDONLY, os.O_WRONLY
_HDF5_MODES = {"r": _READ, "r+": os.O_RDWR, "a": os.O_RDWR}

# By module, each function that takes a path, with what it does to the file; None for "see mode".
_ENTRY_POINTS: dict[str, dict[str, int | None]] = {
    "torch": {
        "_C.PyTorchFileWriter.__init__": _WRITE,  # torch.save
        "_C.PyTorchFileReader.__init__": _READ,
        "_C.import_ir_module": _READ,  # torch.jit.load
    },
    "safetensors": {"safe_open.__init__": _READ},
    "safetensors.torch": {"serialize_file": _WRITE},
    "safetensors.numpy": {"serialize_file": _WRITE},
    "h5py": {"File.__init__": None},
    "onnxruntime": {"InferenceSession.__init__": _READ},
}
_wrapped: set[str] = set()


def _reporting(function: Callable[..., Any], flags: int | None) -> Callable[..., Any]:
    @wraps(function)
    def report_and_call(*arguments: Any, **keywords: Any) -> Any:
        named = [keywords.get(name) for name in ("filename", "name", "path_or_bytes")]
        texts = [one for one in (*arguments, *named) if isinstance(one, str | os.PathLike)]
        if texts:
            mode = str(keywords.get("mode") or (*texts, "r")[1])
            access = _HDF5_MODES.get(mode, _WRITE) if flags is None else flags
            sys.audit(OPEN_EVENT, texts[0], "", access)
        # A class that is written in Rust does its work in __new__.
        return None if function is object.__init__ else function(*arguments, **keywords)

    return report_and_call


def _wrap(name: str, module: ModuleType) -> None:
    _wrapped.add(name)
    for dotted, flags in _ENTRY_POINTS[name].items():
        *owners, attribute = dotted.split(".")
        with suppress(AttributeError, TypeError):  # Another version may lack it, or forbid this.
            owner = reduce(getattr, owners, module)
            setattr(owner, attribute, _reporting(getattr(owner, attribute), flags))


class _WrapOnImport:
    """A finder that leaves the finding to the others, and wraps the module once it has run."""

    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ENTRY_POINTS or name in _wrapped or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.discard(name)
        loader: Any = spec and spec.loader
        if run := getattr(loader, "exec_module", None):

            def run_and_wrap(module: ModuleType) -> None:
                del loader.exec_module
                run(module)
                _wrap(name, module)

            loader.exec_module = run_and_wrap
        return spec


_FINDER = _WrapOnImport()


def report_native_opens() -> None:
    """From now on, make these libraries raise ``OPEN_EVENT``. None of them is imported for it."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    for name in _ENTRY_POINTS.keys() - _wrapped:
        if name in sys.modules:
            _wrap(name, sys.modules[name])
