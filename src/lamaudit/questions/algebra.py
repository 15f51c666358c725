"""The ``constraint`` and ``certificate`` findings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from lamaudit.audit.scoring import Scored
from lamaudit.core.formatting import fold, number, percent
from lamaudit.core.results import Finding
from lamaudit.questions.contrasts import Arm, Contrast, Resampling, contrast, log_error
from lamaudit.questions.degeneracy import DEGENERATE, faults
from lamaudit.questions.subjects import Subject, arm_mean
from lamaudit.questions.wording import what_would_help, with_contrast

DEFINITIONS = {
    "additivity": "",
    "additivity_expectation": "ALAM's expectation",
    "additivity_ratio": "AC-LAM's ratio of expectations",
}
_MEASURES = {**DEFINITIONS, "reversibility": "reversibility"}
_ABOUT_EVIDENCE = "This is about the error as evidence, and says nothing of the model's worth."


def folds(untrained: float, unconstrained: float, constrained: float) -> dict[str, float | None]:
    """Eq. (4): ``E_rand / E_alg``, and the share ``(E_rec - E_alg) / (E_rand - E_alg)``."""
    reduction = untrained - constrained
    return {
        "raw_fold": untrained / constrained if constrained else None,
        "share": (unconstrained - constrained) / reduction if reduction > 0 else None,
    }


@dataclass
class _Case:
    """One constrained objective of a subject, under one definition of the error."""

    subject: Subject
    objective: str
    variant: str
    measure: str
    resampling: Resampling
    features: Scored | None

    def __post_init__(self) -> None:
        arm = self.subject.arm
        self.baseline = arm("unconstrained", "real", self.variant)
        self.real = arm(self.objective, "real", self.variant)
        self.twin = arm(self.objective, "destroyed", self.variant)
        self._statistic = cache(log_error(self.resampling, self.measure))
        self.gain = self._against(self.baseline, self.real)
        self.error = self.measure.partition("_")[0]

    def _against(self, one: Arm, other: Arm) -> Contrast | None:
        return contrast(one, other, self._statistic, self.resampling.groups)

    def _finding(self, question: str, verdict: str, summary: str, **rest: object) -> Finding:
        key = self.subject.columns(self.objective, self.variant, self.measure)
        name = self.subject.describe(self.objective, self.variant, _MEASURES[self.measure])
        return Finding(question, verdict, key, name, summary, **rest)  # type: ignore[arg-type]

    def _degenerate(self, *arms: Arm) -> str | None:
        cells = (cell for arm in arms for of_seed in arm.values() for cell in of_seed)
        found = (faults(cell, self.features) for cell in cells)
        return next((each[code] for each in found for code in DEGENERATE if code in each), None)

    def _flagged(self, finding: Finding, *arms: Arm) -> Finding:
        if not (fault := self._degenerate(*arms)):
            return finding
        caveat = f"A compared code is degenerate in at least one seed: {fault}."
        details = {**finding.details, "degenerate": caveat}
        return replace(finding, note=f"{finding.note} {caveat}".strip(), details=details)

    def constraint(self) -> Finding | None:
        if (gain := self.gain) is None:
            return None
        arms = (self.subject.arm("untrained", variant=self.variant), self.baseline, self.real)
        rand, rec, alg = (arm_mean(arm, gain.seeds, self.measure) for arm in arms)
        assert rec is not None and alg is not None
        details = {"untrained": rand, "unconstrained": rec, "constrained": alg}
        details |= {"raw_fold": None, "share": None} if rand is None else folds(rand, rec, alg)
        verdict = {"above": "lowers", "below": "raises"}.get(gain.decision(), "unresolved")
        opening = f"The algebraic loss {verdict} the {self.error} error"
        if verdict == "unresolved":
            opening = f"It is open whether the algebraic loss changes the {self.error} error"
        summary = f"{opening}: {number(rec)} without it, {number(alg)} with it."
        if verdict == "lowers" and details["share"] is not None and rand is not None and rec < rand:
            summary += (
                f" Against an untrained model ({number(rand)}) the fall looks like "
                f"{fold(details['raw_fold'])}, but the loss accounts for "
                f"{percent(details['share'])} of it, and training alone for the rest."
            )
        note = what_would_help(gain) if verdict == "unresolved" else ""
        name = "corrected fold (unconstrained / constrained)"
        finding = self._finding(
            "constraint", verdict, summary, note=note, estimate_name=name, details=details
        )
        return with_contrast(self._flagged(finding, self.baseline, self.real), gain, True)

    def _why_it_cannot_survive(self) -> str | None:
        if self.gain is None:
            return "To survive, it also needs the constrained model trained on real pairings."
        if self.gain.decision() == "below":
            return "But the constraint raises the error on real pairings; more data would not help."
        if self.gain.decision() != "above":
            unshown = "But the constraint is not shown to lower the error on real pairings."
            return f"{unshown} {what_would_help(self.gain)}"
        if fault := self._degenerate(self.baseline, self.real, self.twin):
            return f"But a code is degenerate ({fault}); more seeds or recordings would not help."
        return None

    def certificate(self) -> Finding | None:
        if (found := self._against(self.twin, self.baseline)) is None:
            return None
        twin, rec, alg = (
            arm_mean(arm, found.seeds, self.measure)
            for arm in (self.twin, self.baseline, self.real)
        )
        decision = found.decision()
        side = {"below": "still below", "above": "above"}.get(decision, "against")
        numbers = (
            f"Retrained on destroyed pairings, the constrained model reaches {number(twin)}, "
            f"{side} the {number(rec)} of the unconstrained model on real pairings."
        )
        verdict, opening = "unresolved", "It is open whether the low error needs the real order."
        if decision == "below":
            verdict, note = "refuted", _ABOUT_EVIDENCE
            opening = (
                "The low error is no evidence that the code learned which frame follows which."
            )
        elif decision != "above":
            note = what_would_help(found)
        elif obstacle := self._why_it_cannot_survive():
            note = obstacle
        else:
            verdict, opening = "survives", "The low error was not reached without the real order."
            note = "This certifies nothing: it invites validation on a downstream task."
        finding = self._finding(
            "certificate",
            verdict,
            f"{opening} {numbers}",
            note=note,
            estimate_name="error ratio (constrained on destroyed / unconstrained on real)",
            details={"constrained_destroyed": twin, "unconstrained": rec, "constrained": alg},
        )
        if verdict == "refuted":
            finding = self._flagged(finding, self.baseline, self.twin)
        return with_contrast(finding, found, logarithms=True)


def algebra_findings(
    subject: Subject, objective: str, variant: str, resampling: Resampling, features: Scored | None
) -> Iterator[Finding]:
    """Both questions under each definition of the error, Eq. (1)'s additivity first."""
    for measure in _MEASURES:
        case = _Case(subject, objective, variant, measure, resampling, features)
        # Reversibility reads no third frame, so it has no certificate to test (Proposition 2).
        for finding in (case.constraint(), case.certificate() if measure in DEFINITIONS else None):
            if finding is not None:
                yield finding
