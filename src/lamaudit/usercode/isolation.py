"""Giving each file of the user's its own ``sys.path``, working folder and helper modules.

Two models from two repositories may each import a ``models`` or a ``utils`` of their own. A helper
that they share is still imported once, since importing it may register something.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lamaudit.core.terminal.tracebacks import is_users_file


class Package(NamedTuple):
    """A top-level module or package, and the folder of ``sys.path`` that holds it."""

    name: str
    folder: Path | None


Modules = dict[str, ModuleType]

_library_modules: set[str] = set()
_imported: dict[Package, Modules] = {}
"""The packages that any file of the user's has imported for itself."""


def module_file(module: object) -> Path | None:
    """A module's file, read without waking a module that loads lazily."""
    names = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    return Path(names["__file__"]) if isinstance(names.get("__file__"), str) else None


def _found(name: str, path: Sequence[str]) -> Package:
    """What importing a top-level name would find on ``path``."""
    folders = [Path(folder).absolute() for folder in path]
    files = (f"{name}/__init__.py", f"{name}.py")
    regular = (folder for folder in folders if any((folder / file).is_file() for file in files))
    namespaces = (folder for folder in folders if (folder / name).is_dir())
    return Package(name, next(regular, None) or next(namespaces, None))


def _users_packages() -> dict[Package, Modules]:
    """The loaded modules that are neither Python's nor an installed library's."""
    modules: dict[str, Modules] = defaultdict(dict)
    folders = {}
    for name in sys.modules.keys() - _library_modules:
        file, top = module_file(module := sys.modules[name]), name.partition(".")[0]
        if top in _library_modules or (file and not is_users_file(file)):
            _library_modules.add(name)
            continue
        modules[top][name] = module
        depth = name.count(".") + (file is not None and file.stem == "__init__")
        if file and file.is_absolute() and depth < len(file.parents) and not top.startswith("__"):
            folders[top] = file.parents[depth]
    return {Package(top, folder): modules[top] for top, folder in folders.items()}


def imported_before(name: str, file: Path) -> ModuleType | None:
    """The module that another file of the user's has imported from ``file`` under this name."""
    held = (modules.get(name) for modules in _imported.values())
    return next((module for module in held if module_file(module) == file), None)


class _ImportOnce(MetaPathFinder, Loader):
    """Hands over a package that another file has imported, where an import leads to the same."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_known = path is None and any(package.name == name for package in _imported)
        modules = _imported.get(_found(name, sys.path)) if is_known else None
        return ModuleSpec(name, self, loader_state=modules) if name in (modules or ()) else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules.update(module.__spec__.loader_state)


@contextmanager
def working_in(folder: str) -> Iterator[None]:
    """Work in ``folder`` for a block. Wherever the block goes, the caller's folder comes back."""
    outside = Path.cwd()
    os.chdir(folder if Path(folder).is_dir() else outside)
    try:
        yield
    finally:
        os.chdir(outside)


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


@dataclass(eq=False)
class Environment:
    """What one file of the user's runs in.

    Attributes:
        roots: The folders in which its imports are looked for, its own first.
        folder: Its working folder.
        path: Its ``sys.path``, with what it has added.
    """

    roots: Sequence[Path]
    folder: str
    path: list[str] = field(default_factory=list)
    _packages: dict[Package, Modules] = field(default_factory=dict)
    _stamps: dict[Path, tuple[int, int] | None] = field(default_factory=dict)
    _is_entered: bool = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run the file's code in the block. The caller gets its modules, path and folder back."""
        if self._is_entered:
            yield
            return
        callers_path, callers = list(sys.path), _users_packages()
        first, *others = map(str, self.roots)
        sys.path[:] = dict.fromkeys([*(self.path or [first]), *callers_path, *others])
        shadowed = {
            package: modules
            for package, modules in callers.items()
            if _found(package.name, sys.path).folder not in (None, package.folder)
        }
        for name in (name for modules in shadowed.values() for name in modules):
            del sys.modules[name]
        for modules in self._packages.values():
            sys.modules.update(modules)
        sys.meta_path.insert(0, finder := _ImportOnce())
        self._is_entered = True
        try:
            with working_in(self.folder):
                yield
                with suppress(FileNotFoundError):  # It worked in a temporary folder, now gone.
                    self.folder = str(Path.cwd())
        finally:
            self._is_entered = False
            sys.meta_path.remove(finder)
            self.path, sys.path[:] = list(sys.path), callers_path
            self._take_out_own(callers)
            for modules in callers.values():
                sys.modules.update(modules)

    def _take_out_own(self, callers: dict[Package, Modules]) -> None:
        """Take the packages of its own folders out of ``sys.modules``, and note their files."""
        added = {Path(folder).absolute() for folder in {*self.path} - {*sys.path}}
        own = {
            package: modules
            for package, modules in _users_packages().items()
            if package.folder in (*self.roots, *added)
        }
        files = (module_file(one) for modules in own.values() for one in modules.values())
        self._stamps |= {file: _stamp(file) for file in files if file and file not in self._stamps}
        self._packages = {package: own[package] for package in own.keys() - callers.keys()}
        _imported.update(self._packages)
        for name in (name for modules in self._packages.values() for name in modules):
            del sys.modules[name]

    def edited_files(self) -> set[Path]:
        """The files of its modules that have changed since they were imported."""
        return {file for file, stamp in self._stamps.items() if _stamp(file) != stamp}

    def forget(self, files: set[Path] | None = None) -> None:
        """Have the modules of these files imported anew; by default, all of its modules."""
        for file in (files := set(self._stamps) if files is None else files):
            self._stamps.pop(file, None)
            # Python knows cached bytecode by whole seconds, and so misses a quick edit.
            for cached in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
                with suppress(OSError):
                    cached.unlink()
        for modules in (sys.modules, *self._packages.values(), *_imported.values()):
            for name in [name for name, one in modules.items() if module_file(one) in files]:
                del modules[name]
