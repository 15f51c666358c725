"""Which files and modules are the user's, as opposed to Python's, a library's or the system's."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

LAMAUDIT = os.path.join(Path(__file__).parents[1], "")
_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        LAMAUDIT,
        sysconfig.get_path("stdlib"),
        os.path.dirname(os.__file__),
        Path(np.__file__).parents[1],  # `pip install --target` names this folder as it likes.
        Path(sys.prefix, "share"),
        Path(sys.prefix, "ssl"),
        *("/proc", "/sys", "/etc", "/usr/lib", "/usr/share", "/System", "/Library"),
    )
)
# Installed packages, and the folders in which tools keep their own settings and compiled code.
_LIBRARY_PART = re.compile(
    r"(site|dist)-packages|lib-dynload|.*\.(egg|dist)-info|__pycache__|torchinductor_.*"
    r"|\.(git|config|netrc|nv|triton|aws|ssh)"
)
# These cannot be imported twice, even when they are built from a checkout.
_NEVER_THE_USERS = {"__main__", "__mp_main__", "lamaudit", "numpy", "scipy", "torch"}
_library_modules: set[str] = set()


@lru_cache(maxsize=8192)
def is_users_file(path: str) -> bool:
    """Whether an absolute path lies outside Python, installed packages and the system."""
    if path.startswith(_LIBRARY_FOLDERS):
        return False
    return not any(map(_LIBRARY_PART.fullmatch, path.split(os.sep)))


def module_globals(module: object) -> dict[str, Any]:
    """A module's namespace, read without waking a module that loads lazily."""
    return object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}


def _is_users_module(name: str, module: object) -> bool:
    names = module_globals(module)
    # A namespace package has folders and no file. Listing them needs its parent to be loaded.
    folders = getattr(names.get("__path__"), "__dict__", {}).get("_path", ())
    places = [names["__file__"]] if names.get("__file__") else folders
    return (
        name.partition(".")[0] not in _NEVER_THE_USERS
        and bool(places)
        and all(os.path.isabs(place) and is_users_file(str(place)) for place in places)
    )


def users_modules() -> dict[str, ModuleType]:
    """The loaded modules that are the user's, by name. Editable installs are among them."""
    found = {}
    for name in sys.modules.keys() - _library_modules:
        if _is_users_module(name, module := sys.modules.get(name)) and module is not None:
            found[name] = module
        elif module is not None:
            _library_modules.add(name)
    return found
