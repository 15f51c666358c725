"""What was dropped, doubted and learned while reading."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import SupportsInt

from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.data.notes import Notes


@dataclass(frozen=True)
class Sampling:
    """How much of a data set a trained model is scored on.

    Attributes:
        transitions: About how many each split gives.
        stretch: About how many successive transitions are taken together.
    """

    transitions: Mapping[str, int]
    stretch: int

    @property
    def most_used_whole(self) -> int:
        """Data of up to so many transitions is not sampled, which would save little."""
        return sum(self.transitions.values()) * 5 // 4


@dataclass
class ReadLog:
    """Collects the ``dropped``, ``warnings`` and ``facts`` of a data set.

    ``used`` names the settings that a reader had a use for, where no fact of that name says so.
    If ``strict``, another that is given is an error. With a ``sampling``, only its recordings are
    opened, and with ``only``, those of these names. What their frames show is kept in ``notes``.
    """

    strict: bool = True
    sampling: Sampling | None = None
    only: frozenset[str] | None = None
    notes: Notes = field(default_factory=Notes)
    used: set[str] = field(default_factory=set)
    validation_drawn: bool = False
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    facts: dict[str, str | int | float] = field(default_factory=dict)

    def drop(self, reason: str, count: SupportsInt = 1) -> None:
        """Count items that were left out."""
        if int(count):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)

    def count(self, fact: str, count: int = 1) -> None:
        """Count items that were odd, but kept."""
        if count:
            self.facts[fact] = int(self.facts.get(fact, 0)) + int(count)

    def leave_out(self, names: Sequence[str], lacking: str, code: str) -> None:
        """Count and name the recordings that lack something."""
        if names:
            self.drop(f"recordings without {lacking}", len(names))
            self.count("recordings_left_out", len(names))
            self.warn(code, f"{len(names)} recordings lack {lacking}: {some(names)}.")

    def skip_file(self, error: InputError) -> None:
        """Count and name a damaged file that is left out."""
        self.drop("unreadable files")
        self.count("recordings_left_out")
        self.warnings.append(Notice("unreadable-file", f"Left out {error.where}: {error.cause}."))

    def warn(self, code: str, message: str) -> None:
        """Add a warning, unless one with this code is there already."""
        if all(notice.code != code for notice in self.warnings):
            self.warnings.append(Notice(code, message))


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
