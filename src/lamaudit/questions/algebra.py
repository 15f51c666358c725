"""What ``constraint`` and ``certificate`` share: comparing the arms' algebraic errors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import number
from lamaudit.core.index import Arm, Subject
from lamaudit.measures.algebra.errors import log_error
from lamaudit.models.objectives import objective_named
from lamaudit.questions.question import Evidence, by_seed, complete_rows, paired
from lamaudit.stats.effect import Effect, as_ratio

DEFINITIONS = {
    "additivity": "",
    "additivity_expectation": "ALAM's expectation",
    "additivity_ratio": "AC-LAM's ratio of expectations",
}
"""The published definitions of the additivity error, in words. The paper's comes first."""

CAVEATS = {"additivity_expectation": "This definition also falls when the code merely shrinks."}
"""What every finding under a definition has to say."""

CONSTANT_ERRORS = {"additivity": 1, "additivity_ratio": 1, "reversibility": 2}
"""What a constant code scores, under the definitions that do not depend on the code's scale."""

LogErrors = dict[str, Floats]
"""For each seed, the logarithm of an error on the test triples and in each resample of them."""


@dataclass(frozen=True, eq=False)
class Errors:
    """One algebraic error of a subject's arms."""

    measure: str
    subject: Subject
    evidence: Evidence

    @property
    def loss(self) -> str:
        """The name of the subject's loss, after "the"."""
        return objective_named(self.subject.objective).loss_name

    def of(self, arm: Arm, scored_on: str = "real") -> LogErrors:
        """An arm's errors on the real or the destroyed test triples."""
        resampling = self.evidence.resampling(self.subject, "triples")
        return by_seed(
            arm, lambda cell: log_error(resampling, cell.scores, self.measure, scored_on)
        )

    def by_realisation(self, twin: Arm, scored_on: str) -> Floats:
        """(seeds, realisations) logarithms of its errors, in the seeds that lack no realisation."""
        resampling = self.evidence.resampling(self.subject, "triples")
        return complete_rows(
            [log_error(resampling, cell.scores, self.measure, scored_on)[0] for cell in cells]
            for cells in twin.cells.values()
        )

    @cached_property
    def unconstrained(self) -> LogErrors:
        return self.of(self.evidence.index.baseline(self.subject))

    @cached_property
    def constrained(self) -> LogErrors:
        return self.of(self.evidence.index.own(self.subject))

    def ratio(self, one: LogErrors, other: LogErrors) -> Effect | None:
        """The logarithm of one error over another; None if they share no seed."""
        return paired(one, other, self.evidence.resampling(self.subject, "triples"))

    @cached_property
    def corrected_fold(self) -> Effect | None:
        """The logarithm of the unconstrained error over the constrained one."""
        return self.ratio(self.unconstrained, self.constrained)

    @cached_property
    def decoded_fold(self) -> Effect | None:
        """The corrected fold of Eq. (1) on dec(z); None for a model without a decoder."""
        index, measure = self.evidence.index, f"{self.measure}_decoded"
        arms = index.baseline(self.subject), index.own(self.subject)
        if any(f"{measure}.real" not in c.scores.items for arm in arms for c in arm.every_cell()):
            return None
        return Errors(measure, self.subject, self.evidence).corrected_fold

    def share_kept(self, twin: LogErrors, baseline: LogErrors | None = None) -> Effect | None:
        """``log(E_rec / E_twin) / log(E_rec / E_alg)``: the twin's share of the constraint's gain.

        Its uncertainty is by the delta method, so it is None unless the gain is shown to exist.

        Args:
            baseline: Takes the place of E_rec in the numerator.
        """
        without, with_it = self.unconstrained, self.constrained
        seeds = [seed for seed in twin if seed in without and seed in with_it]
        whole = self.ratio({seed: without[seed] for seed in seeds}, with_it)
        if whole is None or whole.decide() != "above":
            return None
        kept = {seed: (baseline or without)[seed] - twin[seed] for seed in seeds}
        share = np.mean([values[0] for values in kept.values()]) / whole.mean
        linearised = {
            seed: share + (kept[seed] - share * (without[seed] - with_it[seed])) / whole.mean
            for seed in seeds
        }
        return self.evidence.resampling(self.subject, "triples").effect(linearised)

    def no_better_than_constant(self, error: float) -> str:
        """A sentence, if this error of the constrained model is as high as a constant code's."""
        level = CONSTANT_ERRORS.get(self.measure, math.inf)
        if not error >= 0.99 * level:
            return ""
        return (
            f"An error of {number(error)} is no better than that of a code that never changes, "
            f"which scores {level}."
        )


def described(effect: Effect | None, *, ratio: bool = False) -> dict[str, Any] | None:
    """An effect's estimate and interval, for the ``details`` of a finding."""
    if effect is None:
        return None
    fields = effect.finding_fields(ratio=ratio)
    return {name: fields[name] for name in ("estimate", "interval")}


def geometric_mean(errors: LogErrors, seeds: Iterable[str]) -> float:
    """The error over these seeds; NaN if one is missing. Ratios of these are the estimates."""
    logarithms = [errors[seed][0] if seed in errors else math.nan for seed in seeds]
    return as_ratio(float(np.mean(logarithms)))
