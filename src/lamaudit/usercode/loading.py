"""Running the user's code: ``FILE.py:NAME``, apart from the modules that the process has."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.usercode.locations import is_users_file, module_globals, users_modules
from lamaudit.usercode.tracing import Content, Trace, tracing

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
    return path, name


def absolute_spec(spec: str) -> str:
    """The same object, named so that a process in another folder finds it."""
    path, name = split_spec(spec)
    return f"{path}:{name}"


def package_parts(path: Path) -> list[str]:
    parts: list[str] = []
    for folder in path.parents:
        if not (folder.name.isidentifier() and (folder / "__init__.py").is_file()):
            break
        parts.insert(0, folder.name)
    return parts


def import_roots(path: Path) -> list[Path]:
    """Where a file's imports are looked for: beside it, above its package, and in this folder."""
    return list(dict.fromkeys([path.parent, path.parents[len(package_parts(path))], Path.cwd()]))


def _import_failure(path: Path, error: BaseException) -> InputError:
    if isinstance(error, SyntaxError):
        where = error.filename or path
        return InputError(f"is not valid Python ({error})", "Correct the file.", where)
    frames = traceback.extract_tb(error.__traceback__)
    last = [one for one in frames if os.path.isabs(one.filename) and is_users_file(one.filename)]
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


_entered: list[Runtime] = []


@dataclass(eq=False)
class Runtime:
    """One piece of the user's code in this process: its modules, its folder and its files.

    The process may have imported the same modules earlier, and they may have been edited since.
    So the code gets copies of its own, imported from their source while they are traced.

    Attributes:
        modules: The user's modules that the code has imported, by name.
        loaded: The files that it read as it was first loaded.
        search_path: ``sys.path`` after that.
        home: The working folder in which it starts.
        path: Its ``sys.path`` now. Two projects may each add a folder with a helper of one name.
    """

    modules: dict[str, ModuleType] = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)
    loaded: dict[str, Content] | None = None
    search_path: tuple[str, ...] = ()
    home: str = field(default_factory=os.getcwd)
    path: list[str] = field(default_factory=lambda: list(sys.path))
    _folder: str | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run the code in the block. The caller gets its modules, path and folder back."""
        if self in _entered:
            yield
            return
        # The user's code may call lamaudit, which must not then take that code's modules away.
        nested, outside = bool(_entered), os.getcwd()
        hidden = {} if nested else users_modules()
        for name in hidden:
            del sys.modules[name]
        sys.modules.update(self.modules)
        callers_path, sys.path[:] = list(sys.path), self.path
        _entered.append(self)
        try:
            os.chdir(self._folder if self._folder and os.path.isdir(self._folder) else self.home)
            with tracing(self.trace):
                yield
        finally:
            _entered.remove(self)
            self.path, sys.path[:] = list(sys.path), callers_path
            self.modules = users_modules()
            for name in () if nested else self.modules:
                del sys.modules[name]
            sys.modules.update(hidden)
            try:
                self._folder = os.getcwd()
            except FileNotFoundError:  # It worked in a temporary folder, which is gone.
                self._folder = None
            os.chdir(outside)

    def _forget_neighbours(self, roots: list[Path]) -> None:
        """Unload the helpers beside the file, so that they run anew with it."""
        for name, module in self.modules.items():
            file = Path(module_globals(module).get("__file__") or "")
            tops = [root / name.partition(".")[0] for root in roots]
            if any(file.is_relative_to(top) or file == top.with_suffix(".py") for top in tops):
                sys.modules.pop(name, None)

    def run(self, path: Path, source: bytes, name: str) -> Any:
        """Run ``source`` anew as the file ``path``, and give the object called ``name`` in it."""
        with self.entered():
            os.chdir(self.home)
            beside, *others = map(str, roots := import_roots(path))
            sys.path[:] = [beside, *(entry for entry in sys.path if entry != beside)]
            sys.path.extend(folder for folder in others if folder not in sys.path)
            self._forget_neighbours(roots[:2])
            importlib.invalidate_caches()
            module_name = ".".join([*package_parts(path), f"_lamaudit_{digest(str(path))}"])
            location = importlib.util.spec_from_file_location(module_name, path)
            assert location is not None
            # Dataclasses and pickle look a class's module up by name.
            module = sys.modules[module_name] = importlib.util.module_from_spec(location)
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except (Exception, SystemExit) as error:
                del sys.modules[module_name]
                raise _import_failure(path, error) from error
            finally:
                self.modules = users_modules()
            if self.loaded is None:
                self.loaded, self.search_path = self.trace.inputs(), tuple(sys.path)
        sys.modules[module_name] = module
        return _named(module, name, path)
