"""Does the algebraic loss lower the error beyond what training alone does?"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lamaudit.core.formatting import number, percent, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.algebra.errors import ALGEBRA
from lamaudit.models.objectives import objective_named
from lamaudit.questions.algebra import CAVEATS, DEFINITIONS, Errors, described, geometric_mean
from lamaudit.questions.question import (
    BASELINE,
    HOW_TO_RETRAIN,
    UNTRAINED,
    Evidence,
    Question,
    what_would_help,
    with_effect,
    worded,
)
from lamaudit.stats.effect import Effect, as_ratio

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


def _factor(effect: Effect, sign: int) -> str:
    """A fold with its interval; upside down, if the sign is negative."""
    ends = sorted(as_ratio(sign * end) for end in effect.interval() or ())
    return number(as_ratio(sign * effect.mean)) + (f" (95% interval {span(ends)})" if ends else "")


def _sentences(errors: Errors, effect: Effect) -> Iterator[str]:
    """The finding in words. Errors are geometric means, so that the factors follow from them."""
    untrained = errors.of(errors.evidence.index.untrained(errors.subject))
    before, without, with_it = (
        geometric_mean(arm, effect.by_seed)
        for arm in (untrained, errors.unconstrained, errors.constrained)
    )
    outcome, error = verdict(effect), errors.measure.partition("_")[0]
    sign = -1 if outcome == "raises" else 1
    factor = _factor(effect, sign)
    text = (
        f"The {errors.loss} {outcome} the {error} error by a factor of {factor}: from "
        f"{number(without)} for the same model trained without it, to {number(with_it)}"
    )
    if outcome == "unresolved":
        text = (
            f"It is open whether the {errors.loss} changes the {error} error: it is "
            f"{number(without)} without the loss and {number(with_it)} with it, a ratio of "
            f"{factor}"
        )
    if decoded := errors.decoded_fold:
        text += f"; once the code is decoded, the factor is {_factor(decoded, sign)}"
    yield f"{text}."
    levels = _levels(before, without, with_it)
    if outcome == "lowers" and levels["share"] is not None and without < before:
        yield (
            f"Against an untrained model ({number(before)}) the factor would be "
            f"{number(levels['raw_fold'])}, but the loss accounts for {percent(levels['share'])} "
            "of that fall, and training alone for the rest."
        )
    yield errors.no_better_than_constant(with_it)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not objective_named(subject.objective).constrained:
        return
    index = evidence.index
    arms = index.untrained(subject), index.baseline(subject), index.own(subject)
    for measure, detail in _MEASURES.items():
        errors = Errors(measure, subject, evidence)
        if (effect := errors.corrected_fold) is None:
            return
        outcome = verdict(effect)
        note = what_would_help(effect) if outcome == "unresolved" else ""
        note = f"{note} {CAVEATS.get(measure, '')}".strip()
        finding = Finding(
            QUESTION.name,
            outcome,
            subject.columns(measure),
            evidence.name(subject, detail),
            **worded(*_sentences(errors, effect)),
            note=note,
            estimate_name="corrected fold (unconstrained / constrained)",
            details={
                **_levels(*(arm.mean(measure, effect.by_seed) for arm in arms)),
                "decoded_fold": described(errors.decoded_fold, ratio=True),
            },
        )
        yield with_effect(finding, effect, ratio=True)


QUESTION: Question = Question(
    name="constraint",
    asks="Does the algebraic loss lower the error beyond what training alone does?",
    topic="whether an algebraic loss lowers the error",
    measures=(ALGEBRA,),
    arms=lambda objective: (
        [UNTRAINED, BASELINE, (objective.name, "real")] if objective.constrained else []
    ),
    answer=_answer,
    is_ratio=True,
    claims={
        "lowers": "The algebraic loss lowers the error beyond what training alone does. Quote the "
        "corrected fold (the factor against the model trained without the loss), with the decoder "
        "and the error's definition, and beside it the fold on the decoded code, if there is one.",
        "raises": "The algebraic loss raises the error above that of the model trained without it.",
    },
    obstacle=lambda evidence: _NEEDS_TRAINING if evidence.is_of_given_models else None,
    needs_a_code=True,
)
