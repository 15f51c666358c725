"""Contrasts between arms, and their value in each seed that all the arms share."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from lamaudit.core.errors import InputError
from lamaudit.core.formatting import MINUS
from lamaudit.core.notices import Notice
from lamaudit.core.text import clean
from lamaudit.seeds.score_table import ScoreTable, listed
from lamaudit.seeds.settings import SeedsSettings

_SIGNS = (1, -1, -1, 1)
_ROUNDING = 1e-13


@dataclass(frozen=True)
class DeclaredContrast:
    """A - B for two arms, and (A - B) - (C - D) for four."""

    arms: tuple[str, ...]

    @property
    def name(self) -> str:
        gains = [f" {MINUS} ".join(self.arms[at : at + 2]) for at in range(0, len(self.arms), 2)]
        return gains[0] if len(gains) == 1 else f"({gains[0]}) {MINUS} ({gains[1]})"


def declared_contrasts(settings: SeedsSettings) -> list[DeclaredContrast]:
    """Each contrast once, in the order given."""
    contrasts = [
        DeclaredContrast(tuple(map(clean, arms[at : at + size])))
        for arms, size in ((settings.compare, 2), (settings.gains, 4))
        for at in range(0, len(arms), size)
    ]
    if not contrasts:
        raise InputError("no contrast was given", "Name two arms, as in --compare ours baseline.")
    for contrast in contrasts:
        if sorted(contrast.arms[::3]) == sorted(contrast.arms[1:3]):
            raise InputError(f"{contrast.name} is zero whatever the scores", "Name different arms.")
    return list(dict.fromkeys(contrasts))


def _natural_order(name: str) -> list[str]:
    return [part.rjust(30, "0") if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _shared_seeds(contrast: DeclaredContrast, table: ScoreTable) -> tuple[list[str], list[Notice]]:
    seeds = {seed for arm in contrast.arms for seed in table.scores[arm]}
    lacking = {
        arm: sorted(seeds - set(table.scores[arm]), key=_natural_order) for arm in contrast.arms
    }
    gaps = "; ".join(
        f"{arm!r} has no seed {listed(absent, 200)}" for arm, absent in lacking.items() if absent
    )
    shared = sorted(seeds.difference(*lacking.values()), key=_natural_order)
    if not shared:
        remedy = "Arms are paired by seed: run them all on the same seeds."
        raise InputError(f"the arms of {contrast.name} share no seed: {gaps}", remedy, table.path)
    message = (
        f"{contrast.name} leaves out the unmatched seeds: {gaps}. If those runs are missing "
        "because they failed, the effect is biased."
    )
    return shared, [Notice("unmatched-seeds", message)] if gaps else []


def _check_tasks(contrast: DeclaredContrast, seeds: list[str], table: ScoreTable) -> list[Notice]:
    tasks = {
        seed: {task for arm in contrast.arms for task in table.scores[arm][seed]} for seed in seeds
    }
    for seed in seeds:
        for arm in contrast.arms:
            if absent := sorted(tasks[seed] - set(table.scores[arm][seed])):
                raise InputError(
                    f"arm {arm!r} has no task {listed(list(map(repr, absent)))} in seed {seed}, so "
                    "its average cannot be compared with the other arm's",
                    "Add the missing rows, or remove those tasks from every arm.",
                    table.path,
                )
    every = set().union(*tasks.values())
    short = [seed for seed in seeds if tasks[seed] != every]
    message = (
        f"In {contrast.name}, seeds {listed(short)} average fewer than all {len(every)} tasks."
    )
    return [Notice("uneven-tasks", message)] if short else []


def seed_score(table: ScoreTable, arm: str, seed: str) -> float:
    """The mean over tasks."""
    tasks = table.scores[arm][seed]
    return math.fsum(tasks.values()) / len(tasks)


def differences(
    contrast: DeclaredContrast, table: ScoreTable, log: bool
) -> tuple[dict[str, float], list[Notice]]:
    """The contrast's value by seed, and a warning for whatever did not pair up."""
    seeds, warnings = _shared_seeds(contrast, table)
    warnings += _check_tasks(contrast, seeds, table)
    values = {}
    for seed in seeds:
        scores = [seed_score(table, arm, seed) for arm in contrast.arms]
        if log and min(scores) <= 0:
            arm = contrast.arms[scores.index(min(scores))]
            cause = f"arm {arm!r} scores {min(scores):g} in seed {seed}, which has no logarithm"
            raise InputError(cause, "Leave out --log.", table.path)
        scores = list(map(math.log, scores)) if log else scores
        value = math.fsum(sign * score for sign, score in zip(_SIGNS, scores, strict=False))
        # Two averages that are equal on paper must be a tie in the sign count.
        values[seed] = value if abs(value) > _ROUNDING * max(map(abs, scores)) else 0.0
    return values, warnings
