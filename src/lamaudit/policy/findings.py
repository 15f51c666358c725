"""The comparisons between a policy study's arms, and their verdicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import Format, counted, decimals, signed, span
from lamaudit.core.results import Finding, with_primaries
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.policy.arms import (
    ALGEBRA,
    ALGEBRA_DESTROYED,
    ALL_LABELS,
    BLIND,
    CODES,
    FEW_LABELS,
    PLAIN,
    PLAIN_DESTROYED,
    RANDOM,
    PolicyArm,
)
from lamaudit.policy.settings import STANDARD_ARMS
from lamaudit.stats.budget import seeds_needed, subset_ranges
from lamaudit.stats.effect import Effect, StandardError
from lamaudit.stats.exact import holm

Outcomes = Mapping[PolicyArm, Mapping[int, Floats]]
"""For each arm and seed, a value for each initial state or held-out demonstration."""

DECODABILITY = "policy-decodability"
"""The one question that is not about success."""
_VERDICTS = {"above": "raises", "below": "lowers", "level": "level", "unresolved": "unresolved"}
_FEW_SEEDS = 3
_ALPHA = 0.05
_LEAST_MISSED = 0.1
# Rates that are equal on paper must be a tie in the sign count.
_DIGITS = 12
_REPAIR, _ANCHOR, _BOTH = map(PolicyArm.named, ("repair", "anchor", "algebra+anchor"))


class Reading(NamedTuple):
    """The R² of the action on held-out demonstrations, as a mean over tasks and seeds.

    Attributes:
        source_r2: From the source's frames and proprioception, by the probe, with all labels.
        code_r2: From the code alone, by the same.
        code_gain: What the code adds to the source, by the same.
        map_r2: From the map that the policy uses, which has only the few labels.
        map_gain: What that map's output adds to the source.
    """

    source_r2: float
    code_r2: float
    code_gain: float
    map_r2: float
    map_gain: float

    @property
    def missed(self) -> str:
        """If the map misses most of what the code holds, the numbers that show it."""
        held, read = self.code_gain, self.map_gain
        words = "With all labels the code adds {} to the source's action R², and the map adds {}."
        # Where the source nearly gives the action, as a scripted expert's does, no code adds much.
        if self.source_r2 > 1 - 2 * _LEAST_MISSED:
            held, read = self.code_r2, self.map_r2
            words = "With all labels the code gives the action with an R² of {}, and the map {}."
        is_missed = held - max(read, 0) > max(_LEAST_MISSED, held / 2)
        return words.format(decimals(held), decimals(read)) if is_missed else ""


@dataclass(frozen=True)
class PolicyContrast:
    """The sum of the arms ``added``, minus that of the arms ``subtracted``."""

    question: str
    title: str
    added: tuple[PolicyArm, ...]
    subtracted: tuple[PolicyArm, ...]

    def effect(self, outcomes: Outcomes) -> Effect | None:
        """Its effect over the seeds that all its arms have finished; None if there is none."""
        arms = [outcomes.get(arm, {}) for arm in (*self.added, *self.subtracted)]
        signs = np.array([1] * len(self.added) + [-1] * len(self.subtracted))
        if not (seeds := sorted(set.intersection(*map(set, arms)))):
            return None
        table = np.array([signs @ np.array([arm[seed] for arm in arms]) for seed in seeds])
        by_seed, by_item = (table.mean(axis).round(_DIGITS) for axis in (1, 0))
        sampling = StandardError.of_mean(by_item)
        return Effect(dict(zip(map(str, seeds), by_seed.tolist(), strict=True)), sampling)


def _gain(question: str, arm: PolicyArm, over: PolicyArm) -> PolicyContrast:
    title = f"{arm.title} minus {over.title[0].lower()}{over.title[1:]}"
    if (arm.objective, arm.variant) == (over.objective, over.variant):
        title = f"{arm.title}, {arm.trained_on} minus {over.trained_on}"
    elif arm.trained_on == "destroyed":
        title = f"{arm.title} on destroyed pairings minus {over.title.lower()}"
        title += " on the same" if over.pretrained else ""
    return PolicyContrast(question, title, (arm,), (over,))


def _label_contrasts(arms: Sequence[PolicyArm]) -> list[PolicyContrast]:
    models = [arm for arm in arms if arm.objective == CODES]
    return [
        *(_gain("policy-codes", arm, FEW_LABELS) for arm in models),
        *(_gain("policy-codes-against-labels", arm, ALL_LABELS) for arm in models),
        *(_gain("policy-models", arm, models[0]) for arm in models[1:]),
        _gain("policy-labels", ALL_LABELS, FEW_LABELS),
    ]


def success_contrasts(arms: Sequence[PolicyArm]) -> list[PolicyContrast]:
    """The contrasts that these arms allow. The first of each question is its primary one."""
    starts = [arm for arm in arms if not arm.about_labels and arm not in (RANDOM, BLIND)]
    starts.sort(key=lambda arm: not arm.variant)
    every = [
        *_label_contrasts(arms),
        _gain("policy-constraint", ALGEBRA, PLAIN),
        _gain("policy-constraint", ALGEBRA_DESTROYED, PLAIN_DESTROYED),
        _gain("policy-constraint", _BOTH, _ANCHOR),
        PolicyContrast(
            "policy-gain-from-pairing",
            "Algebra's gain, real minus destroyed",
            (ALGEBRA, PLAIN_DESTROYED),
            (PLAIN, ALGEBRA_DESTROYED),
        ),
        _gain("policy-pairing", ALGEBRA, ALGEBRA_DESTROYED),
        _gain("policy-pairing", PLAIN, PLAIN_DESTROYED),
        _gain("policy-repair", _REPAIR, ALGEBRA),
        _gain("policy-anchoring", _ANCHOR, PLAIN),
        *(
            _gain(f"policy-{name}", PolicyArm.named(name), PolicyArm.named(objective.baseline))
            for name, objective in OBJECTIVES.items()
            if name not in STANDARD_ARMS
        ),
        *(_gain("policy-pretraining", arm, RANDOM) for arm in starts),
        _gain("policy-images", RANDOM, BLIND),
    ]
    return [one for one in every if {*one.added, *one.subtracted} <= set(arms)]


_DECODABILITY_CONTRASTS = (
    _gain(DECODABILITY, ALGEBRA, PLAIN),
    _gain(DECODABILITY, _BOTH, _ANCHOR),
)


def points(value: float | None) -> str:
    """A difference of rates in percentage points."""
    return signed(None) if value is None else signed(round(100 * value, 1))[:-2]


def _verdict(effect: Effect, margin: float | None) -> str:
    # One seed says nothing of the spread between trainings. Nor do a few that tie, as rates do by
    # chance and at the floor or ceiling, so there the exact test of their signs must agree.
    if not effect.sd and effect.sign_p > _ALPHA:
        return "unresolved"
    return _VERDICTS[effect.decide(margin)]


class _Outcome(NamedTuple):
    """What is compared: its name, how a difference is written, and what is drawn beside seeds."""

    name: str
    shown: Format
    unit: str
    resampled: str


_SUCCESS = _Outcome("success rates", points, "points of success", "initial states")
_ACTION_R2 = _Outcome("action R²", signed, "in the code's action R²", "demonstrations")


def _finding(
    contrast: PolicyContrast,
    effect: Effect,
    key: Mapping[str, str],
    outcome: _Outcome,
    margin: float | None = None,
) -> Finding:
    few = subset_ranges(effect.values)[_FEW_SEEDS - 1][1:] if effect.n > _FEW_SEEDS else None
    columns = {name: text for name, text in contrast.added[0]._asdict().items() if text}
    fields, verdict, shown = effect.finding_fields(), _verdict(effect, margin), outcome.shown
    if effect.n < 2:
        fields["interval"] = None
    interval = f" (95% interval {span(fields['interval'], shown)})" if fields["interval"] else ""
    return Finding(
        question=contrast.question,
        verdict=verdict,
        key={**key, **columns},
        subject=contrast.title,
        summary=f"{contrast.title}: {shown(effect.mean)} {outcome.unit}{interval}, positive in "
        f"{effect.positive} of {counted(effect.n, 'seed')}.",
        note="" if margin is None else _note(verdict, effect, margin),
        estimate_name=f"difference of {outcome.name}",
        details={
            "by_seed": dict(effect.by_seed),
            "resampled": outcome.resampled,
            "sd": effect.sd if effect.n > 1 else None,
            "p": effect.p() if effect.sd else max(effect.p(), effect.sign_p),
            "three_seed_range": few,
        },
        **fields,
    )


def _note(verdict: str, effect: Effect, margin: float) -> str:
    """What a verdict on success means, or what would resolve it."""
    if verdict == "level":
        return f"The difference is shown to lie within {100 * margin:g} points of zero."
    if verdict != "unresolved":
        return ""
    if effect.n < 2:
        return "One seed gives no interval: run at least six."
    if not effect.sd:
        return "Every seed gave the same difference, so its spread is unknown: run more of them."
    seeds, states = effect.seed_interval(), effect.sampling_interval()
    if states is None or (seeds and states[1] > seeds[1]):
        return (
            "This is not evidence of no difference. The initial states add more uncertainty than "
            "the seeds do: run more episodes."
        )
    needed = seeds_needed(margin, effect.sd)
    budget = "millions of seeds" if needed is None else f"at least {counted(needed, 'seed')}"
    return (
        f"This is not evidence of no difference. At this spread, finding {100 * margin:g} points "
        f"with 80% power takes {budget}; more episodes would narrow the spread too."
    )


def _unless_unread(
    found: Finding, contrast: PolicyContrast, readings: Mapping[PolicyArm, Reading]
) -> Finding:
    """No verdict against a code that its map could not read. Its success is only a lower bound."""
    behind = {"raises": contrast.subtracted, "lowers": contrast.added}
    for arm in behind.get(found.verdict, (*contrast.added, *contrast.subtracted)):
        if arm in readings and (missed := readings[arm].missed):
            why = f"The map from codes to actions could not read {arm.variant}"
            return replace(
                found,
                verdict="unresolved",
                summary=f"{why}, so this does not say what that code is worth. {found.summary}",
                note=f"{missed} More --labels may help, unless the code "
                "can be read only beside the frame.",
                details={**found.details, "unread": arm.variant},
            )
    return found


def _with_holm(findings: Sequence[Finding]) -> list[Finding]:
    adjusted = holm([found.details["p"] for found in findings])
    caution = f"It does not survive Holm's correction for the {len(findings)} contrasts of success."
    return [
        replace(
            found,
            details={**found.details, "holm_p": p},
            note=caution if p > _ALPHA and found.verdict in ("raises", "lowers") else found.note,
        )
        for found, p in zip(findings, adjusted, strict=True)
    ]


def policy_findings(
    arms: Sequence[PolicyArm],
    success: Outcomes,
    decodability: Outcomes,
    key: Mapping[str, str],
    margin: float,
    readings: Mapping[PolicyArm, Reading] | None = None,
) -> list[Finding]:
    """A finding for each contrast that has a finished seed.

    Args:
        success: Each initial state's success, averaged over the tasks.
        decodability: A value for each held-out demonstration, whose mean is the action R².
        key: The key columns that all the findings share.
        margin: The smallest difference of success rates that matters.
        readings: How well each model's codes were read.
    """
    of_success = [
        _unless_unread(_finding(contrast, effect, key, _SUCCESS, margin), contrast, readings or {})
        for contrast in success_contrasts(arms)
        if (effect := contrast.effect(success))
    ]
    of_codes = [
        _finding(contrast, effect, key, _ACTION_R2)
        for contrast in _DECODABILITY_CONTRASTS
        if (effect := contrast.effect(decodability))
    ]
    return with_primaries(_with_holm(of_success) + of_codes)
