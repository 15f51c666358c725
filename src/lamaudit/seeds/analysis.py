"""Contrasts between arms, paired by seed, and all that ``lamaudit seeds`` says about them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.formatting import MINUS, counted, number, percent, span
from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding
from lamaudit.core.text import clean
from lamaudit.data.names import natural
from lamaudit.data.read_log import some
from lamaudit.seeds.score_table import ScoreTable
from lamaudit.seeds.settings import SeedsSettings
from lamaudit.stats.budget import (
    MOST_SEEDS,
    largest_plausible_sd,
    paired_power,
    seeds_needed,
    subset_ranges,
)
from lamaudit.stats.effect import Effect, as_ratio, decision
from lamaudit.stats.exact import holm, sign_test_p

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


def _shared_seeds(contrast: DeclaredContrast, table: ScoreTable) -> tuple[list[str], list[Notice]]:
    seeds = {seed for arm in contrast.arms for seed in table.scores[arm]}
    lacking = {arm: sorted(seeds - set(table.scores[arm]), key=natural) for arm in contrast.arms}
    gaps = "; ".join(
        f"{arm!r} has no seed {some(absent, 200)}" for arm, absent in lacking.items() if absent
    )
    shared = sorted(seeds.difference(*lacking.values()), key=natural)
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
                    f"arm {arm!r} has no task {some(map(repr, absent), 20)} in seed {seed}, so "
                    "its average cannot be compared with the other arm's",
                    "Add the missing rows, or remove those tasks from every arm.",
                    table.path,
                )
    every = set().union(*tasks.values())
    short = [seed for seed in seeds if tasks[seed] != every]
    message = (
        f"In {contrast.name}, seeds {some(short, 20)} average fewer than all {len(every)} tasks."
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


def _on_scale(size: float, settings: SeedsSettings) -> float:
    return math.log(size) if settings.log else size


def _budget(effect: Effect, contrasts: int, settings: SeedsSettings) -> dict[str, Any] | None:
    if settings.smallest_effect is None or effect.n < 2:
        return None
    # The strictest step of Holm's method, so that the budget is enough for any contrast.
    confidence = 1 - (1 - settings.confidence) / contrasts
    size, aim = _on_scale(settings.smallest_effect, settings), settings.power
    high_sd = largest_plausible_sd(effect.sd, effect.n, settings.confidence)
    return {
        "smallest_effect": settings.smallest_effect,
        "power": aim,
        "power_now": paired_power(size, effect.sd, effect.n, confidence),
        "seeds_needed": seeds_needed(size, effect.sd, aim, confidence),
        "seeds_needed_at_high_sd": seeds_needed(size, high_sd, aim, confidence),
    }


def _record(
    contrast: DeclaredContrast,
    by_seed: Mapping[str, float],
    contrasts: int,
    settings: SeedsSettings,
) -> dict[str, Any]:
    effect = Effect(by_seed)
    negative, interval = int((effect.values < 0).sum()), effect.interval(settings.confidence)
    record: dict[str, Any] = {
        "contrast": contrast.name,
        "arms": list(contrast.arms),
        "n": effect.n,
        "mean": effect.mean,
        "sd": effect.sd if effect.n > 1 else None,
        "positive": effect.positive,
        "negative": negative,
        "interval": interval,
        "confidence": settings.confidence,
        "t_p": effect.p(),
        "sign_flip_p": effect.sign_p,
        "sign_test_p": sign_test_p(effect.positive, negative),
        "equivalence": None,
        "budget": _budget(effect, contrasts, settings),
        "subsets": [
            {"k": k, "min": low, "max": high} for k, low, high in subset_ranges(effect.values)
        ],
        "differences": dict(by_seed),
    }
    if settings.log:
        record["ratio"] = as_ratio(effect.mean)
        record["ratio_interval"] = interval and [as_ratio(end) for end in interval]
    if settings.margin is not None:
        record["equivalence"] = {
            "margin": settings.margin,
            "interval": effect.interval(2 * settings.confidence - 1),
            "p": effect.equivalence_p(_on_scale(settings.margin, settings)),
        }
    return record


def analyse(
    contrasts: Mapping[DeclaredContrast, Mapping[str, float]], settings: SeedsSettings
) -> list[dict[str, Any]]:
    """One JSON-ready record a contrast. Verdicts rest on t tests, Holm-adjusted over them all."""
    records = [
        _record(one, by_seed, len(contrasts), settings) for one, by_seed in contrasts.items()
    ]
    alpha = 1 - settings.confidence
    tests = [record["equivalence"] for record in records if record["equivalence"]]
    for test, adjusted in zip(tests, holm([test["p"] for test in tests]), strict=True):
        test.update(holm_p=adjusted, equivalent=adjusted < alpha)
    for name, adjusted_name in (("t_p", "holm_p"), ("sign_flip_p", "holm_sign_flip_p")):
        for record, adjusted in zip(records, holm([one[name] for one in records]), strict=True):
            record[adjusted_name] = adjusted
    for record in records:
        equivalence_p = record["equivalence"]["holm_p"] if record["equivalence"] else 1.0
        record["verdict"] = decision(record["mean"], record["holm_p"], equivalence_p, alpha)
    return records


def seeds_in_words(seeds: int | None) -> str:
    """A budget, which may be out of reach."""
    return f"over {MOST_SEEDS:,}" if seeds is None else f"{seeds:,}"


def _summary(record: Mapping[str, Any], unit: str, contrasts: int) -> str:
    effect, interval = number(record["mean"]) + f" {unit}".rstrip(), span(record["interval"])
    if "ratio" in record:
        effect, interval = f"a ratio of {number(record['ratio'])}", span(record["ratio_interval"])
    if record["n"] == 1:
        return f"{record['contrast']} is {effect} in the only paired seed, which has no interval."
    adjusted = f" ({number(record['holm_p'])} after Holm over {contrasts})" if contrasts > 1 else ""
    return (
        f"{record['contrast']} is {effect} ({100 * record['confidence']:g}% interval {interval}), "
        f"positive in {record['positive']} of {counted(record['n'], 'seed')}. "
        f"t test p = {number(record['t_p'])}{adjusted}; "
        f"exact sign-flip p = {number(record['sign_flip_p'])}."
    )


def _notes(record: Mapping[str, Any]) -> list[str]:
    notes, test, budget = [], record["equivalence"], record["budget"]
    if record["n"] > 1:
        few = record["subsets"][min(3, record["n"] - 1) - 1]
        ends = [as_ratio(few[end]) if "ratio" in record else few[end] for end in ("min", "max")]
        notes.append(f"With {few['k']} of these seeds it could have been {span(ends)}.")
    if test:
        shown = "is within" if test["equivalent"] else "is not shown to be within"
        notes.append(f"It {shown} the margin of {test['margin']:g} (p = {number(test['holm_p'])}).")
        if test["equivalent"] and record["holm_p"] < 1 - record["confidence"]:
            notes.append("It is also shown not to be zero.")
    elif record["verdict"] == "unresolved":
        notes.append("That does not show that there is no effect: --margin tests for it.")
    if budget:
        notes.append(
            f"Finding an effect of {budget['smallest_effect']:g} with {budget['power']:.0%} power "
            f"takes {seeds_in_words(budget['seeds_needed'])} seeds at this SD, and "
            f"{seeds_in_words(budget['seeds_needed_at_high_sd'])} at its upper bound; the "
            f"present {record['n']} have {percent(budget['power_now'])} power."
        )
    elif record["n"] == 1:
        notes.append("More seeds would help; a seed budget needs at least two.")
    elif record["verdict"] == "unresolved":
        notes.append("More seeds would help: --smallest-effect says how many.")
    return notes


def as_finding(record: dict[str, Any], unit: str, contrasts: int) -> Finding:
    """A record in words. Its ``details`` are the record itself."""
    scale = "mean log ratio" if "ratio" in record else f"mean difference{unit and ', '}{unit}"
    return Finding(
        question=record["contrast"],
        verdict=record["verdict"],
        key={},
        subject=record["contrast"],
        summary=_summary(record, unit, contrasts),
        note=" ".join(_notes(record)),
        primary=True,
        estimate=record["mean"],
        estimate_name=scale,
        interval=record["interval"],
        seeds=record["n"],
        positive=record["positive"],
        sign_p=record["sign_flip_p"],
        details=record,
    )
