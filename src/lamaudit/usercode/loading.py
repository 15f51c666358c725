"""Users' own code: loading ``FILE.py:NAME``, and a hash of the source behind it."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest

_modules: dict[Path, tuple[str, ModuleType]] = {}
_siblings: set[str] = set()


def split_spec(spec: str) -> tuple[Path, str]:
    """The absolute file and the name in ``FILE.py:NAME``."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        remedy = "Give a Python file and a name in it, as in model.py:encode."
        raise InputError(f"{spec!r} is not of the form FILE.py:NAME", remedy)
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise InputError("no such file", "Check the path.", file)
    return path, name


def absolute_spec(spec: str) -> str:
    """The same object, named so that a process in another folder finds it."""
    path, name = split_spec(spec)
    return f"{path}:{name}"


def syntax_tree(path: Path) -> ast.Module:
    """The parsed source of a Python file."""
    try:
        return ast.parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "Check the file.", path) from error
    except (SyntaxError, ValueError) as error:
        raise InputError(f"is not valid Python ({error})", "Correct the file.", path) from error


def _package_parts(path: Path) -> list[str]:
    parts: list[str] = []
    for folder in path.parents:
        if not (folder.name.isidentifier() and (folder / "__init__.py").is_file()):
            break
        parts.insert(0, folder.name)
    return parts


def _roots(path: Path) -> list[Path]:
    """Where a file's imports are looked for: beside it, above its package, and in this folder."""
    return list(dict.fromkeys([path.parent, path.parents[len(_package_parts(path))], Path.cwd()]))


def _imports(path: Path, roots: list[Path]) -> Iterator[tuple[list[Path], list[str]]]:
    for node in ast.walk(syntax_tree(path)):
        if isinstance(node, ast.Import):
            yield from ((roots, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            places = list(path.parents)[node.level - 1 : node.level] if node.level else roots
            parts = node.module.split(".") if node.module else []
            yield from ((places, [*parts, alias.name]) for alias in node.names)


def source_files(spec: str) -> list[Path]:
    """The file, then the local files that it imports, directly or not. Nothing is run."""
    path, _ = split_spec(spec)
    roots, found = _roots(path), [path]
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


def source_digest(spec: str) -> str:
    """A hash of the name and of ``source_files``. Moving the files does not change it."""
    return digest(split_spec(spec)[1], [file.read_bytes() for file in source_files(spec)])


def _forget_siblings(files: list[Path]) -> None:
    """Unload helpers that an earlier load imported under these names, since they may differ."""
    names = {part for file in files for part in (file.stem, *_package_parts(file))}
    for name in [name for name in _siblings if name.rpartition(".")[2] in names]:
        sys.modules.pop(name, None)
        _siblings.discard(name)


def _run(path: Path, files: list[Path]) -> ModuleType:
    # The folders stay on the path, as for a script: a function may import when it is called.
    beside, *others = map(str, _roots(path))
    sys.path[:] = [beside, *(entry for entry in sys.path if entry != beside)]
    sys.path.extend(folder for folder in others if folder not in sys.path)
    _forget_siblings(files)
    importlib.invalidate_caches()
    name = ".".join([*_package_parts(path), f"_lamaudit_{digest(str(path))}"])
    location = importlib.util.spec_from_file_location(name, path)
    assert location is not None
    module = importlib.util.module_from_spec(location)
    before = set(sys.modules)
    # Dataclasses and pickle look a class's module up by name.
    sys.modules[name] = module
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if Path(frame.filename) in files][-1:]
        raise InputError(
            f"importing it raised {type(error).__name__}: {error}",
            'Correct the file; code meant for a script goes under `if __name__ == "__main__":`.',
            f"{last[0].filename}, line {last[0].lineno}" if last else path,
        ) from error
    finally:
        local = {str(file) for file in files}
        new = {key: sys.modules[key] for key in set(sys.modules) - before - {name}}
        _siblings.update(key for key in new if getattr(new[key], "__file__", None) in local)
    return module


def load_object(spec: str, inputs: str = "", *, fresh: bool = False) -> Any:
    """The object called NAME in FILE.py.

    The file runs once a process, and again if it is edited or ``inputs`` changes: a hash of
    whatever else it reads as it runs, such as weights. With ``fresh`` it runs again in any case.
    """
    path, name = split_spec(spec)
    files = source_files(spec)
    version = digest(inputs, [file.read_bytes() for file in files])
    if fresh or path not in _modules or _modules[path][0] != version:
        _modules[path] = version, _run(path, files)
    found: Any = _modules[path][1]
    for part in name.split("."):
        if not hasattr(found, part):
            callables = [key for key in dir(found) if callable(getattr(found, key, None))]
            raise unknown_name("name", part, [key for key in callables if key[0] != "_"], path)
        found = getattr(found, part)
    return found
