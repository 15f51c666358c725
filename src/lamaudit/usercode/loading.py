"""Importing ``FILE.py:NAME``, once in a process."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.core.imports import module_file
from lamaudit.core.terminal.tracebacks import is_users_file
from lamaudit.usercode.isolation import Environment, noting_effects, working_folder

_SCRIPT_REMEDY = (
    'Correct the file; code meant for a script goes under `if __name__ == "__main__":`.'
)
_IMPORT_REMEDY = "Install it where lamaudit is installed, or add its folder to PYTHONPATH."


def split_spec(spec: str) -> tuple[Path, str]:
    """The absolute file and the name in ``FILE.py:NAME``."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        remedy = "Give a Python file and a name in it, as in model.py:encode."
        raise InputError(f"{spec!r} is not of the form FILE.py:NAME", remedy)
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise InputError("no such file", "Check the path.", file)
    return path.parent.resolve() / path.name if ".." in path.parts else path, name


def _package_parts(path: Path) -> list[str]:
    parts: list[str] = []
    for folder in path.parents:
        if not (folder.name.isidentifier() and (folder / "__init__.py").is_file()):
            break
        parts.insert(0, folder.name)
    return parts


def import_roots(path: Path, home: str) -> list[Path]:
    """Where a file's imports are looked for: beside it, above its package, and in ``home``."""
    return list(dict.fromkeys([path.parent, path.parents[len(_package_parts(path))], Path(home)]))


def _import_failure(path: Path, error: BaseException) -> InputError:
    if isinstance(error, SyntaxError):
        where = error.filename or path
        return InputError(f"is not valid Python ({error})", "Correct the file.", where)
    frames = traceback.extract_tb(error.__traceback__)
    files = ((Path(frame.filename), frame) for frame in frames)
    last = [frame for file, frame in files if file.is_absolute() and is_users_file(file)]
    where = f"{last[-1].filename}, line {last[-1].lineno}" if last else path
    remedy = _IMPORT_REMEDY if isinstance(error, ModuleNotFoundError) else _SCRIPT_REMEDY
    return InputError(f"importing it raised {type(error).__name__}: {error}", remedy, where)


def _named(module: ModuleType, name: str, path: Path) -> Any:
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            callables = [key for key in dir(found) if callable(getattr(found, key, None))]
            raise unknown_name("name", part, [key for key in callables if key[0] != "_"], path)
        found = getattr(found, part)
    return found


def _is_older_than_its_file(module: ModuleType, path: Path) -> bool:
    """Whether a module that the caller imported was edited afterwards, as its bytecode shows."""
    cached = Path(getattr(module, "__cached__", None) or path)
    return cached.exists() and cached.stat().st_mtime_ns < path.stat().st_mtime_ns


@dataclass(eq=False)
class UserFile:
    """A Python file of the user's in this process.

    Attributes:
        source: What the file held when it was imported; None until then.
    """

    path: Path
    environment: Environment
    source: bytes | None = None
    _module: ModuleType | None = None
    _folder: Path | None = None

    def _forget(self, files: set[Path] | None) -> None:
        self.environment.forget(files)
        self.source = self._module = None

    def refresh(self, source: bytes) -> None:
        """Have it imported anew if it, or one of its helpers, has been edited since its import.

        So are all other files, since it may be handed what they have imported.
        """
        for file in _files.values():
            edited = file.environment.edited_files()
            if edited - {file.path}:
                file._forget(None)
            elif edited and not (file.path.is_file() and file.path.read_bytes() == file.source):
                file._forget(edited)
        if self.source != source:
            self._forget({self.path} if self.source else set())

    def _module_name(self, source: bytes) -> str:
        """The name under which its helpers would import it, unless a library has that name."""
        parts, stem, home = _package_parts(self.path), self.path.stem, self.environment.home
        levels = map(len, re.findall(rb"(?m)^\s*from\s+(\.+)", source))
        if max(levels, default=0) > len(parts) and self.path.is_relative_to(home):
            # Its relative imports run through folders that have no __init__.py.
            parts = list(self.path.parent.relative_to(home).parts)
        if stem == "__init__" and parts:
            return ".".join(parts)
        taken = not parts and stem in (*sys.stdlib_module_names, *sys.modules)
        if not stem.isidentifier() or (taken and module_file(sys.modules.get(stem)) != self.path):
            stem = f"_lamaudit_{digest(str(self.path))}"
        return ".".join([*parts, stem])

    def _import(self, source: bytes) -> ModuleType:
        importlib.invalidate_caches()
        package, _, stem = (name := self._module_name(source)).rpartition(".")
        if package:
            importlib.import_module(package)
        held = sys.modules.get(name) or self.environment.imported_before(name)
        if held is not None and not _is_older_than_its_file(held, self.path):
            return sys.modules.setdefault(name, held)
        location = importlib.util.spec_from_file_location(name, self.path)
        assert location is not None
        # Dataclasses and pickle look a class's module up by name.
        module = sys.modules[name] = importlib.util.module_from_spec(location)
        del module.__cached__  # It runs from its source.
        try:
            with noting_effects(self.path):
                exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        if package:
            setattr(sys.modules[package], stem, module)
        return module

    def load(self, source: bytes, name: str) -> Any:
        """The object called ``name``. If the file is not imported yet, ``source`` is run as it.

        The working folder is then as the import left it, wherever an earlier call has gone since.
        """
        with self.environment.entered():
            if self._module is None:
                try:
                    self._module, self.source = self._import(source), source
                except (Exception, SystemExit) as error:
                    raise _import_failure(self.path, error) from error
                self._folder = working_folder()
            elif self._folder and self._folder.is_dir():
                os.chdir(self._folder)
            return _named(self._module, name, self.path)


_files: dict[tuple[Path, str], UserFile] = {}


def user_file(path: Path, home: str) -> UserFile:
    """This process's one ``UserFile`` for a file that starts in the working folder ``home``."""
    if (path, home) not in _files:
        _files[path, home] = UserFile(path, Environment(path, import_roots(path, home), home))
    return _files[path, home]
