"""The calibration's counts: as tables, and against what is required of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.stats import binomtest

from .case import Truth

MOST_FALSE, LEAST_FOUND = 0.05, 0.9


@dataclass(frozen=True)
class Tally:
    """The verdicts on one question, over the repetitions of one case on one data set."""

    question: str
    case: str
    data: str
    truth: Truth
    verdicts: Counter[str]

    @property
    def false(self) -> int:
        return sum(self.verdicts[verdict] for verdict in self.truth.false)

    @property
    def found(self) -> int | None:
        return None if self.truth.expected is None else self.verdicts[self.truth.expected]


def _rate(count: int | None, total: int) -> str:
    if count is None:
        return ""
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} ({100 * low:.1f} to {high:.1%})"


def _row(tally: Tally) -> str:
    total = tally.verdicts.total()
    cells = [
        tally.case,
        tally.data,
        ", ".join(f"`{verdict}`" for verdict in tally.truth.false),
        str(total),
        _rate(tally.false, total),
        _rate(tally.found, total),
        ", ".join(f"`{verdict}` {count}" for verdict, count in tally.verdicts.most_common()),
    ]
    return f"| {' | '.join(cells)} |"


def tables(tallies: Sequence[Tally]) -> str:
    """A Markdown table for each question, with 95% binomial intervals."""
    lines = []
    for question in dict.fromkeys(tally.question for tally in tallies):
        lines += [
            f"### `{question}`\n",
            "| Case | Data | Would be false | Runs | False | Found | Verdicts |",
            "|---|---|---|--:|--:|--:|---|",
            *(_row(tally) for tally in tallies if tally.question == question),
            "",
        ]
    return "\n".join(lines)


def pooled(tallies: Sequence[Tally], worlds: Sequence[str]) -> str:
    """One table with a row for each question and world, given each tally's world."""
    rows: dict[tuple[str, str], list[Tally]] = defaultdict(list)
    for tally, world in zip(tallies, worlds, strict=True):
        rows[tally.question, world].append(tally)
    lines = ["| Question | World | False | Clear truths found |", "|---|---|--:|--:|"]
    for key, some in sorted(rows.items()):
        clear = [tally for tally in some if tally.found is not None]
        counts = [
            (sum(tally.false for tally in some), sum(tally.verdicts.total() for tally in some)),
            (sum(tally.found for tally in clear), sum(tally.verdicts.total() for tally in clear)),
        ]
        cells = [f"{count} of {total}" if total else "" for count, total in counts]
        lines.append(f"| {' | '.join([*key, *cells])} |")
    return "\n".join(lines)


def misses(tallies: Sequence[Tally]) -> list[str]:
    """Each required rate that is not met."""
    found = []
    for tally in tallies:
        where, total = f"{tally.question}, {tally.case}, {tally.data}", tally.verdicts.total()
        if tally.false > MOST_FALSE * total:
            found.append(f"Too many false verdicts: {where}")
        if tally.found is not None and tally.found < LEAST_FOUND * total:
            found.append(f"Found too seldom: {where}")
    return found
