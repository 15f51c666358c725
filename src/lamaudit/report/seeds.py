"""The tables and figures of a ``lamaudit seeds`` report."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.core.formatting import number, percent, span
from lamaudit.core.results import Finding, Results
from lamaudit.report.exhibits import (
    DotPanel,
    Dots,
    Exhibit,
    Figure,
    Guide,
    PlotPanel,
    Section,
    Series,
    Table,
)
from lamaudit.seeds.analysis import seeds_in_words


def _effects_table(findings: Sequence[Finding]) -> Table:
    level = f"{100 * findings[0].details['confidence']:g}% interval"
    p_values = ("t_p", "holm_p", "sign_flip_p")
    rows = [
        [
            found.subject,
            found.verdict,
            number(found.estimate),
            number(found.details["sd"]),
            span(found.interval),
            f"{found.positive} of {found.seeds}",
            *(number(found.details[name]) for name in p_values),
        ]
        for found in findings
    ]
    return Table(
        "paired_effects",
        "Paired effects",
        f"The {findings[0].estimate_name}, over paired seeds, with its t interval. The Holm column "
        "adjusts the t test for the contrasts of this table; the intervals are not adjusted.",
        ["Contrast", "Verdict", "Mean", "SD", level, "Positive"]
        + [("p", name) for name in ("t test", "Holm", "Sign flip")],
        rows,
        labels=2,
    )


def _effects_figure(findings: Sequence[Finding]) -> Figure:
    dots = [
        Dots(
            found.subject,
            list(found.details["differences"].values()),
            found.estimate,
            found.interval,
            colour="blue",
            note=f"{found.positive}/{found.seeds}",
        )
        for found in findings
    ]
    return Figure(
        "seed_differences",
        "Every seed",
        "A dot is one seed's difference, and the bar is the t interval of their mean. The count at "
        "the right is of positive seeds.",
        [DotPanel(findings[0].estimate_name, dots, guides=[Guide(0)])],
    )


def _subsets_panel(found: Finding) -> PlotPanel:
    sizes, least, greatest = (
        [subset[name] for subset in found.details["subsets"]] for name in ("k", "min", "max")
    )
    mean = [found.details["mean"]] * len(sizes)
    band = Series(
        "all seeds, and the range over subsets", sizes, mean, least, greatest, "line", "blue"
    )
    return PlotPanel(
        "seeds in the subset", found.estimate_name, [band], found.subject, y_guides=[Guide(0)]
    )


def _budget_table(findings: Sequence[Finding]) -> Table:
    budgets = {found.subject: found.details["budget"] for found in findings}
    first = findings[0].details["budget"]
    rows = [
        [
            name,
            percent(budget["power_now"]),
            seeds_in_words(budget["seeds_needed"]),
            seeds_in_words(budget["seeds_needed_at_high_sd"]),
        ]
        for name, budget in budgets.items()
    ]
    return Table(
        "seed_budget",
        "Seed budget",
        f"Paired seeds that find an effect of {first['smallest_effect']:g} with "
        f"{first['power']:.0%} power, from the noncentral t distribution.",
        ["Contrast", "Power now", ("Seeds needed", "At this SD"), ("Seeds needed", "At its bound")],
        rows,
    )


def sections(results: Results) -> list[Section]:
    """The effects, then what fewer or more seeds would have shown."""
    findings = results.findings
    subsets = Figure(
        "seed_subsets",
        "What fewer seeds could have reported",
        "The band spans the means of every subset of k seeds.",
        [_subsets_panel(found) for found in findings],
        columns=min(2, len(findings)),
    )
    exhibits: list[Exhibit] = [_effects_table(findings), _effects_figure(findings), subsets]
    if budgeted := [found for found in findings if found.details["budget"]]:
        exhibits.append(_budget_table(budgeted))
    text = "Arms are paired by seed, and tasks are averaged within a seed."
    return [Section("Effects over seeds", text, exhibits, main=True)]
