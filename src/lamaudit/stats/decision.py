"""From intervals to a decision."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from lamaudit.stats.paired import Interval

Decision = Literal["above", "below", "level", "unresolved"]


def decide(intervals: Iterable[Interval | None], margin: float | None = None) -> Decision:
    """What all the intervals of one effect agree on.

    ``above`` and ``below`` need every interval on that side of zero. Failing that, ``level`` needs
    every interval inside +/- ``margin``. An interval that could not be made (one seed, one
    recording) leaves the effect ``unresolved``.
    """
    given = list(intervals)
    known = [interval for interval in given if interval is not None]
    if not known or len(known) < len(given):
        return "unresolved"
    if all(low > 0 for low, _ in known):
        return "above"
    if all(high < 0 for _, high in known):
        return "below"
    if margin is not None and all(-margin < low and high < margin for low, high in known):
        return "level"
    return "unresolved"
