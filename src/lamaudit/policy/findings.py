"""The comparisons between a policy study's arms, and their verdicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import counted, signed, span
from lamaudit.core.results import Finding
from lamaudit.policy.arms import Arm
from lamaudit.policy.settings import ALL_ARMS
from lamaudit.stats.budget import seeds_needed
from lamaudit.stats.decision import Decision, decide
from lamaudit.stats.exact import holm
from lamaudit.stats.paired import Interval, PairedEffect, paired_effect, subset_ranges, t_interval

Outcomes = Mapping[Arm, Mapping[int, Floats]]
"""For each arm and seed, each episode's success, averaged over all tasks."""

(RANDOM, BLIND, PLAIN, PLAIN_DESTROYED, ALGEBRA, ALGEBRA_DESTROYED, REPAIR, ANCHOR, BOTH) = map(
    Arm.named, ALL_ARMS
)


@dataclass(frozen=True)
class Contrast:
    """The sum of the arms ``added``, minus that of the arms ``subtracted``."""

    question: str
    title: str
    added: tuple[Arm, ...]
    subtracted: tuple[Arm, ...]

    def differences(self, outcomes: Outcomes) -> dict[int, Floats]:
        """Its value for each seed that all its arms have finished."""
        arms = [outcomes.get(arm, {}) for arm in (*self.added, *self.subtracted)]
        signs = np.array([1] * len(self.added) + [-1] * len(self.subtracted))
        seeds = sorted(set.intersection(*map(set, arms)))
        return {seed: signs @ np.array([arm[seed] for arm in arms]) for seed in seeds}


def _gain(question: str, arm: Arm, over: Arm) -> Contrast:
    title = f"{arm.title} minus {over.title.lower()}"
    if arm.title == over.title:
        title = f"{arm.title}, {arm.trained_on} minus {over.trained_on}"
    elif arm.trained_on == "destroyed":
        title = f"{arm.title} on destroyed pairings minus {over.title.lower()}"
        title += " on the same" if over.pretrained else ""
    return Contrast(question, title, (arm,), (over,))


def success_contrasts(arms: Sequence[Arm]) -> list[Contrast]:
    """Those that these arms allow. The first of each question is its primary one."""
    starts = sorted(set(arms) - {RANDOM, BLIND}, key=lambda a: (not a.variant, arms.index(a)))
    every = [
        _gain("policy-constraint", ALGEBRA, PLAIN),
        _gain("policy-constraint", ALGEBRA_DESTROYED, PLAIN_DESTROYED),
        _gain("policy-constraint", BOTH, ANCHOR),
        Contrast(
            "policy-gain-from-pairing",
            "Algebra's gain, real minus destroyed",
            (ALGEBRA, PLAIN_DESTROYED),
            (PLAIN, ALGEBRA_DESTROYED),
        ),
        _gain("policy-pairing", ALGEBRA, ALGEBRA_DESTROYED),
        _gain("policy-pairing", PLAIN, PLAIN_DESTROYED),
        _gain("policy-repair", REPAIR, ALGEBRA),
        _gain("policy-anchoring", ANCHOR, PLAIN),
        *(_gain("policy-pretraining", arm, RANDOM) for arm in starts),
        _gain("policy-images", RANDOM, BLIND),
    ]
    return [one for one in every if {*one.added, *one.subtracted} <= set(arms)]


DECODABILITY_CONTRASTS = (
    _gain("policy-decodability", ALGEBRA, PLAIN),
    _gain("policy-decodability", BOTH, ANCHOR),
)


SUCCESS = "difference of success rates"
_VERDICTS = {"above": "raises", "below": "lowers", "level": "level", "unresolved": "unresolved"}
_SUBSET = 3
_ALPHA = 0.05
# Rates that are equal on paper must be a tie in the sign count.
_DIGITS = 12


def points(value: float | None) -> str:
    """A difference of rates in percentage points."""
    return signed(None) if value is None else signed(round(100 * value, 1))[:-2]


def _finding(
    contrast: Contrast, key: Mapping[str, str], values: Floats, decision: Decision
) -> Finding:
    effect = paired_effect(values)
    few = subset_ranges(values)[_SUBSET - 1][1:] if effect.n > _SUBSET else None
    columns = {name: text for name, text in contrast.added[0]._asdict().items() if text}
    return Finding(
        question=contrast.question,
        verdict=_VERDICTS[decision],
        key={**key, **columns},
        subject=contrast.title,
        summary="",
        estimate=effect.mean,
        seed_interval=effect.interval,
        seeds=effect.n,
        positive=effect.positive,
        sign_p=effect.sign_p,
        details={
            "values": values.tolist(),
            "sd": effect.sd if effect.n > 1 else None,
            "p": effect.t_p() if effect.sd else effect.sign_p,
            "three_seed_range": few,
        },
    )


def _remedy(seeds: PairedEffect, states: Interval | None, margin: float) -> str:
    if seeds.n < 2:
        return "One seed gives no interval: run at least six."
    if not seeds.sd:
        return "Every seed gave the same difference, so its spread is unknown: run more of them."
    if decide([seeds.interval], margin) != "unresolved":
        interval = span(states, points)
        return f"The seeds agree, but the initial states ({interval}) do not: run more episodes."
    needed = seeds_needed(margin, seeds.sd)
    budget = "millions of seeds" if needed is None else f"about {counted(needed, 'seed')}"
    return (
        f"This is not evidence of no difference. At this spread, finding {100 * margin:g} points "
        f"with 80% power takes {budget}; more episodes would narrow the spread too."
    )


def _success_finding(
    contrast: Contrast, differences: Floats, key: Mapping[str, str], margin: float
) -> Finding:
    """From the (seeds, episodes) differences. Both intervals must agree on a verdict."""
    values = differences.mean(axis=1).round(_DIGITS)
    seeds, states = paired_effect(values), t_interval(differences.mean(axis=0).round(_DIGITS))
    decision = decide([seeds.interval, states], margin)
    # Rates tie by chance, and at the floor or ceiling. The t interval then has no width to trust.
    if not seeds.sd and seeds.sign_p > _ALPHA:
        decision = "unresolved"
    found = _finding(contrast, key, values, decision)
    interval = f" (95% interval {span(seeds.interval, points)})" if seeds.interval else ""
    notes = {
        "unresolved": _remedy(seeds, states, margin),
        "level": f"Both intervals lie within {100 * margin:g} points of zero.",
    }
    return replace(
        found,
        summary=f"{contrast.title}: {points(seeds.mean)} points of success{interval}, positive in "
        f"{seeds.positive} of {counted(seeds.n, 'seed')}.",
        note=notes.get(decision, ""),
        estimate_name=SUCCESS,
        details={**found.details, "episode_interval": states},
    )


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


def _decodability_finding(contrast: Contrast, values: Floats, key: Mapping[str, str]) -> Finding:
    effect = paired_effect(values)
    interval = f" (95% interval {span(effect.interval, signed)})" if effect.interval else ""
    return replace(
        _finding(contrast, key, values, decide([effect.interval])),
        summary=f"{contrast.title}: {signed(effect.mean)} in the code's action R²{interval}, "
        f"positive in {effect.positive} of {counted(effect.n, 'seed')}.",
        note="The interval is over seeds alone, on one set of held-out demonstrations.",
        estimate_name="difference of action R²",
    )


def policy_findings(
    arms: Sequence[Arm],
    success: Outcomes,
    decodability: Outcomes,
    key: Mapping[str, str],
    margin: float,
) -> list[Finding]:
    """A finding for each contrast with a finished seed; the first of a question is primary."""
    findings = _with_holm(
        [
            _success_finding(contrast, np.array(list(by_seed.values())), key, margin)
            for contrast in success_contrasts(arms)
            if (by_seed := contrast.differences(success))
        ]
    )
    findings += [
        _decodability_finding(contrast, np.concatenate(list(by_seed.values())), key)
        for contrast in DECODABILITY_CONTRASTS
        if (by_seed := contrast.differences(decodability))
    ]
    first = {found.question: found for found in reversed(findings)}
    return [replace(found, primary=found is first[found.question]) for found in findings]
