"""Giving each file of the user's its own ``sys.path``, working folder and helper modules.

Two models from two repositories may each import a ``models`` or a ``utils`` of their own. A helper
that they share is still imported once, since importing it may register something.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lamaudit.core.imports import file_name, import_leads_to, module_file
from lamaudit.core.terminal.tracebacks import is_users_file


class Package(NamedTuple):
    """A top-level module or package, and the folder of ``sys.path`` that holds it."""

    name: str
    folder: Path | None


Modules = dict[str, ModuleType]

_library_modules: set[str] = set()
_imported: dict[Package, tuple[Modules, Environment]] = {}
"""The packages that any file of the user's has imported for itself, and where it did so."""


class _Effects(NamedTuple):
    """What importing a file put early and late on ``sys.path``, and the folder that it went to."""

    early: list[str]
    late: list[str]
    folder: Path | None


_effects: dict[Path | None, _Effects] = {}


def working_folder() -> Path | None:
    """The working folder, unless it was a temporary one and is gone."""
    with suppress(FileNotFoundError):
        return Path.cwd()
    return None


@contextmanager
def noting_effects(file: Path | None) -> Iterator[None]:
    """Import a file in the block. Whoever is handed its module later gets the same effects."""
    before, folder = list(sys.path), working_folder()
    yield
    end = max((sys.path.index(one) for one in before if one in sys.path), default=0)
    added = Counter(sys.path) - Counter(before)
    early, late = ([one for one in part if added[one]] for part in (sys.path[:end], sys.path[end:]))
    _effects[file] = _Effects(early, late, None if working_folder() == folder else working_folder())


def _change_folder(folder: str | Path) -> None:
    """Python remembers where a relative entry of ``sys.path`` first led, so that is forgotten."""
    os.chdir(folder)
    for entry in list(sys.path_importer_cache):
        if not os.path.isabs(entry):  # noqa: PTH117
            del sys.path_importer_cache[entry]


def _repeat_effects(file: Path | None) -> None:
    if effects := _effects.get(file):
        sys.path[:] = dict.fromkeys([*effects.early, *sys.path, *effects.late])
        if effects.folder:
            _change_folder(effects.folder)


def _found(name: str, path: Sequence[str]) -> Package:
    """What importing a top-level name would find on ``path``."""
    # Without pathlib, which is ten times slower: this runs at every call of the user's code.
    stems = [f"{folder or os.curdir}{os.sep}{name}" for folder in path]
    endings = (f"{os.sep}__init__.py", ".py")
    regular = (stem for stem in stems if any(os.access(stem + end, os.F_OK) for end in endings))
    stem = next(regular, None) or next(filter(os.path.isdir, stems), None)
    return Package(name, Path(os.path.abspath(stem)).parent if stem else None)  # noqa: PTH100


@cache
def _place(name: str, file: str) -> tuple[bool, Path | None]:
    """Whether a module's file is the user's, and the folder of ``sys.path`` that it lies under."""
    path = Path(os.path.normpath(file))
    depth = name.count(".") + (path.stem == "__init__")
    is_placed = path.is_absolute() and depth < len(path.parents) and not name.startswith("__")
    return is_users_file(path), path.parents[depth] if is_placed else None


def _users_packages() -> dict[Package, Modules]:
    """The loaded modules that are neither Python's nor an installed library's."""
    modules: dict[str, Modules] = defaultdict(dict)
    folders = {}
    for name in sys.modules.keys() - _library_modules:
        file, top = file_name(module := sys.modules[name]), name.partition(".")[0]
        is_users, folder = _place(name, file) if file else (True, None)
        if top in _library_modules or not is_users:
            _library_modules.add(name)
            continue
        modules[top][name] = module
        if folder:
            folders[top] = folder
    return {Package(top, folder): modules[top] for top, folder in folders.items()}


class _NotingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with noting_effects(module_file(module)):
            super().exec_module(module)


@dataclass(eq=False)
class _ImportOnce(MetaPathFinder, Loader):
    """Hands over a package that another file has imported, where an import leads to the same."""

    environment: Environment

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if path is None else None
        if spec is None or (spec.origin and not is_users_file(Path(spec.origin))):
            return None
        package = _found(name, sys.path)
        if package in _imported and name in _imported[package][0]:
            return ModuleSpec(name, self, origin=spec.origin, loader_state=package)
        if not (spec.origin and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = _NotingLoader(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        package = module.__spec__.loader_state
        modules, importer = _imported[package]
        sys.modules.update(modules)
        self.environment.take_over(modules[package.name], importer)


@contextmanager
def working_in(folder: str) -> Iterator[None]:
    """Work in ``folder`` for a block. Wherever the block goes, the caller's folder comes back."""
    outside = Path.cwd()
    _change_folder(folder if Path(folder).is_dir() else outside)
    try:
        yield
    finally:
        _change_folder(outside)


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


@dataclass(eq=False)
class Environment:
    """What one file of the user's runs in.

    Attributes:
        roots: The folders in which its imports are looked for, its own first.
        home: The working folder in which it starts.
        folder: Its working folder now.
        path: Its ``sys.path``, with what it has added.
    """

    file: Path
    roots: Sequence[Path]
    home: str
    folder: str = ""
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
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder := _ImportOnce(self))
        self._is_entered = True
        try:
            with working_in(self.folder or self.home):
                yield
                self.folder = str(working_folder() or self.folder)
        finally:
            self._is_entered = False
            sys.meta_path.remove(finder)
            self.path, sys.path[:] = list(sys.path), callers_path
            self._take_out_own(callers)
            for modules in callers.values():
                sys.modules.update(modules)

    def _is_own(self, package: Package, modules: Modules) -> bool:
        """Whether a package lies in its folders, or else only its own ``sys.path`` led there."""
        if package in self._packages or package.folder in self.roots:
            return True
        return not import_leads_to(
            package.name, next(filter(None, map(module_file, modules.values())))
        )

    def _take_out_own(self, callers: dict[Package, Modules]) -> None:
        """Take its own packages out of ``sys.modules``, and note their files."""
        own = {
            package: modules
            for package, modules in _users_packages().items()
            if (
                package.folder in self.roots
                if package in callers
                else self._is_own(package, modules)
            )
        }
        files = (module_file(one) for modules in own.values() for one in modules.values())
        self._stamps |= {file: _stamp(file) for file in files if file and file not in self._stamps}
        self._packages = {package: own[package] for package in own.keys() - callers.keys()}
        _imported.update({package: (modules, self) for package, modules in self._packages.items()})
        for name in (name for modules in self._packages.values() for name in modules):
            del sys.modules[name]

    def take_over(self, module: ModuleType, importer: Environment) -> None:
        """Go on as if it had imported a module itself. That may rest on any helper there."""
        helpers = {file: stamp for file, stamp in importer._stamps.items() if file != importer.file}
        self._stamps |= helpers
        _repeat_effects(module_file(module))

    def imported_before(self, name: str) -> ModuleType | None:
        """Its own file's module, if another file of the user's has imported it under this name."""
        for modules, importer in _imported.values():
            if module_file(modules.get(name)) == self.file:
                self.take_over(modules[name], importer)
                return modules[name]
        return None

    def edited_files(self) -> set[Path]:
        """The files of its modules that have changed since they were imported."""
        return {file for file, stamp in self._stamps.items() if _stamp(file) != stamp}

    def forget(self, files: set[Path] | None = None) -> None:
        """Start again, and have the modules of these files imported anew; by default, all."""
        for file in (files := set(self._stamps) if files is None else files):
            self._stamps.pop(file, None)
            # Python knows cached bytecode by whole seconds, and so misses a quick edit.
            for cached in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
                with suppress(OSError):
                    cached.unlink()
        self.folder, self.path, self._packages = "", [], {}
        for modules in (sys.modules, *(modules for modules, _ in _imported.values())):
            for name in [name for name, one in modules.items() if module_file(one) in files]:
                del modules[name]
