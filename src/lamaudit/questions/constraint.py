"""Does the algebraic loss lower the error beyond what training alone does?"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lamaudit.core.formatting import fold, number, percent
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.algebra import ALGEBRA
from lamaudit.models.objectives import objective_named
from lamaudit.questions.algebra import DEFINITIONS, error_ratio, flag_degenerate
from lamaudit.questions.question import (
    BASELINE,
    HOW_TO_RETRAIN,
    UNTRAINED,
    Evidence,
    Question,
    what_would_help,
    with_effect,
)
from lamaudit.stats.effect import Effect

_MEASURES = {**DEFINITIONS, "reversibility": "reversibility"}
_NEEDS_TRAINING = (
    f"It needs the model trained with and without the algebraic loss. {HOW_TO_RETRAIN}"
)


def verdict(corrected_fold: Effect) -> str:
    """The rule, from the logarithm of the unconstrained error over the constrained one."""
    return {"above": "lowers", "below": "raises"}.get(corrected_fold.decide(), "unresolved")


def _levels(untrained: float, unconstrained: float, constrained: float) -> dict[str, float | None]:
    """The errors, and Eq. (4): the raw fold, and the loss's share of the whole reduction."""
    reduction, known = untrained - constrained, not math.isnan(untrained)
    return {
        "untrained": untrained if known else None,
        "unconstrained": unconstrained,
        "constrained": constrained,
        "raw_fold": untrained / constrained if known and constrained else None,
        "share": (unconstrained - constrained) / reduction if reduction > 0 else None,
    }


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not objective_named(subject.objective).constrained:
        return
    index = evidence.index
    baseline, real = index.baseline(subject), index.own(subject)
    for measure, detail in _MEASURES.items():
        if (effect := error_ratio(baseline, real, measure, subject, evidence)) is None:
            return
        untrained, without, with_it = (
            arm.mean(measure, effect.by_seed) for arm in (index.untrained(subject), baseline, real)
        )
        outcome, levels = verdict(effect), _levels(untrained, without, with_it)
        error = measure.partition("_")[0]
        opening = f"The algebraic loss {outcome} the {error} error"
        if outcome == "unresolved":
            opening = f"It is open whether the algebraic loss changes the {error} error"
        summary = f"{opening}: {number(without)} without it, {number(with_it)} with it."
        if outcome == "lowers" and levels["share"] is not None and without < untrained:
            summary += (
                f" Against an untrained model ({number(untrained)}) the fall looks like "
                f"{fold(levels['raw_fold'])}, but the loss accounts for "
                f"{percent(levels['share'])} of it, and training alone for the rest."
            )
        finding = Finding(
            QUESTION.name,
            outcome,
            subject.columns(measure),
            evidence.name(subject, detail),
            summary,
            note=what_would_help(effect) if outcome == "unresolved" else "",
            estimate_name="corrected fold (unconstrained / constrained)",
            details=levels,
        )
        yield with_effect(flag_degenerate(finding, evidence, baseline, real), effect, ratio=True)


QUESTION: Question = Question(
    name="constraint",
    asks="Does the algebraic loss lower the error beyond what training alone does?",
    topic="whether an algebraic loss lowers the error",
    measures=(ALGEBRA,),
    arms=lambda objective: (
        [UNTRAINED, BASELINE, (objective.name, "real")] if objective.constrained else []
    ),
    answer=_answer,
    claims={
        "lowers": "The algebraic loss lowers the error beyond what training alone does. Quote the "
        "corrected fold, with its decoder family and error definition.",
        "raises": "The algebraic loss raises the error above the trained counterpart's.",
    },
    obstacle=lambda evidence: _NEEDS_TRAINING if evidence.is_of_given_models else None,
)
