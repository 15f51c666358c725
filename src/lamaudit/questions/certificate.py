"""Is a lower algebraic error evidence that the model learned which frame follows which?

The twin is the constrained model, retrained on destroyed pairings.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lamaudit.core.formatting import number, percent, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, Role, ScoredCell
from lamaudit.measures.algebra.errors import ALGEBRA, PAIRING_RATIO
from lamaudit.models.objectives import objective_named
from lamaudit.pairing.pairings import PAIRINGS
from lamaudit.questions import constraint
from lamaudit.questions.algebra import CAVEATS, DEFINITIONS, Errors, described, geometric_mean
from lamaudit.questions.degeneracy import degeneracy
from lamaudit.questions.question import (
    BASELINE,
    ON_WRONG_PAIRS,
    Evidence,
    Question,
    what_would_help,
    with_effect,
    worded,
)
from lamaudit.stats.effect import Effect, Interval, as_ratio

_NOTES = {
    "refuted": "This is about the error as evidence, and says nothing of the model's worth.",
    "survives": "This certifies nothing: it invites validation on a downstream task.",
}
_NEEDS_TRAINING = (
    "A higher error on wrongly paired frames tests nothing, since the model never trained on them. "
    "The test retrains it on such pairs: one new run beside a checkpoint without the algebraic "
    "loss, from `lamaudit plan DATA --questions certificate --seeds 1 --existing unconstrained`, "
    "or every run with `lamaudit run --recipe`."
)


def verdict(
    twin_ratio: Effect,
    on_real: Effect,
    on_destroyed: Effect,
    corrected_fold: Effect | None,
    fault: str = "",
) -> tuple[str, str]:
    """The rule: the verdict and, if it is ``unresolved``, the reason.

    Args:
        twin_ratio: The logarithm of the twin's error on destroyed triples over the unconstrained
            model's on real ones, which is the paper's scoring.
        on_real: The same with both on the real triples. Destroyed triples can be harder or easier
            for any code, so the paper's scoring alone can tell two equal models apart.
        on_destroyed: The same with both on the destroyed triples.
        corrected_fold: As for ``constraint``; None without the constrained model on real pairings.
        fault: Why the constrained model's error vouches for nothing, if it does not.
    """
    if twin_ratio.decide() == "below":
        if "below" in (on_real.decide(), on_destroyed.decide()):
            return "refuted", ""
        reason = (
            "On the same frames, the retrained model is not shown to be better: wrong pairs may "
            f"just be easier. {what_would_help(on_destroyed)}"
        )
    elif on_real.decide() == "below":
        reason = (
            "On the same real frames, the retrained model still beats the one without the loss. "
            "More data would not help this survive."
        )
    elif fault:
        reason = f"{fault} More seeds or recordings would not help this survive."
    elif twin_ratio.decide() != "above":
        reason = what_would_help(twin_ratio)
    elif on_real.decide() != "above":
        reason = "On the same real frames, the retrained model is not shown to be worse. "
        reason += what_would_help(on_real)
    elif corrected_fold is None:
        reason = "To survive, it also needs the model with the loss, trained on real pairings."
    elif constraint.verdict(corrected_fold) == "raises":
        reason = "The loss raises the error on real pairings; more data would not help."
    elif constraint.verdict(corrected_fold) != "lowers":
        reason = "The loss is not shown to lower the error on real pairings. "
        reason += what_would_help(corrected_fold)
    else:
        return "survives", ""
    return "unresolved", reason


def _refutation(on_destroyed: Effect, on_real: Effect, loss: str) -> str:
    """The answer, worded by the share of the constraint's gain that the twin keeps.

    The paper's scoring leads. The two can differ widely, so "most" needs both to say so.

    Args:
        on_destroyed: The share with the twin scored on destroyed triples, as in the paper.
        on_real: The same on real ones.
        loss: The loss's name.
    """
    shares = on_destroyed, on_real
    ends = [end for share in shares for end in share.interval() or (-math.inf, math.inf)]
    opening = f"Some of the {loss}'s gain does not need the real order of frames"
    if min(ends) > 0.5:
        opening = f"Most of the {loss}'s gain does not need the real order of frames"
    elif max(ends) < 0.5:
        opening = (
            f"Most of the {loss}'s gain needs the real order of frames, but beating the "
            "model without the loss does not"
        )
    first, second = (
        f"{percent(share.mean)} (95% interval {span(share.interval(), percent)})"
        for share in shares
    )
    return (
        f"{opening}: {ON_WRONG_PAIRS}, the model keeps {first} of the gain when scored on "
        f"such pairs, as in the paper, and {second} on real ones."
    )


def _retrained(errors: Errors, detail: str) -> Finding | None:
    subject, evidence, measure = errors.subject, errors.evidence, errors.measure
    index = evidence.index
    baseline, real, twin = index.baseline(subject), *(index.own(subject, on) for on in PAIRINGS)
    twin_on_real, twin_on_destroyed = (errors.of(twin, on) for on in PAIRINGS)
    effect, on_real = (
        errors.ratio(each, errors.unconstrained) for each in (twin_on_destroyed, twin_on_real)
    )
    baseline_on_destroyed = errors.of(baseline, "destroyed")
    on_destroyed = errors.ratio(twin_on_destroyed, baseline_on_destroyed)
    if effect is None or on_real is None or on_destroyed is None:
        return None
    tables = {on: errors.by_realisation(twin, on) for on in PAIRINGS}
    effect, on_destroyed = (each.crossed(tables["destroyed"]) for each in (effect, on_destroyed))
    on_real = on_real.crossed(tables["real"])
    retrained, without, with_it = (
        geometric_mean(each, effect.by_seed)
        for each in (twin_on_destroyed, errors.unconstrained, errors.constrained)
    )
    too_high = errors.no_better_than_constant(with_it)
    fault = ""
    if found := degeneracy(evidence, baseline, real, twin):
        fault = f"A compared code {'is degenerate' if found.is_shown else 'may have collapsed'}."
    outcome, reason = verdict(
        effect, on_real, on_destroyed, errors.corrected_fold, too_high or fault
    )
    # Where wrong pairs are easier for the model without the loss too, that is no gain of the twin.
    are_easier = on_destroyed.mean > effect.mean
    share = errors.share_kept(twin_on_destroyed, baseline_on_destroyed if are_easier else None)
    share_on_real = errors.share_kept(twin_on_real)
    if share and share_on_real and (whole := errors.corrected_fold):
        share = share.crossed(tables["destroyed"] / whole.mean)
        share_on_real = share_on_real.crossed(tables["real"] / whole.mean)

    levels = (
        "trained and scored on wrongly paired frames, the model has an additivity error of "
        f"{number(retrained)}, or "
        f"{number(as_ratio(effect.mean))} times the {number(without)} of the model without the "
        f"{errors.loss}"
    )
    opening = {
        "refuted": f"Beating the model without the {errors.loss} needs no real order of frames",
        "survives": "The lower error was not reached without the real order of frames",
        "unresolved": "It is open whether a lower error needs the real order of frames",
    }[outcome]
    sentences = [f"{opening}: {levels}."]
    if outcome == "refuted" and share and share_on_real:
        scale = "Those shares are of the fall in the error's logarithm."
        sentences = [_refutation(share, share_on_real, errors.loss), scale, f"When {levels}."]
    ratio_on_real = number(as_ratio(on_real.mean))
    sentences.append(f"With both scored on real frames, that ratio is {ratio_on_real}.")
    if not math.isnan(with_it):
        sentences.append(
            f"Trained on the real order, the model reaches {number(with_it)}; the retrained one "
            f"has {number(retrained / with_it)} times that error."
        )
    means = [arm.mean(measure, effect.by_seed) for arm in (twin, baseline, real)]
    finding = Finding(
        QUESTION.name,
        outcome,
        subject.columns(measure),
        evidence.name(subject, detail),
        **worded(*sentences, too_high),
        note=f"{_NOTES.get(outcome, reason)} {CAVEATS.get(measure, '')}".strip(),
        estimate_name="error ratio (constrained on destroyed / unconstrained on real)",
        details={
            "constrained_destroyed": means[0],
            "unconstrained": means[1],
            "constrained": None if math.isnan(means[2]) else means[2],
            "ratio_on_real": described(on_real, ratio=True),
            "ratio_on_destroyed": described(on_destroyed, ratio=True),
            "share_kept": described(share),
            "share_kept_on_real": described(share_on_real),
        },
    )
    return with_effect(finding, effect, ratio=True)


def _interval(cell: ScoredCell, measure: str, scored_on: str = "") -> Interval | None:
    row = cell.row(measure, scored_on)
    return None if row is None or row.low is None or row.high is None else (row.low, row.high)


def _as_given(subject: Subject, evidence: Evidence) -> Finding:
    """The errors of a model that was not retrained. They earn no verdict."""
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
        **worded(
            f"The additivity error is {real} on real frames and {destroyed} on wrongly paired "
            "ones.",
            levels and f"Codes built by hand score: {levels}.",
        ),
        note=_NEEDS_TRAINING,
        estimate=cell.value(PAIRING_RATIO),
        estimate_name="error ratio (destroyed / real pairings, same model)",
        interval=_interval(cell, PAIRING_RATIO),
        recording_interval=_interval(cell, PAIRING_RATIO),
        details=errors,
    )


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if subject.role is Role.GIVEN:
        yield _as_given(subject, evidence)
    elif objective_named(subject.objective).constrained:
        # Reversibility reads no third frame, so it has no certificate to test (Proposition 2).
        for measure, detail in DEFINITIONS.items():
            if finding := _retrained(Errors(measure, subject, evidence), detail):
                yield finding


QUESTION: Question = Question(
    name="certificate",
    asks="Is a lower algebraic error evidence that the model learned which frame follows which?",
    topic="whether a lower algebraic error needs the real order of frames",
    measures=(ALGEBRA,),
    arms=lambda objective: (
        [BASELINE, (objective.name, "destroyed")] if objective.constrained else []
    ),
    answer=_answer,
    is_ratio=True,
    claims={
        "refuted": "Beating the model without the algebraic loss is not evidence of succession "
        "here, since training on wrongly paired frames also does. Quote the share of the gain "
        "that it keeps, under both scorings. This says nothing of the model's worth.",
        "survives": "The lower error is not reached by training on wrongly paired frames. This "
        "invites downstream validation and certifies nothing.",
    },
    needs_a_code=True,
)
