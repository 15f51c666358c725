"""Does the constraint change what the code says about the action?

The verdict is on what the code adds to the source frame, with every action dimension scaled to unit
variance. The paper's score, from the code alone and in raw units, also rewards a code for carrying
the pose, and can rest on one large dimension. It is shown beside the verdict.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import decimals, number, signed, span
from lamaudit.core.index import Arm, Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.measures.content.action_content import LINEAR
from lamaudit.measures.content.probes import (
    LINEAR_SOURCE,
    LINEAR_WITH_SOURCE,
    LINEAR_WITHOUT_TARGET,
    POSE_PROBE,
    PROBE,
    PROBE_UNITS,
)
from lamaudit.measures.content.readings import ProbeData
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.measure import once_per_data
from lamaudit.models.objectives import OBJECTIVES, TREATMENTS
from lamaudit.questions.question import (
    BASELINE,
    HOW_TO_RETRAIN,
    Evidence,
    Question,
    compare,
    what_would_help,
    with_effect,
    worded,
)
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Effect, Interval, decision

_RANK_FACTOR = 1.5
_NEEDS_TRAINING = f"It needs a model trained without the algebraic loss. {HOW_TO_RETRAIN}"


def verdict(
    change: Effect, margin: float, larger_gain: float = math.inf, corrected: Effect | None = None
) -> str:
    """The rule, from the gain over the source with the treatment, minus that without it.

    Args:
        larger_gain: That of the better arm. If it is within the margin, so is the loss of all that
            a code tells, and ``level`` could not have failed.
        corrected: The change if each code got back what its width can cost a fit. That is a bias
            against the wider code, so a verdict must hold with and without it.
    """
    both = change, corrected or change
    p = max(one.p() for one in both) if both[0].mean * both[1].mean > 0 else 1.0
    found = decision(change.mean, p, max(one.equivalence_p(margin) for one in both))
    if found == "level" and larger_gain <= margin:
        return "unresolved"
    return {"above": "raises", "below": "lowers"}.get(found, found)


def _probe_score(resampling: Resampling, measure: str, cell: ScoredCell) -> Floats:
    return replace(HEADLINES[LINEAR], name=measure).resampled(cell.scores, resampling)


def _without_cost_of_width(resampling: Resampling, measure: str, cell: ScoredCell) -> Floats:
    probe = replace(HEADLINES[LINEAR], name=measure)
    return probe.resampled(cell.scores, resampling, as_found=True) + probe.missed(cell.scores)


def _spanning(one: Interval | None, other: Interval | None) -> Interval | None:
    return one and other and (min(one[0], other[0]), max(one[1], other[1]))


def _all_have(arms: tuple[Arm, Arm], measure: str) -> bool:
    return all(measure in cell.scores.items for arm in arms for cell in arm.every_cell())


def _is_from_the_target(arms: tuple[Arm, Arm], resampling: Resampling, outcome: str) -> bool | None:
    """Whether the verdict holds for what z(a, b) adds to z(a, a); None if that was not measured.

    The source is read linearly, so a code gains by a nonlinear function of it. So does z(a, a).
    """
    if not _all_have(arms, LINEAR_WITHOUT_TARGET):
        return None

    def gain(cell: ScoredCell) -> Floats:
        with_target = _probe_score(resampling, LINEAR_WITH_SOURCE["code"], cell)
        return with_target - _probe_score(resampling, LINEAR_WITHOUT_TARGET, cell)

    change = compare(*arms, gain, resampling)
    return change is not None and verdict(change, 0) == outcome


def _unlike_sizes(treated: Arm, baseline: Arm, level: str) -> str:
    """A sentence, if the two arms' codes or states differ in width or clearly in rank."""
    part = "code" if level == "code" else "state"
    (width, other_width), (rank, other_rank) = (
        [arm.mean(f"{part}_{size}") for arm in (treated, baseline)]
        for size in ("width", "effective_rank")
    )
    if width == other_width and max(rank, other_rank) <= _RANK_FACTOR * min(rank, other_rank):
        return ""
    return (
        f"The two {part}s differ in size, which can itself change what a probe reads: width "
        f"{width:.0f} and effective rank {number(rank)} with it, against {other_width:.0f} and "
        f"{number(other_rank)} without."
    )


def _finding(
    subject: Subject,
    evidence: Evidence,
    arms: tuple[Arm, Arm],
    treatment: str,
    probe: str,
    level: str,
) -> Finding | None:
    """The treated arm against its baseline, for one probe of the ``code`` or of the ``states``."""
    deciding, unit = LINEAR_WITH_SOURCE[level], PROBE_UNITS[probe]
    if not _all_have(arms, f"{probe}_{level}"):
        return None
    resampling = evidence.resampling(subject, "probed")
    effect, corrected = (
        compare(*arms, partial(score, resampling, deciding), resampling)
        for score in (_probe_score, _without_cost_of_width)
    )
    if effect is None or corrected is None:
        return None
    seeds, margin = effect.by_seed, evidence.settings.action_margin
    source = arms[0].mean(LINEAR_SOURCE, seeds)
    gain, gain_without = (arm.mean(deciding, seeds) - source for arm in arms)
    # The change is rounded by itself, so that it stays inside its interval; the gains add up to it.
    shown = round(gain_without, 3) + round(gain - gain_without, 3)
    alone, alone_without = (arm.mean(f"{probe}_{level}", seeds) for arm in arms)

    outcome = verdict(effect, margin, max(gain, gain_without), corrected)
    is_change = outcome in ("raises", "lowers") and level == "code"
    is_from_the_target = _is_from_the_target(arms, resampling, outcome) if is_change else True
    if not is_from_the_target:
        outcome = "unresolved"
    told = "action" if probe == "action_r2" else "label"
    what = f"what the {level} {'tells' if level == 'code' else 'tell'} of the {told}"
    opening = {
        "level": f"{treatment.capitalize()} makes no difference above {margin:g} to {what}",
        "unresolved": f"It is open whether {treatment} changes {what}",
    }.get(outcome, f"{treatment.capitalize()} {outcome} {what}")
    change = signed(gain - gain_without)
    if interval := _spanning(effect.interval(), corrected.interval()):
        change += f", 95% interval {span(interval, signed)}"
    sizes = _unlike_sizes(*arms, level)
    # The sum is of the rounded parts, so that the three numbers add up as they are shown.
    both = round(source, 3) + round(shown, 3)
    wording = worded(
        f"{opening}: a linear probe's gain in {unit} over the first frame alone is "
        f"{decimals(gain_without)} without it and {decimals(shown)} with it ({change}).",
        f"With it, the probe has {unit} {decimals(source)} from the first frame alone, and "
        f"{decimals(both)} with the {level} as well. From the {level} alone"
        f"{', in raw units' * (told == 'action')}, as in the paper, it has "
        f"{decimals(alone_without)} without and {decimals(alone)} with; that score also counts the "
        "pose.",
        sizes,
    )
    note = what_would_help(effect) if outcome == "unresolved" else ""
    if outcome == "unresolved" and verdict(effect, margin) != outcome:
        note = "The change may be only what width costs a fit: more training pairs would help."
    if outcome == "unresolved" and max(gain, gain_without) <= margin:
        note = (
            f"Neither model adds more than the margin of {margin:g} to the first frame, so even "
            "losing all of that would lie within it. If the actions are absolute positions or "
            "have outliers, relative or cleaned ones would help; so may a smaller --action-margin."
        )
    if outcome in ("raises", "lowers") and abs(effect.mean) < margin:
        note = f"The change is consistent, but may be within the margin of {margin:g}."
    if is_from_the_target is False:
        note = (
            "The change is not shown once each code of the first frame with itself is given, so "
            "it may come from the pose alone."
        )
    elif is_from_the_target is None:
        note = "The change may come from the pose alone: the codes lack the still frames to tell."
    finding = Finding(
        QUESTION.name,
        outcome,
        subject.columns(f"{probe}_{level}"),
        evidence.name(subject, "" if level == "code" else "from the states"),
        **wording,
        note=note,
        estimate_name=f"change in the gain in {unit} over the source, from the {level}",
        details={
            "with": alone,
            "without": alone_without,
            "source": arms[0].mean(f"{probe}_source", seeds),
            "gain_with": gain,
            "gain_without": gain_without,
            "margin": margin,
            "sizes_differ": bool(sizes),
        },
    )
    return replace(with_effect(finding, effect), interval=interval)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    """From the code, then from the states. Both arms are anchored, if both were trained."""
    if subject.objective not in TREATMENTS:
        return
    index, objective = evidence.index, OBJECTIVES[subject.objective]
    treatment = objective.treatment
    baseline = index.baseline(subject, objective=objective.baseline)
    if not baseline:
        baseline = index.baseline(subject)
        treatment += f" with {OBJECTIVES[objective.baseline].treatment}"
    arms = index.own(subject), baseline
    for probe in PROBE_UNITS:
        # A fixed state is the same in every arm, so there is nothing to compare.
        for level in ("code",) if subject.model.state == "fixed" else ("code", "states"):
            if finding := _finding(subject, evidence, arms, treatment, probe, level):
                yield finding


def why_no_probe(evidence: Evidence) -> str | None:
    """Why no probe of actions or labels can be fitted on this data, if none can."""
    samples = evidence.samples()
    if samples.dataset.action is None and samples.dataset.label is None:
        return "The data has neither actions nor labels."
    if not len(samples.probed("val")):
        return "There are no validation transitions on which to choose the probe's penalty."
    return (
        None if once_per_data(ProbeData, samples).usable else "The actions and labels do not vary."
    )


QUESTION: Question = Question(
    name="action",
    asks="Does the algebraic loss change what the code says about the action?",
    topic="what an algebraic loss does to the code's action content",
    measures=(PROBE,),
    checks=(POSE_PROBE,),
    arms=lambda objective: [BASELINE, (objective.name, "real")],
    answer=_answer,
    claims={
        "raises": "The algebraic loss raises what a linear probe reads of the action from the "
        "code, beyond the first frame.",
        "lowers": "The algebraic loss lowers what a linear probe reads of the action from the "
        "code, beyond the first frame.",
        "level": "Within the stated margin, the algebraic loss does not change what a linear "
        "probe reads of the action from the code, beyond the first frame.",
    },
    obstacle=lambda evidence: (
        why_no_probe(evidence) or (_NEEDS_TRAINING if evidence.is_of_given_models else None)
    ),
    needs_a_code=True,
)
