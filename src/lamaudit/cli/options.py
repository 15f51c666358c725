"""Flags, made from the fields of a settings class."""

from __future__ import annotations

import argparse
import inspect
import typing
from typing import Any

from lamaudit.core.settings import Settings, flag, takes_many


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return [str(choice) for choice in typing.get_args(annotation)]
    return [choice for inner in typing.get_args(annotation) for choice in _choices(inner)]


def add_settings(parser: argparse.ArgumentParser, kind: type[Settings]) -> None:
    """Add ``--config`` and one flag a field, grouped by the class that declares the field."""
    parser.add_argument("--config", metavar="FILE.toml", help="Read settings from a TOML file.")
    seen: set[str] = set()
    for owner in kind.__mro__:
        declared = inspect.get_annotations(owner)
        names = [name for name in declared if name in kind.model_fields and name not in seen]
        if not names:
            continue
        seen.update(names)
        group = parser.add_argument_group((owner.__doc__ or "").split("\n")[0].rstrip("."))
        for name in names:
            field = kind.model_fields[name]
            text, default = field.description or "", field.default
            choices = _choices(field.annotation)
            text += f" Choices: {', '.join(choices)}." if choices else ""
            if choices and default == tuple(choices):
                text += " Default: all."
            elif default not in (None, (), "") and not isinstance(default, bool):
                shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
                text += f" Default: {shown}."
            options: dict[str, Any] = {"default": argparse.SUPPRESS}
            if field.annotation is bool:
                options["action"] = argparse.BooleanOptionalAction
            else:
                options["metavar"] = name.rpartition("_")[2].upper()
                if takes_many(field.annotation):
                    options.update(nargs="+", action="extend")
            group.add_argument(flag(name), help=text.replace("%", "%%"), **options)


def given_settings(arguments: argparse.Namespace, kind: type[Settings]) -> dict[str, Any]:
    """The keyword arguments for an API function: ``config``, and the flags that were typed."""
    typed = {name: value for name, value in vars(arguments).items() if name in kind.model_fields}
    return {"config": arguments.config, **typed}
