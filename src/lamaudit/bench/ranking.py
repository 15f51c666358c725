"""Results of one suite in order, with their paired differences, and as ``Results``."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.bench.design import CLEAN
from lamaudit.bench.result import Result, checked, interval
from lamaudit.core.results import Results, Role, Row
from lamaudit.stats.effect import Interval

KIND = "bench"

SMALLEST_SCORE = 0.01
"""A score is a mean of numbers that cannot be negative, so even noise can be just above 0."""


@dataclass(frozen=True)
class Ranked:
    """One row of a ranking.

    Attributes:
        is_own: Whether it is one of the user's models, and no baseline.
        difference: Its main score minus that of the user's best model; None for that one.
        difference_interval: Its interval over the scenes, which both models saw.
    """

    result: Result
    is_own: bool
    difference: float | None = None
    difference_interval: Interval | None = None

    @property
    def side(self) -> int:
        """1 or -1 if it is shown to be above or below the user's best model, and else 0."""
        low, high = self.difference_interval or (0, 0)
        return (low > 0) - (high < 0)


def beats_a_constant(result: Result) -> bool:
    """Whether its score is shown to be more than noise gets."""
    return result.interval[0] > SMALLEST_SCORE


def ranked(own: Sequence[Result], baselines: Sequence[Result] = ()) -> list[Ranked]:
    """All of them, the best first. Each interval is at 95%, for that one comparison."""
    best, rows = max(own, key=lambda result: result.score), []
    for result, is_own in [*((one, True) for one in own), *((one, False) for one in baselines)]:
        if result is best:
            rows.append(Ranked(result, is_own))
        else:
            paired = result.replicates() - best.replicates()
            ends = interval(paired, len(best.variance[CLEAN]))
            rows.append(Ranked(result, is_own, float(paired[0]), ends))
    return sorted(rows, key=lambda row: -row.result.score)


def _rows(row: Ranked) -> Iterator[Row]:
    result = row.result
    key = Row(result.suite, result.encoder, result.model, objective=Role.GIVEN.value, split="test")

    def line(measure: str, value: float, ends: Interval | None = None, task: str = "") -> Row:
        low, high = ends or (None, None)
        return key._replace(measure=measure, task=task, value=value, low=low, high=high)

    yield line("score", result.score, result.interval)
    if row.difference is not None:
        yield line("score_minus_best", row.difference, row.difference_interval)
    yield line("score_alone", result.alone)
    for name, task in result.tasks.items():
        yield line("score", task.score, task.interval, name)
        yield line("score_alone", task.alone, task=name)
    yield from (line(f"score[{name}]", one, task=CLEAN) for name, one in result.dimensions.items())
    yield from (line(f"part[{name}]", share) for name, share in result.parts.items())
    for name, response in result.responses.items():
        if response is not None:
            yield line("response", response, task=name)


def as_results(
    own: Sequence[Result], pictures: Mapping[str, Any], failures: Mapping[str, str] | None = None
) -> Results:
    """The results of some models with different names, on one suite."""
    rows = ranked(own)
    suite, names = own[0].suite, ", ".join(sorted(result.model for result in own))
    stored = [row.result.model_dump(mode="json") for row in rows]
    return Results(
        KIND,
        f"{names} on {suite}.",
        rows=[line for row in rows for line in _rows(row)],
        datasets=[{"name": suite, "results": stored, "pictures": pictures}],
        failures=dict(failures or {}),
    )


def own_results(results: Results) -> list[Result]:
    """The inverse of ``as_results``, the best first."""
    return [checked(one, results.folder or Path()) for one in results.datasets[0]["results"]]
