"""Win rates of the true successor, and of the forward direction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from lamaudit.core.formatting import MISSING
from lamaudit.core.index import Arm, Subject
from lamaudit.report.audit.layout import (
    GIVEN,
    AuditIndex,
    figure,
    section,
    seed_dots,
    table,
)
from lamaudit.report.exhibits import Colour, DotPanel, Dots, Figure, Guide, Section, Table

STATISTICS = {"linear": "Linear probe", "mlp": "MLP probe", "additivity": "Additivity error"}
CHANCE = Guide(50, "chance")
TASKS = {
    "succession": "the true successor against an equally distant impostor",
    "direction": "a forward pair against its reverse",
}


def rate_dots(index: AuditIndex, subject: Subject, label: str, measure: str) -> list[Dots]:
    """A win rate in percent: of the model, its twin, and their references."""
    arms: list[tuple[str, Colour, Arm]] = [
        (
            GIVEN if subject in index.scored else "trained on real pairings",
            "black",
            index.own(subject),
        ),
        ("twin, on destroyed pairings", "red", index.own(subject, "destroyed")),
        ("untrained", "grey", index.untrained(subject)),
        ("input features", "green", index.features(index.own(subject))),
    ]
    return [
        seed_dots(label, series, colour, _win_rates(arm, measure))
        for series, colour, arm in arms
        if arm
    ]


def _win_rates(arm: Arm, measure: str) -> list[float]:
    """Each seed's win rate, in percent."""
    return [100 * rate for rate in arm.by_seed(measure, on="real").values()]


def _lines(
    index: AuditIndex, subject: Subject, label: str, task: str, statistic: str
) -> list[Dots]:
    """A scored model has no seeds to show its spread, so it gets its interval over recordings."""
    lines = rate_dots(index, subject, label, f"{task}_{statistic}")
    over_chance = _details(index, subject, task).get("statistics", {}).get(statistic, {})
    ends = over_chance.get("interval")
    if subject in index.scored and ends and index.own(subject):
        low, high = (min(100, max(0, CHANCE.value + 100 * end)) for end in ends)
        lines[0] = replace(lines[0], interval=(low, high))
    return lines


def _details(index: AuditIndex, subject: Subject, task: str) -> Mapping[str, Any]:
    found = index.finding("succession", subject)
    if found is None:
        return {}
    return found.details if task == "succession" else found.details.get("direction", {})


def _rates_figure(index: AuditIndex, subjects: list[Subject], task: str) -> Figure | None:
    """One panel a statistic, on a common axis."""
    named = index.names(subjects).items()
    found = {
        title: [d for subject, label in named for d in _lines(index, subject, label, task, name)]
        for name, title in STATISTICS.items()
    }
    rates = [
        rate
        for dots in found.values()
        for line in dots
        for rate in (*line.values, *(line.interval or ()))
    ]
    panels = [
        DotPanel("Win rate (%)", dots, title, [CHANCE], include=(min(45, *rates), max(60, *rates)))
        for title, dots in found.items()
        if any(line.values for line in dots)
    ]
    caption = f"Of {TASKS[task]}. Each dot is a seed, and the mark their mean."
    if index.scored:
        caption += " A model as given has its interval over test recordings."
    return figure(task, f"Win rates for {task}", caption, panels, columns=3)


def _rate(dots: Dots) -> str:
    ends = " ({:.1f} to {:.1f})".format(*dots.interval) if dots.interval else ""
    return MISSING if dots.centre is None else f"{dots.centre:.1f}{ends}"


def _rates_table(index: AuditIndex, subjects: list[Subject]) -> Table | None:
    """The same rates for models that came trained, which have no seeds to draw."""
    rows: dict[tuple[str, str], list[str]] = {}
    for task, (subject, label) in product(TASKS, index.names(subjects).items()):
        for lines in zip(
            *(_lines(index, subject, label, task, s) for s in STATISTICS), strict=True
        ):
            whose = lines[0].series + f" of {label}" * (len(subjects) > 1)
            rows[task, label if lines[0].series == GIVEN else whose] = list(map(_rate, lines))
    caption = (
        f"In percent, with 95% intervals over test recordings; chance is {CHANCE.value}. "
        + " ".join(f"{task.capitalize()} sets {what}." for task, what in TASKS.items())
    )
    columns, cells = ["Task", "Code", *STATISTICS.values()], ([*k, *v] for k, v in rows.items())
    return table("succession", "Win rates", caption, columns, cells, labels=2)


def succession_section(index: AuditIndex) -> Section | None:
    subjects = [
        subject for subject in index.subjects("succession") if index.own(subject, "destroyed")
    ]
    drawn = [
        subject for subject in subjects if subject in index.main or subject.objective == "repair"
    ]
    drawn += index.leading + index.without_loss
    figures = (_rates_figure(index, drawn, task) for task in TASKS)
    return section(
        "Succession",
        "The code has learned succession if it picks the true successor more often than it does "
        "untrained, and than its twin does: the same model, trained on destroyed pairings. The "
        "input features show whether the data holds a cue at all. Learned succession is not action "
        "content: a drifting background earns it too."
        + (
            " A model that was only scored has no twin, and earns no verdict."
            if index.scored
            else ""
        ),
        *([_rates_table(index, drawn)] if drawn == index.leading else figures),
    )
