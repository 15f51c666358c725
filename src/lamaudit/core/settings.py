"""Settings: one flat namespace, filled from a preset, then a TOML file, then flags."""

from __future__ import annotations

import sys
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Settings(BaseModel):
    """Base of every group of settings. A field is a TOML key, a flag and a keyword argument."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _one_value_is_a_list(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        listed = {name for name, field in cls.model_fields.items() if takes_many(field.annotation)}
        return {
            name: (value,) if name in listed and isinstance(value, str | int | float) else value
            for name, value in values.items()
        }


S = TypeVar("S", bound=Settings)


def takes_many(annotation: Any) -> bool:
    """Whether a field holds several values."""
    options = (annotation, *typing.get_args(annotation))
    return any(typing.get_origin(option) is tuple for option in options)


def flag(name: str) -> str:
    """The command-line spelling of a setting."""
    return "--" + name.replace("_", "-")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        remedy = 'Write one setting a line, as in: seeds = 6, or camera = "top".'
        raise InputError(f"is not valid TOML ({error})", remedy, path) from error
    return {name.replace("-", "_"): value for name, value in values.items()}


def resolve(
    kind: type[S],
    given: Mapping[str, Any],
    config: str | Path | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
) -> S:
    """Settings from a preset, overridden by the file ``config``, overridden by ``given``."""
    from_file = _read_toml(Path(config)) if config is not None else {}
    chosen = {**from_file, **given}

    def origin(name: str) -> object:
        return config if name in from_file and name not in given else None

    for name in chosen:
        if name not in kind.model_fields:
            raise unknown_name("setting", name, kind.model_fields, origin(name))
    if presets is not None:
        preset = str(chosen.get("preset", "default"))
        if preset not in presets:
            raise unknown_name("preset", preset, presets, origin("preset"))
        chosen = {**presets[preset], **chosen}
    try:
        return kind(**chosen)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(message, "Change one of these settings.", config) from None
        name = str(first["loc"][0])
        raise InputError(
            f"{flag(name)} cannot be {first['input']!r}: {message[0].lower()}{message[1:]}",
            f"This setting is: {kind.model_fields[name].description}",
            origin(name),
        ) from None
