"""How the first release identified the user's code. It serves only to find that release's results.

It guessed the files from the source text, and so missed some. Nothing new is identified this way.
"""

from __future__ import annotations

import ast
import importlib
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from lamaudit.core.files import read_bytes
from lamaudit.core.hashing import digest
from lamaudit.usercode.loading import import_roots, split_spec
from lamaudit.usercode.locations import is_users_file
from lamaudit.usercode.objects import Fingerprinter, definition_file, without_class_ids

_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".npy", ".npz")
_TERMS = (
    *("additivity_error", "reversibility_error", "algebra_loss", "repair_loss"),
    *("anchor_loss", "variance_hinge"),
)
# The modules that held these public functions. A pickle names a function's module.
_FORMER_MODULES = {
    "constraint_loss": "lamaudit.models.losses",
    **dict.fromkeys(_TERMS, "lamaudit.models.objectives"),
}


class Released(NamedTuple):
    """The hash that some code had.

    Attributes:
        files: The files behind it.
        missed: Helpers on ``sys.path`` that it left out. The stored results may rest on them, even
            if nothing is trained now that would show it.
    """

    identity: str
    files: Sequence[Path] = ()
    missed: Sequence[Path] = ()


def _syntax_tree(path: Path) -> ast.Module:
    try:
        return ast.parse(read_bytes(path), str(path))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(path: Path, roots: list[Path]) -> Iterator[tuple[list[Path], list[str]]]:
    for node in ast.walk(_syntax_tree(path)):
        if isinstance(node, ast.Import):
            yield from ((roots, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            places = list(path.parents)[node.level - 1 : node.level] if node.level else roots
            parts = node.module.split(".") if node.module else []
            yield from ((places, [*parts, alias.name]) for alias in node.names)


def source_files(spec: str, more_roots: Sequence[Path] = ()) -> list[Path]:
    """The file, then the local files that it imports, directly or not. Nothing is run."""
    path, _ = split_spec(spec)
    roots, found = [*import_roots(path), *more_roots], [path]
    for file in found:
        for places, parts in _imports(file, roots):
            if places is roots and parts[0] in ("lamaudit", *sys.stdlib_module_names):
                continue
            stems = [
                place.joinpath(*parts[: depth + 1])
                for place in places
                for depth in range(len(parts))
            ]
            for stem in stems:
                for candidate in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                    if candidate not in found and candidate.is_file():
                        found.append(candidate)
    return found


def named_weights(spec: str) -> list[Path]:
    """The files of weights that the source names in a string, beside it or in this folder."""
    return [
        path
        for file in source_files(spec)
        for node in ast.walk(_syntax_tree(file))
        if isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and node.value.endswith(_WEIGHT_SUFFIXES)
        and "\n" not in node.value
        for folder in (file.parent, Path.cwd())
        if (path := folder / Path(node.value).expanduser()).is_file()
    ]


def spec_identity(spec: str, search_path: Sequence[str] = ()) -> Released:
    """The hash that ``FILE.py:NAME`` had. ``search_path`` is ``sys.path`` once it has loaded."""
    files, folders = source_files(spec), [Path(folder).absolute() for folder in search_path]
    reached = source_files(spec, [one for one in folders if is_users_file(f"{one}/module.py")])
    identity = digest(split_spec(spec)[1], [file.read_bytes() for file in files])
    return Released(identity, files, [file for file in reached if file not in files])


class _ReleasedFingerprinter(Fingerprinter):
    """Pickles a function that has moved as if it had not. Closing ``undo`` moves it back."""

    undo: ExitStack

    def reducer_override(self, value: Any) -> Any:
        ours = isinstance(value, FunctionType) and str(value.__module__).startswith("lamaudit.")
        if ours and (former := _FORMER_MODULES.get(name := value.__name__)):
            self.undo.callback(setattr, value, "__module__", value.__module__)
            value.__module__ = former
            if not hasattr(module := importlib.import_module(former), name):
                self.undo.callback(delattr, module, name)
                setattr(module, name, value)
        return super().reducer_override(value)


def object_identity(value: object) -> Released | None:
    """The hash that a Python object had; None if it had no lasting one."""
    pickler = _ReleasedFingerprinter(stream := io.BytesIO())
    try:
        with ExitStack() as pickler.undo:
            pickler.dump(value)
    except Exception:  # Pickling runs the object's own code, which can raise anything.
        return None
    file = definition_file(value)
    local = file.suffix == ".py" and file.is_file() and "site-packages" not in file.parts
    source = spec_identity(f"{file}:_") if local else Released("")
    pickled = without_class_ids(stream.getvalue())
    return source._replace(identity=digest(pickled, source.identity or False))
