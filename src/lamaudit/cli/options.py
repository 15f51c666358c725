"""Flags, made from the fields of a settings class."""

from __future__ import annotations

import argparse
import inspect
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic.fields import FieldInfo

from lamaudit.core.settings import Settings, flag, takes_many


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return [str(choice) for choice in typing.get_args(annotation)]
    return [choice for inner in typing.get_args(annotation) for choice in _choices(inner)]


def _sections(kind: type[Settings]) -> Iterator[tuple[str, str]]:
    """The name of each field, with the title of the class that declares it."""
    groups = kind.groups()
    for owner in kind.__mro__:
        title = (owner.__doc__ or "").split("\n")[0].rstrip(".")
        for name in inspect.get_annotations(owner):
            yield from _sections(groups[name]) if name in groups else [(name, title)]


def _flag_options(name: str, field: FieldInfo) -> dict[str, Any]:
    text, default, choices = field.description or "", field.default, _choices(field.annotation)
    text += f" Choices: {', '.join(choices)}." if choices else ""
    if choices and default == tuple(choices):
        text += " Default: all."
    elif default not in (None, (), "") and not isinstance(default, bool):
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        text += f" Default: {shown}."
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": text.replace("%", "%%")}
    if field.annotation is bool:
        return options | {"action": argparse.BooleanOptionalAction}
    several = {"nargs": "+", "action": "extend"} if takes_many(field.annotation) else {}
    return options | {"metavar": name.rpartition("_")[2].upper()} | several


def add_settings(parser: argparse.ArgumentParser, *kinds: type[Settings]) -> set[str]:
    """Add ``--config`` and a flag for each setting of any of ``kinds``. Returns their names."""
    parser.add_argument("--config", metavar="FILE.toml", help="Read settings from a TOML file.")
    section, added = cache(parser.add_argument_group), {"config"}
    for kind in kinds:
        fields = kind.offered()
        for name, title in _sections(kind):
            if name in fields and name not in added:
                added.add(name)
                section(title).add_argument(flag(name), **_flag_options(name, fields[name]))
    return added
