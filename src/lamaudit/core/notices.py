"""Warnings that travel with the results."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something that the reader of a report must know.

    ``code`` is a stable name for scripts, such as ``state-collapse``; ``message`` is for people.
    """

    code: str
    message: str
