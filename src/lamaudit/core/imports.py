"""Where modules came from, and where an import would lead."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import ModuleType


def file_name(module: object) -> str | None:
    """A module's ``__file__``, read without waking a module that loads lazily."""
    names = object.__getattribute__(module, "__dict__") if isinstance(module, ModuleType) else {}
    file = names.get("__file__")
    return file if isinstance(file, str) else None


def module_file(module: object) -> Path | None:
    """The path of a module's file, if it has one."""
    return Path(os.path.normpath(file)) if (file := file_name(module)) else None


def import_leads_to(name: str, file: Path) -> bool:
    """Whether a new import of a top-level name would find this file, or the package around it."""
    # Last first: the path finder answers for most, and import hooks may act on being asked.
    finders = (finder for finder in reversed(sys.meta_path) if hasattr(finder, "find_spec"))
    specs = filter(None, (finder.find_spec(name, None) for finder in finders))
    places = (
        place for spec in specs for place in spec.submodule_search_locations or [spec.origin or "."]
    )
    return any(file.is_relative_to(os.path.normpath(place)) for place in places)
