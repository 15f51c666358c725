"""Data settings that were given, but that the data has no use for."""

from __future__ import annotations

from lamaudit.core.errors import InputError
from lamaudit.core.settings import flag
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.settings import DataSettings

_ALWAYS_USED = {
    *("max_recordings", "relative_actions"),
    *("split_seed", "test_recordings", "resplit", "block_transitions"),
}
_NAME_COLUMNS = ("action", "observation", "episode_column")


def review_settings(settings: DataSettings, used: set[str], kind: str, log: ReadLog) -> None:
    """Refuse a column that was asked for and not read, and warn of other settings without effect.

    Args:
        used: The settings that had a say.
        kind: The format, for the message.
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
    if unused:
        log.warn("unused-settings", f"Without effect on {kind}: {some(map(flag, unused), 30)}.")
