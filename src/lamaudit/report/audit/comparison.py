"""Several trained models: which to pick, in one table, and their course over checkpoints."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

from lamaudit.audit.picking import MARGIN
from lamaudit.core.formatting import MISSING, decimals, signed, span
from lamaudit.core.notices import WARNINGS
from lamaudit.core.results import ComparedModel, Comparison, NoBest, every_comparison
from lamaudit.data.transitions.splits import FEWEST_TO_CHOOSE
from lamaudit.measures.content.action_content import ACTION_GAIN
from lamaudit.measures.headlines import HEADLINES
from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.exhibits import (
    COLOURS,
    Figure,
    Guide,
    PlotPanel,
    Section,
    Series,
    Strong,
    Table,
)
from lamaudit.report.methods import listed

_WHY_NONE: dict[NoBest | None, str] = {
    "not-measured": "none could be set against a constant code.",
    "no-measure": "nothing that was measured can tell which is better.",
    "constant": "none beats a constant code by {measures}.",
    "copies": "only codes that copy the state beat a constant code by {measures}.",
    "same-codes": "they all give the very same codes. Were their weights loaded?",
    "few-recordings": "{first} leads by {measure}, but the test recordings are too few to show "
    "that it beats a constant code.",
    "seen-validation": "they may have trained on the validation recordings, which favours one that "
    f"memorised them. Name at least {FEWEST_TO_CHOOSE} independent recordings with "
    "--test-recordings, in a new plan if this is one, so that some of those can choose.",
}
_COPY_PASSED_OVER = (
    "A code that copies the state scores without having learned what changed, so it is passed over."
)
_BETTER_ON_TEST = (
    "The test recordings favour another model than validation did. Quote the chosen one, since a "
    "choice made on test flatters its score."
)


def _called(measure: str) -> str:
    return f"{HEADLINES[measure].title.lower()} ({measure})"


def _pick(comparison: Comparison) -> Iterator[str]:
    """Which model is best and by what, or why none is."""
    best, beside = comparison["best"], comparison["beside"]
    measure = f"{comparison['title'].lower()} ({comparison['by']})"
    if best is None:
        measures = f"{measure} or by {_called(beside)}" if beside else measure
        first = comparison["models"][0]["name"]
        why = _WHY_NONE[comparison["why_none"]]
        yield f"No model is best: {why.format(first=first, measure=measure, measures=measures)}"
        return
    yield f"Best on the validation recordings, by {measure}: {best}."
    if beside and comparison["by"] == ACTION_GAIN:
        yield (
            f"The default, {_called(beside)}, finds little or nothing in the codes alone, so they "
            "are ranked by what each adds to a probe that sees the scene."
        )


def faults(model: ComparedModel) -> list[str]:
    """What is wrong with a model, in a clause each."""
    found = [WARNINGS[code].title for code in model["warnings"] if code in WARNINGS]
    return ["the code leaks the scene"] * (model["leakage"] == "yes") + found


def choice(comparison: Comparison) -> str:
    """Which model is best and which tie with it, in a few sentences."""
    tied, models, sentences = comparison["tied"], comparison["models"], list(_pick(comparison))
    standings = {one["standing"] for one in models}
    if tied:
        sentences.append(f"Not shown to be worse on the test recordings: {listed(tied)}.")
    elif "worse" in standings:
        sentences.append("No other model ties with it on the test recordings.")
    if comparison["best"] is not None:
        if found := faults(models[0]):
            sentences.append(f"But in the best model, {listed(found)}.")
        copies = (one for one in models if one["standing"] == "copies the state")
        if any((one["validation"] or 0) > (models[0]["validation"] or 0) for one in copies):
            sentences.append(_COPY_PASSED_OVER)
    sentences += [_BETTER_ON_TEST] * ("better on test" in standings)
    return " ".join(filter(None, [*sentences, comparison.get("note")]))


def comparison_columns(comparison: Comparison, brief: bool = False) -> dict[str, list[str]]:
    """A cell for each model, under each heading that has any. ``brief`` is for the terminal."""
    models, beside = comparison["models"], comparison["beside"]

    def against_best(model: ComparedModel) -> str:
        difference, interval = model["difference"], model["difference_interval"]
        return signed(difference) + (f" ({span(interval, signed)})" if interval else "")

    columns = {
        "Model": [one["name"] for one in models],
        "Standing": [one["standing"] for one in models],
        "Validation": [decimals(one["validation"]) for one in models],
        "Test": [decimals(one["test"]) for one in models],
        "95% interval": [] if brief else [span(one["interval"], decimals) for one in models],
        "Minus the best": [against_best(one) for one in models],
        HEADLINES[beside].title if beside else "": [decimals(one["beside"]) for one in models],
        "Faults": [] if brief else ["; ".join(faults(one)) for one in models],
    }
    return {heading: cells for heading, cells in columns.items() if set(cells) - {MISSING, ""}}


def comparison_table(comparison: Comparison, suffix: str = "") -> Table:
    """One row a model, the best first."""
    columns, constant = comparison_columns(comparison), comparison["constant"]
    rows = zip(comparison["models"], *columns.values(), strict=True)
    to_beat = (
        f" It must lead a constant code, which scores {decimals(constant)}, by {MARGIN:g} or more, "
        "and the test recordings must confirm the lead."
    )
    return Table(
        f"comparison{suffix}",
        f"Each model's {comparison['title'].lower()}, on {comparison['data']}",
        f"{'Higher' if comparison['higher_is_better'] else 'Lower'} is better. The best model is "
        f"chosen on the validation recordings.{to_beat * (constant is not None)} Differences from "
        f"it are paired over the test recordings, with {100 * comparison['confidence']:.4g}% "
        "intervals. A model is tied if its interval includes zero, which does not show that it is "
        "equal. The intervals are conditional on these trained models.",
        list(columns),
        [[*map(Strong, row)] if one["standing"] == "best" else row for one, *row in rows],
    )


def _curves(comparison: Comparison) -> Iterator[Series]:
    """Validation and test, for each model that has several checkpoints with distinct steps."""
    by_family: dict[str, list[ComparedModel]] = {}
    for model in comparison["models"]:
        if model["step"] is not None and model["test"] is not None:
            by_family.setdefault(model["family"], []).append(model)
    for (family, models), colour in zip(sorted(by_family.items()), cycle(COLOURS)):
        models = sorted(models, key=lambda model: model["step"] or 0)
        steps = [model["step"] or 0 for model in models]
        if len(set(steps)) < max(2, len(steps)):
            continue
        test = [model["test"] or 0 for model in models]
        intervals = [model["interval"] for model in models if model["interval"]]
        low, high = ([ends[side] for ends in intervals] for side in (0, 1))
        yield Series(f"{family}, test", steps, test, low, high, colour=colour)
        validation = [model["validation"] or 0 for model in models]
        yield Series(f"{family}, validation", steps, validation, style="dashed", colour=colour)
        if comparison["best"] in (names := [model["name"] for model in models]):
            at = names.index(comparison["best"])
            yield Series("best", [steps[at]], [validation[at]], style="open points")


def _curve_figure(comparison: Comparison, suffix: str) -> Iterator[Figure]:
    if curves := list(_curves(comparison)):
        constant = comparison["constant"]
        guides = [] if constant is None else [Guide(constant, "a constant code")]
        x_label = "Step, from the checkpoint's name"
        yield Figure(
            f"checkpoints{suffix}",
            f"{comparison['title']} over training, on {comparison['data']}",
            "The test curve is shaded by its 95% interval over recordings. A checkpoint whose name "
            "has no step number is in the table alone.",
            [PlotPanel(x_label, comparison["title"], curves, y_guides=guides)],
        )


def comparison_section(index: AuditIndex) -> Section | None:
    """The section that opens the report of several trained models."""
    if not (comparisons := every_comparison(index.results.comparison)):
        return None
    exhibits: list[Table | Figure] = []
    for number, comparison in enumerate(comparisons, start=1):
        suffix = f"_{number}" if number > 1 else ""
        exhibits += [comparison_table(comparison, suffix), *_curve_figure(comparison, suffix)]
    text = f"{choice(comparisons[0])} --compare-by picks another measure."
    return Section("Which model to pick", text, exhibits, main=True, first=True)
