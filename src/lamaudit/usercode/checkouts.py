"""Importing other projects' model code from the user's checkout, without leaving a trace."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest


def find_checkout(folders: Sequence[Path], marker: str, project: str, option: str) -> Path:
    """The first of ``folders`` that holds the file ``marker``."""
    for folder in folders:
        if (folder.expanduser() / marker).is_file():
            return folder.expanduser().absolute()
    remedy = f"Clone github.com/{project}, and give its top folder with {option}."
    if not folders:
        raise InputError(f"the code of {project} is needed", remedy)
    raise InputError(f"has no {marker}", remedy, ", ".join(map(str, folders)))


def code_digest(checkout: Path, folders: Sequence[str]) -> str:
    """A hash of the Python files under some folders of a checkout."""
    files = [file for folder in folders for file in sorted((checkout / folder).rglob("*.py"))]
    return digest([file.read_bytes() for file in files])


def _package(name: str, folder: Path | None = None) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    module.__path__ = [] if folder is None else [str(folder)]
    return module


@contextmanager
def borrowed(
    packages: Mapping[str, Path], stand_ins: Mapping[str, Mapping[str, object]]
) -> Iterator[None]:
    """Make a checkout importable inside the block, then put the process back as it was.

    Modules of the same names, the environment and ``sys.path`` are restored, and no bytecode is
    written into the checkout. Ordinary libraries that the code imports stay loaded.

    Args:
        packages: Top-level names and their folders. Their ``__init__.py`` is not run, since it
            tends to import the training code.
        stand_ins: The contents of modules that the code imports but that encoding does not need.
    """
    modules = {name: _package(name, folder) for name, folder in packages.items()}
    for name, contents in stand_ins.items():
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            modules.setdefault(prefix := ".".join(parts[:depth]), _package(prefix))
        vars(modules[name]).update(contents)

    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in modules]
        return {name: sys.modules.pop(name) for name in names}

    environment, path, no_bytecode = dict(os.environ), list(sys.path), sys.dont_write_bytecode
    hidden = take_out()
    try:
        sys.modules.update(modules)
        sys.dont_write_bytecode = True
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"this checkout's model cannot be built ({type(error).__name__}: {error})",
            "Install what is missing, or use the commit that the documentation names.",
            next(iter(packages.values())),
        ) from error
    finally:
        take_out()
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
