"""Several trained models: which to keep and why, and their course over checkpoints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

from lamaudit.audit.picking import MARGIN
from lamaudit.core.comparison import ComparedModel, Comparison, NoBest
from lamaudit.core.formatting import decimals, signed, span, two_decimals
from lamaudit.core.notices import WARNINGS
from lamaudit.data.transitions.splits import FEWEST_TO_CHOOSE
from lamaudit.measures.content.action_content import FEW
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import CONSTANT, DIFFERENCE
from lamaudit.questions import QUESTIONS
from lamaudit.report.audit.codes import more_numbers
from lamaudit.report.audit.layout import AuditIndex, figure, section, table
from lamaudit.report.audit.models import (
    Line,
    Lineup,
    all_score_zero,
    lineups,
    models_table,
    verdict_table,
)
from lamaudit.report.exhibits import COLOURS, Figure, Guide, PlotPanel, Section, Series, Table
from lamaudit.report.methods import listed

_MOST_NAMED = 3
_WHY_NONE: dict[NoBest | None, str] = {
    "not-measured": "None could be set against a constant code.",
    "no-measure": "Nothing that was measured can tell which is better.",
    "constant": "None beats a constant code by {measures}.",
    "copies": "Only codes that copy the state beat a constant code by {measures}.",
    "same-codes": "They all give the very same codes. Were their weights loaded?",
    "few-recordings": "The test recordings are too few to show that the leader, {first}, beats a "
    "constant code.",
    "seen-validation": "They may have trained on the validation recordings, which favours one that "
    f"memorised them. Name at least {FEWEST_TO_CHOOSE} independent recordings with "
    "--test-recordings, in a new plan if this is one.",
}
_LEADS = {
    "probe_few_labels": f"alone gives the {{}} best, from {FEW} labels:",
    "action_gain": "says most about the {} beyond the first frame: a gain in R² of",
    "motion_probe_few_labels": f"alone gives the motion best, from {FEW} pairs: an R² of",
    "motion_probe": "alone gives the motion best: an R² of",
    "motion_gain": "says most about the motion beyond the first frame: a gain in R² of",
}
_ONLY_IF = {
    "motion": " if the agent makes most of the motion",
    "decoder": " if the agent makes most of the change",
}
"""Without actions, nothing tells the agent from a distractor. The user may know which prevails."""


def named(names: Sequence[str]) -> str:
    """A few models by name, and more by their number."""
    return listed(list(names)) if len(names) <= _MOST_NAMED else f"{len(names)} models"


def faults(model: ComparedModel) -> list[str]:
    """What is wrong with a model, in a clause each."""
    found = [WARNINGS[code].title for code in model["warnings"] if code in WARNINGS]
    return found + ["the code leaks the scene"] * (model["leakage"] == "yes")


def _title(measure: str) -> str:
    return HEADLINES[measure].title if measure in HEADLINES else measure


def condition(comparison: Comparison) -> str:
    """What the pick has to assume, as words that follow it; empty where actions decide."""
    headline = HEADLINES.get(comparison["by"])
    return _ONLY_IF.get(headline.needs, "") if headline else ""


def _lead_over_the_next(comparison: Comparison) -> str:
    """By how much the best model leads the nearest of those that are worse."""
    worse = [one for one in comparison["models"] if one["standing"] == "worse"]
    nearest = min(worse, key=lambda one: abs(one["difference"] or 0))
    lead, interval = nearest["difference"], nearest["difference_interval"]
    if lead is None or not interval:
        return "No other model ties with it."
    sign = -1 if comparison["higher_is_better"] else 1
    ends = span(sorted(sign * end for end in interval), decimals)
    return (
        f"It leads {nearest['name']} by {decimals(sign * lead)} "
        f"({100 * comparison['confidence']:.4g}% interval {ends})."
    )


def _why_the_gain(comparison: Comparison, target: str) -> Iterator[str]:
    if comparison["beside"] and comparison["by"] in ("action_gain", "motion_gain"):
        unit = "labels" if comparison["by"] == "action_gain" else "pairs"
        yield (
            f"The gain, from all {unit}, decides: from {FEW} {unit} no model adds much about the "
            f"{target}."
        )


def _why_best(comparison: Comparison, target: str, code: str) -> Iterator[str]:
    best, *others = comparison["models"]
    end = "highest" if comparison["higher_is_better"] else "lowest"
    lead = _LEADS.get(comparison["by"], f"has the {end} {comparison['title'].lower()}:")
    ends = best["interval"] and f" (95% interval {span(best['interval'], two_decimals)})"
    yield f"{code} {lead.format(target)} {two_decimals(best['test'])}{ends or ''}."
    standings = {one["standing"] for one in others}
    if "better on test" in standings:
        yield "It won on validation; quote it, though the test recordings favour another."
    elif tied := comparison["tied"]:
        yield f"It won on validation, but ties on the test recordings with {named(tied)}."
    elif "worse" in standings:
        yield _lead_over_the_next(comparison)
    copies = (one for one in others if one["standing"] == "copies the state")
    if any((one["validation"] or 0) > (best["validation"] or 0) for one in copies):
        yield "A code that copies the state scores higher, but has not learned what changed."
    # A column of zeros is not shown, and then needs no excuse.
    if any(abs(one["beside"] or 0) >= MARGIN for one in comparison["models"]):
        yield from _why_the_gain(comparison, target)


def choice(
    comparison: Comparison, target: str = "action", code: str = "Its code"
) -> tuple[str, list[str]]:
    """Which model to keep, and the sentences that say why. They call its code ``code``."""
    note = list(filter(None, [comparison["note"]]))
    if comparison["best"] is not None:
        verdict = f"Keep {comparison['best']}{condition(comparison)}"
        return verdict, [*_why_best(comparison, target, code), *note]
    titles = [comparison["title"], *map(_title, filter(None, [comparison["beside"]]))]
    why, first = _WHY_NONE[comparison["why_none"]], comparison["models"][0]["name"]
    why = why.format(first=first, measures=" or ".join(titles).lower())
    return "No model is best", [why, *note]


def _how_picked(index: AuditIndex, lineup: Lineup, suffix: str) -> Table | None:
    if not (comparison := lineup.comparison):
        return None
    rows = []
    for one, verdicts in zip(
        comparison["models"], lineup.verdicts(index, lineup.models), strict=True
    ):
        difference, interval = one["difference"], one["difference_interval"]
        against_best = signed(difference) + (f" ({span(interval, signed)})" if interval else "")
        numbers = [decimals(one["validation"]), against_best]
        rows.append([one["name"], *numbers, *verdicts, "; ".join(faults(one | {"leakage": ""}))])
    to_beat = f" It must lead a constant code by {MARGIN:g}, and the test recordings must agree."
    return table(
        f"comparison{suffix}",
        f"The pick by {comparison['title'].lower()}, on {comparison['data']}",
        "The best model is chosen on the validation recordings."
        f"{to_beat * (comparison['constant'] is not None)} Differences from it are paired over "
        f"the test recordings, with {100 * comparison['confidence']:.4g}% intervals. A model is "
        "tied if its interval includes zero, which does not show that it is equal. The intervals "
        "are conditional on these trained models.",
        ["Model", "Validation", "Test, minus the best", *QUESTIONS, "Faults"],
        rows,
    )


def courses(lineup: Lineup) -> dict[str, dict[int, Line]]:
    """The checkpoints by step, of each model that has several with distinct steps."""
    found: dict[str, list[tuple[int, Line]]] = {}
    for line in lineup.models:
        if (one := line.entry) and one["step"] is not None and one["test"] is not None:
            found.setdefault(one["family"], []).append((one["step"], line))
    return {
        family: dict(sorted(steps, key=lambda each: each[0]))
        for family, steps in sorted(found.items())
        if len(dict(steps)) == len(steps) > 1
    }


def _panel(lineup: Lineup, comparison: Comparison, measure: str) -> PlotPanel:
    series, ranks, by_family = [], measure == comparison["by"], courses(lineup)
    for (family, course), colour in zip(by_family.items(), cycle(COLOURS)):
        steps, values = list(course), [line.value(measure) for line in course.values()]
        entries = [line.entry for line in course.values() if line.entry and ranks]
        ends = [one["interval"] or (math.nan, math.nan) for one in entries]
        low, high = ([each[side] for each in ends] for side in (0, 1))
        series.append(
            Series(family * (len(by_family) > 1), steps, values, low, high, colour=colour)
        )
        series += [
            Series("best", [step], [line.value(measure)], style="open points")
            for step, line in course.items()
            if line.name == comparison["best"]
        ]
    guides = [
        Guide(line.value(measure), line.name)
        for line in lineup.baselines
        if line.arm.model.family in (DIFFERENCE, CONSTANT) and math.isfinite(line.value(measure))
    ]
    title = _title(measure) + " (ranks the models)" * ranks
    return PlotPanel("Training step", "", series, title, y_guides=guides)


def _curve(lineup: Lineup, suffix: str) -> Figure | None:
    if not (comparison := lineup.comparison) or not courses(lineup):
        return None
    beside = comparison["beside"]
    measures = [
        comparison["by"],
        *([beside] if beside and not all_score_zero(lineup.models, beside) else []),
    ]
    panels = [_panel(lineup, comparison, measure) for measure in measures]
    shown = [y for one in panels for each in one.series for y in each.y]
    shown += [guide.value for one in panels for guide in one.y_guides]
    ends = min(shown), max(shown)
    return figure(
        f"checkpoints{suffix}",
        "Over training",
        "On the test recordings. The shade is the 95% interval.",
        [replace(one, include=ends) for one in panels],
        columns=2,
    )


def models_sections(index: AuditIndex) -> Iterator[Section | None]:
    """The table and the curve of the first lineup stand open. All else about the models folds."""
    for number, lineup in enumerate(lineups(index), start=1):
        suffix, comparison = f"_{number}" * (number > 1), lineup.comparison
        where = f", on {comparison['data']}" if comparison and suffix else ""
        is_given = lineup.models[0].subject in index.scored or bool(comparison)
        shown = models_table(lineup, suffix), _curve(lineup, suffix)
        if suffix:
            verdict, why = choice(comparison, lineup.target) if comparison else ("", [])
            text = " ".join([f"{verdict}.", *why]) if why else ""
            yield section(f"Further models{where}", text, *shown)
        elif is_given:
            yield section("", "", *shown, main=True, first=True)
        else:  # Where there is an algebraic loss, the page is about that.
            yield section("What the code carries", "", *shown, main=not index.main)
        if not comparison:
            lines = sorted(lineup.models, key=lambda line: line.subject not in index.described)
            is_open = not suffix and len(index.described) > 1
            yield section("Each model", "", verdict_table(index, lineup, lines), main=is_open)
        why = [*_why_the_gain(comparison, lineup.target)] if comparison else []
        text = " ".join([*why, "--compare-by ranks by another measure."])
        yield section(f"How the pick was made{where}", text, _how_picked(index, lineup, suffix))
        text = "results.csv has these for every model." * (len(lineup.models) > 1)
        yield section(f"More numbers{where}", text, more_numbers(lineup, suffix))
