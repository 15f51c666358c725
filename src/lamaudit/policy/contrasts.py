"""The comparisons between arms, paired by seed and by initial state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.policy.arms import Arm
from lamaudit.policy.settings import ALL_ARMS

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
