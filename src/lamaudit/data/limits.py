"""Limits on the size of input. They lie above real use, and are checked before the work."""

from __future__ import annotations

from lamaudit.core.errors import InputError

LIMITS = {
    "transitions": 20_000_000,
    "numbers in one state": 1_000_000,
    "numbers in one array": 100_000_000_000,
    "action values": 2_000_000_000,
    "pixels in one frame": 100_000_000,
    "files in one folder": 20_000_000,
    "bytes in one annotation file": 1_000_000_000,
    "bytes in one record": 4_000_000_000,
}


def check_limit(what: str, count: int, where: object, remedy: str) -> None:
    """Refuse more than the limit of something."""
    if count > LIMITS[what]:
        raise InputError(f"{count:,} {what} are past the limit of {LIMITS[what]:,}", remedy, where)
