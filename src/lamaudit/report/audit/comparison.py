"""Several trained models: which to pick, in one table, and their course over checkpoints."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

from lamaudit.core.formatting import decimals, signed, span
from lamaudit.core.results import ComparedModel, Comparison, every_comparison
from lamaudit.measures.headlines import HEADLINES
from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.audit.predicting import in_a_sentence
from lamaudit.report.exhibits import COLOURS, Figure, PlotPanel, Section, Series, Strong, Table
from lamaudit.report.methods import listed

_PASSED_OVER = {
    "degenerate": "A degenerate code cannot be best; the warnings say what is wrong with it.",
    "copies the state": "A code that copies the state scores well here without saying what "
    "changed, so it is passed over.",
    "better on test": "The test recordings favour another model than validation did. Quote the "
    "chosen one, since a choice made on test flatters its score.",
}


def choice(comparison: Comparison) -> str:
    """Which model is best and which tie with it, in a few sentences."""
    best, tied, models = comparison["best"], comparison["tied"], comparison["models"]
    measure = f"{comparison['title'].lower()} ({comparison['by']})"
    if best is None:
        sentences = [f"No model is best by {measure}: each one failed or is degenerate."]
    else:
        sentences = [f"Best on the validation recordings, by {measure}: {best}."]
    if tied:
        sentences.append(f"Not shown to be worse on the test recordings: {listed(tied)}.")
        if models[0]["interval"] is None:
            sentences.append("One test recording gives no interval, so nothing can be told apart.")
    elif any(one["standing"] == "worse" for one in models):
        sentences.append("No other model ties with it on the test recordings.")
    standings = {one["standing"] for one in models}
    sentences += [reason for standing, reason in _PASSED_OVER.items() if standing in standings]
    if comparison["best_copies"]:
        sentences.append("The best model's code copies the state, so this ranking says little.")
    if not HEADLINES[comparison["by"]].needs_actions:
        sentences.append(
            "No measure without actions picked good policies reliably in lamaudit's study, so rank "
            "with actions or labels if you can."
        )
    return " ".join(sentences)


def _row(model: ComparedModel) -> list[str]:
    cells = [
        model["name"],
        model["standing"],
        decimals(model["validation"]),
        decimals(model["test"]),
        span(model["interval"], decimals),
        signed(model["difference"]),
        span(model["difference_interval"], signed),
    ]
    return [Strong(cell) for cell in cells] if model["standing"] == "best" else cells


def comparison_table(comparison: Comparison, suffix: str = "") -> Table:
    """One row a model, the best first."""
    return Table(
        f"comparison{suffix}",
        f"Each model's {comparison['title'].lower()}, on {comparison['data']}",
        f"{'Higher' if comparison['higher_is_better'] else 'Lower'} is better. The best model is "
        "chosen on the validation recordings. Differences from it are paired over the test "
        "recordings, and their intervals hold together at 99% (Bonferroni). A model is tied if "
        "its interval includes zero, which does not show that it is equal. The intervals are "
        "conditional on these trained models.",
        [
            *("Model", "Standing", "Validation"),
            *(("Test", part) for part in ("score", "95% interval")),
            *(("Minus the best", part) for part in ("difference", "corrected interval")),
        ],
        [_row(model) for model in comparison["models"]],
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
        yield Figure(
            f"checkpoints{suffix}",
            f"{comparison['title']} over training, on {comparison['data']}",
            "The test curve is shaded by its 95% interval over recordings. A checkpoint whose name "
            "has no step number is in the table alone.",
            [PlotPanel("Step, from the checkpoint's name", comparison["title"], curves)],
        )


def comparison_section(index: AuditIndex) -> Section | None:
    """The section that opens the report of several trained models."""
    if not (comparisons := every_comparison(index.results.comparison)):
        return None
    exhibits: list[Table | Figure] = []
    for number, comparison in enumerate(comparisons, start=1):
        suffix = f"_{number}" if number > 1 else ""
        exhibits += [comparison_table(comparison, suffix), *_curve_figure(comparison, suffix)]
    record = in_a_sentence(comparisons[0]["by"], "this measure")
    text = f"{choice(comparisons[0])} {record} --compare-by picks another measure."
    return Section("Which model to pick", text, exhibits, main=True, first=True)
