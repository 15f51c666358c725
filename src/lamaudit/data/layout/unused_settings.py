"""Data settings that were given, but that the data has no use for."""

from __future__ import annotations

from collections.abc import Collection

from lamaudit.core.errors import InputError
from lamaudit.core.settings import flag
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.settings import DataSettings

_ALWAYS_USED = {
    *("max_recordings", "relative_actions"),
    *("split_seed", "test_recordings", "resplit", "block_transitions"),
}
_NAME_COLUMNS = ("action", "observation", "episode_column")


def review_settings(
    settings: DataSettings, used: set[str], kind: str, log: ReadLog, harmless: Collection[str]
) -> None:
    """Refuse the settings that were given and had no effect.

    Args:
        used: The settings that had a say.
        kind: The format, for the message.
        harmless: The settings that are only named in a warning.
    """
    used = used | log.used | _ALWAYS_USED
    unused = [
        name
        for name, field in DataSettings.model_fields.items()
        if name not in used and getattr(settings, name) not in (field.default, "none", ("none",))
    ]
    for name in filter(unused.__contains__, _NAME_COLUMNS):
        cause = f"{flag(name)} names a column, but no such column is read from {kind}"
        raise InputError(cause, f"Leave out {flag(name)}; docs/data.md says where columns may lie.")
    if refused := [flag(name) for name in unused if log.strict and name not in harmless]:
        raise InputError(f"{some(refused, 30)} can have no effect on {kind}", "Leave that out.")
    if unused:
        log.warn("unused-settings", f"Without effect on {kind}: {some(map(flag, unused), 30)}.")
