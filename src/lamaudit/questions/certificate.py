"""Can the low error be read as evidence of succession?"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lamaudit.core.formatting import number, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.measures.algebra import ALGEBRA, PAIRING_RATIO
from lamaudit.models.objectives import objective_named
from lamaudit.pairing.pairings import PAIRINGS
from lamaudit.questions import constraint
from lamaudit.questions.algebra import DEFINITIONS, error_ratio, flag_degenerate
from lamaudit.questions.question import BASELINE, Evidence, Question, what_would_help, with_effect
from lamaudit.questions.warnings import degeneracy
from lamaudit.stats.effect import Effect, Interval

_OPENINGS = {
    "refuted": "The low error is no evidence that the code learned which frame follows which.",
    "survives": "The low error was not reached without the real order.",
    "unresolved": "It is open whether the low error needs the real order.",
}
_NOTES = {
    "refuted": "This is about the error as evidence, and says nothing of the model's worth.",
    "survives": "This certifies nothing: it invites validation on a downstream task.",
}
_NEEDS_TRAINING = (
    "A higher error on destroyed pairings tests nothing, since the model never trained on them. "
    "The test retrains it on destroyed pairings: one new run beside an unconstrained checkpoint, "
    "from `lamaudit plan DATA --questions certificate --seeds 1 --existing unconstrained`, or "
    "every arm with `lamaudit run --recipe`."
)


def verdict(twin_ratio: Effect, corrected_fold: Effect | None, degenerate: bool) -> str:
    """The rule.

    Args:
        twin_ratio: The logarithm of the twin's error over the unconstrained model's.
        corrected_fold: As for ``constraint``; None without the constrained model on real pairings.
        degenerate: Whether any of the three arms has a degenerate code.
    """
    if twin_ratio.decide() == "below":
        return "refuted"
    lowers = corrected_fold is not None and constraint.verdict(corrected_fold) == "lowers"
    survives = twin_ratio.decide() == "above" and lowers and not degenerate
    return "survives" if survives else "unresolved"


def _why_unresolved(twin_ratio: Effect, corrected_fold: Effect | None, fault: str | None) -> str:
    if twin_ratio.decide() != "above":
        return what_would_help(twin_ratio)
    if corrected_fold is None:
        return "To survive, it also needs the constrained model trained on real pairings."
    if constraint.verdict(corrected_fold) == "raises":
        return "But the constraint raises the error on real pairings; more data would not help."
    if constraint.verdict(corrected_fold) != "lowers":
        unshown = "But the constraint is not shown to lower the error on real pairings."
        return f"{unshown} {what_would_help(corrected_fold)}"
    return f"But a code is degenerate ({fault}); more seeds or recordings would not help."


def _retrained(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    index = evidence.index
    baseline, real, twin = index.baseline(subject), *(index.own(subject, on) for on in PAIRINGS)
    fault = degeneracy(evidence, baseline, real, twin)
    # Reversibility reads no third frame, so it has no certificate to test (Proposition 2).
    for measure, detail in DEFINITIONS.items():
        if (effect := error_ratio(twin, baseline, measure, subject, evidence)) is None:
            return
        corrected_fold = error_ratio(baseline, real, measure, subject, evidence)
        outcome = verdict(effect, corrected_fold, fault is not None)
        destroyed, without, with_it = (
            arm.mean(measure, effect.by_seed) for arm in (twin, baseline, real)
        )
        side = {"below": "still below", "above": "above"}.get(effect.decide(), "against")
        finding = Finding(
            QUESTION.name,
            outcome,
            subject.columns(measure),
            evidence.name(subject, detail),
            f"{_OPENINGS[outcome]} Retrained on destroyed pairings, the constrained model reaches "
            f"{number(destroyed)}, {side} the {number(without)} of the unconstrained model on real "
            "pairings.",
            note=_NOTES.get(outcome) or _why_unresolved(effect, corrected_fold, fault),
            estimate_name="error ratio (constrained on destroyed / unconstrained on real)",
            details={
                "constrained_destroyed": destroyed,
                "unconstrained": without,
                "constrained": None if math.isnan(with_it) else with_it,
            },
        )
        if outcome == "refuted":
            finding = flag_degenerate(finding, evidence, baseline, twin)
        yield with_effect(finding, effect, ratio=True)


def _interval(cell: ScoredCell, measure: str, scored_on: str = "") -> Interval | None:
    low, high = (cell.value(f"{measure}_{end}", scored_on) for end in ("low", "high"))
    return None if low is None or high is None else (low, high)


def _as_given(subject: Subject, evidence: Evidence) -> Finding:
    """The errors of a model that was not retrained, which earn no verdict."""
    (cell,) = evidence.index.own(subject).every_cell()
    errors = {pairing: cell.value("additivity", pairing) for pairing in PAIRINGS}
    real, destroyed = (
        f"{number(errors[pairing])} ({span(_interval(cell, 'additivity', pairing))})"
        for pairing in PAIRINGS
    )
    levels = ", ".join(
        f"{each.key.family.replace('-', ' ')} {number(each.value('additivity', 'real'))}"
        for each in evidence.hand_built
    )
    return Finding(
        QUESTION.name,
        "not-tested",
        subject.columns("additivity"),
        evidence.name(subject),
        f"The additivity error is {real} on real pairings and {destroyed} on destroyed ones."
        + (f" Codes built by hand score: {levels}." if levels else ""),
        note=_NEEDS_TRAINING,
        estimate=cell.value(PAIRING_RATIO),
        estimate_name="error ratio (destroyed / real pairings, same model)",
        interval=_interval(cell, PAIRING_RATIO),
        recording_interval=_interval(cell, PAIRING_RATIO),
        details=errors,
    )


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if subject.objective == "given":
        yield _as_given(subject, evidence)
    elif objective_named(subject.objective).constrained:
        yield from _retrained(subject, evidence)


QUESTION: Question = Question(
    name="certificate",
    asks="Can the low error be read as evidence of succession?",
    topic="whether a low algebraic error needs the real order of frames",
    measures=(ALGEBRA,),
    arms=lambda objective: (
        [BASELINE, (objective.name, "destroyed")] if objective.constrained else []
    ),
    answer=_answer,
    claims={
        "refuted": "The low error is not evidence of succession here, since training on destroyed "
        "pairings also beats the baseline. This says nothing of the model's worth.",
        "survives": "The low error is not reached without the true pairing. This invites "
        "downstream validation and certifies nothing.",
    },
)
