"""Settings: groups that users see as one flat namespace, from a preset, a TOML file and flags."""

from __future__ import annotations

import sys
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Base of every group of settings. A field is a TOML key, a flag and a keyword argument.

    A field that is itself a ``Settings`` is a group. Its fields are given by their own names, as in
    ``AuditSettings(steps=5)``, and read through it, as in ``settings.training.steps``.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    not_offered: ClassVar[tuple[str, ...]] = ()
    """Settings of its groups that would have no effect on its command."""

    @classmethod
    def groups(cls) -> dict[str, type[Settings]]:
        """The fields that are groups."""
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        classes = {name: kind for name, kind in kinds.items() if type(kind) is type(Settings)}
        return {name: kind for name, kind in classes.items() if kind and issubclass(kind, Settings)}

    @classmethod
    def offered(cls) -> dict[str, FieldInfo]:
        """Every setting that a user can give, by its name."""
        fields: dict[str, FieldInfo] = {}
        groups = cls.groups()
        for name, field in cls.model_fields.items():
            fields |= groups[name].offered() if name in groups else {name: field}
        return {name: field for name, field in fields.items() if name not in cls.not_offered}

    @model_validator(mode="before")
    @classmethod
    def _sorted_into_groups(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        values = dict(given)
        for name, group in cls.groups().items():
            if name not in values:
                values[name] = {key: values.pop(key) for key in group.offered() if key in values}
        listed = {name for name, field in cls.model_fields.items() if takes_many(field.annotation)}
        return {
            name: (value,) if name in listed and isinstance(value, str | int | float) else value
            for name, value in values.items()
        }

    def flat(self) -> dict[str, Any]:
        """The offered settings as JSON values, by name."""
        values = self.model_dump(mode="json", exclude=set(self.groups()))
        for name in self.groups():
            values |= getattr(self, name).flat()
        return {name: values[name] for name in self.offered()}

    def chosen(self) -> set[str]:
        """The names of the settings that were given, by the user or by a preset."""
        in_groups = (getattr(self, name).chosen() for name in self.groups())
        return (self.model_fields_set - self.groups().keys()).union(*in_groups)

    def changed(self: S, **changes: Any) -> S:
        """A copy with other values of some settings, which are not validated."""
        for name, group in self.groups().items():
            if own := {key: changes.pop(key) for key in group.offered() if key in changes}:
                changes[name] = getattr(self, name).changed(**own)
        assert changes.keys() <= type(self).model_fields.keys(), changes
        return self.model_copy(update=changes)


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
    from lamaudit.core.storage import upgrade  # It loads numpy, which --help does without.

    fields = kind.offered()
    from_file = upgrade.stored_settings(_read_toml(Path(config)), fields) if config else {}
    chosen = {**from_file, **given}

    def origin(name: str) -> object:
        return config if name in from_file and name not in given else None

    for name in chosen:
        if name not in fields:
            raise unknown_name("setting", name, fields, origin(name))
    if presets is not None:
        preset = str(chosen.get("preset", "default"))
        if preset not in presets:
            raise unknown_name("preset", preset, presets, origin("preset"))
        chosen = {name: value for name, value in presets[preset].items() if name in fields} | chosen
    try:
        return kind(**chosen)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        name = next((str(part) for part in first["loc"] if part in fields), "")
        if not name:
            raise InputError(message, "Change one of these settings.", config) from None
        raise InputError(
            f"{flag(name)} cannot be {first['input']!r}: {message[0].lower()}{message[1:]}",
            f"This setting is: {fields[name].description}",
            origin(name),
        ) from None
