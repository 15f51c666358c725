"""One benchmark's stored rows, by arm and seed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from lamaudit.core.formatting import MISSING, Format, decimals
from lamaudit.core.results import Row
from lamaudit.policy.arms import Arm
from lamaudit.stats.paired import paired_effect


class Summaries:
    """Each measure's value in each seed. Success is averaged over a seed's tasks, if it has all."""

    def __init__(self, rows: Iterable[Row], tasks: Sequence[str]) -> None:
        self._tasks = len(tasks)
        self._found: dict[tuple[Arm, str], dict[str, list[float]]] = defaultdict(dict)
        for row in rows:
            # An error is read on the pairing that the arm was trained on.
            if row.scored_on in ("", row.trained_on):
                arm = Arm(row.objective, row.trained_on, row.variant)
                self._found[arm, row.measure].setdefault(row.seed, []).append(row.value)

    def values(self, arm: Arm, measure: str) -> list[float]:
        wanted = self._tasks if measure.endswith("success") else 1
        by_seed = self._found.get((arm, measure), {})
        return [fmean(found) for found in by_seed.values() if len(found) == wanted]

    def arms_with(self, measure: str) -> list[Arm]:
        return [arm for arm, name in self._found if name == measure and self.values(arm, name)]

    def mean(self, arm: Arm, measure: str) -> float | None:
        values = self.values(arm, measure)
        return fmean(values) if values else None

    def spread(self, arm: Arm, measure: str, shown: Format = decimals) -> str:
        """Mean ± SD over seeds."""
        if not (values := self.values(arm, measure)):
            return MISSING
        summary = paired_effect(values)
        return shown(summary.mean) + (f" ± {shown(summary.sd)}" if summary.n > 1 else "")
