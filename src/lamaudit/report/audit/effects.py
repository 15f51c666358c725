"""The paired effects, and the errors by definition, model family (Table III) and span."""

from __future__ import annotations

from lamaudit.core.formatting import MISSING, fold, number, signed, span
from lamaudit.core.index import Arm, Subject, average
from lamaudit.core.results import Finding, variant_parts
from lamaudit.questions import QUESTIONS
from lamaudit.report.audit.layout import (
    ARM_COLOURS,
    ARM_COLUMNS,
    ERRORS,
    PAIRINGS,
    AuditIndex,
    Heading,
    figure,
    interval_meaning,
    ratio,
    section,
    table,
)
from lamaudit.report.exhibits import PlotPanel, Section, Series, Strong, Table
from lamaudit.report.verdicts import is_ratio

_DEFINITIONS = {
    "additivity": "median",
    "additivity_expectation": "ALAM",
    "additivity_ratio": "AC-LAM",
}
_ESTIMATES = {
    "constraint": "the corrected fold",
    "certificate": "the ratio of errors",
    "succession": "the gain in win rate from training on the real order",
    "action": "the change in what the code adds to the source frame",
}


def _effect(found: Finding) -> list[str]:
    shown = number if is_ratio(found) else signed
    return [
        shown(found.estimate),
        span(found.interval, shown),
        span(found.seed_interval, shown),
        span(found.recording_interval, shown),
        f"{found.positive} of {found.seeds}",
        number(found.sign_p),
        found.verdict,
    ]


def effects_section(index: AuditIndex) -> Section | None:
    tested = [
        (subject, found)
        for subject in index.subjects(*QUESTIONS)
        for question in QUESTIONS
        if (found := index.finding(question, subject))
        and found.positive is not None
        and found.seeds
    ]
    named = index.names(subject for subject, _ in tested)
    asked = {found.question for _, found in tested}
    estimates = [f"{meaning} ({name})" for name, meaning in _ESTIMATES.items() if name in asked]
    intervals = [("Interval over", over) for over in ("both", "seeds", "recordings")]
    return section(
        "Intervals and sign counts",
        f"Each effect has an interval. {interval_meaning(index)} "
        "The exact p-value flips the sign of each seed's effect; under six seeds it cannot reach "
        "0.05. The verdicts are not corrected for their number: the primary ones follow a rule "
        "fixed beforehand, and the others show how far they generalise.",
        table(
            "effects",
            "Paired effects",
            f"The estimate is {', or '.join(estimates) or 'that of the finding'}. "
            "Above counts the seeds with a ratio above 1, or a difference above 0. "
            "Intervals are at 95%; for succession they allow for its statistics, and are at "
            "90% where they show equivalence.",
            ["Model", "Question", "Estimate", *intervals, "Above", "p", "Verdict"],
            [[named[subject], found.question, *_effect(found)] for subject, found in tested],
            labels=2,
        ),
    )


def _definitions(index: AuditIndex) -> Table | None:
    rows = []
    for subject, label in index.names(index.main).items():
        arms = (index.baseline(subject), index.own(subject), index.own(subject, "destroyed"))
        for measure, definition in _DEFINITIONS.items():
            row = [label, definition, *(number(arm.mean(measure)) for arm in arms)]
            for question in ("constraint", "certificate"):
                found = index.finding(question, subject, measure)
                row += [number(found.estimate), found.verdict] if found else [MISSING, MISSING]
            rows.append(row)
    columns: list[Heading] = [
        *("Model", "Definition", "Unconstr."),
        *(("Constrained", "real"), ("Constrained", "destroyed")),
        *(("Constraint", "fold"), ("Constraint", "verdict")),
        *(("Certificate", "ratio"), ("Certificate", "verdict")),
    ]
    caption = (
        "The median is of the normalised residual. ALAM's is the mean residual, and "
        "AC-LAM's the mean squared residual over the mean squared one-step code."
    )
    return table("definitions", "Additivity under three definitions", caption, columns, rows, 2)


def _factors(index: AuditIndex) -> Table | None:
    rows = []
    for subject, label in index.names(index.main).items():
        without, with_it = index.baseline(subject), index.own(subject)
        fall, growth = (
            ratio(top.mean(measure), bottom.mean(measure))
            for measure, top, bottom in (
                ("additivity_squared_residual", without, with_it),
                ("code_energy", with_it, without),
            )
        )
        rows.append([label, fold(fall), fold(growth), fold(fall * growth)])
    return table(
        "ratio_factors",
        "The two factors of AC-LAM's fold",
        "From the unconstrained to the constrained model, on real pairings, as ratios of means "
        "over seeds. A code that merely grows improves the ratio as much as a residual that falls.",
        ["Model", "Fall of the squared residual", "Growth of the code's energy", "Product"],
        rows,
    )


def definitions_section(index: AuditIndex) -> Section | None:
    return section(
        "Definitions of the error",
        "Published work defines the additivity error in three ways. A fold is comparable only "
        "within one definition, and a verdict that changes between them should be quoted with its "
        "definition.",
        _definitions(index),
        _factors(index),
    )


def pooled(subjects: list[Subject]) -> dict[Subject, list[Subject]]:
    """The subjects that differ only in their data, under a subject that names no data."""
    groups: dict[Subject, list[Subject]] = {}
    for subject in subjects:
        model = subject.model._replace(dataset="", encoder="", triple_rule="")
        groups.setdefault(subject._replace(model=model), []).append(subject)
    return groups


def _table_3(index: AuditIndex) -> Table | None:
    # Only data that every family saw, so that the rows are means over the same data.
    data_of: dict[str, set[tuple[str, ...]]] = {}
    for subject in index.main:
        data_of.setdefault(subject.model.family, set()).add(subject.model[:2])
    if len(data_of) < 2:
        return None
    shared = set.intersection(*data_of.values())
    groups = pooled([subject for subject in index.main if subject.model[:2] in shared])
    rows = []
    for error in ERRORS:
        for group, label in index.names(groups).items():
            levels = [
                average(arm_of(subject, on).mean(error) for subject in groups[group])
                for arm_of in (index.baseline, index.own)
                for on in PAIRINGS
            ]
            rows.append([error, label, *map(number, levels), fold(ratio(levels[0], levels[2]))])
    return table(
        "table3_decoders",
        "Errors by model family",
        "Each run's median, averaged over realisations, seeds and the data sets that all families "
        "share. The fold is the ratio of the two real columns.",
        ["Error", "Model", *ARM_COLUMNS, "Fold"],
        rows,
        labels=2,
        counterpart="Table III",
    )


def decoders_section(index: AuditIndex) -> Section | None:
    return section(
        "Model families",
        "A fold depends on how far the unconstrained architecture starts from an identity that it "
        "was never trained to satisfy. Compare errors across families, and folds only within one.",
        _table_3(index),
    )


def selection_table(index: AuditIndex) -> Table | None:
    """The validation reconstruction of each learning rate that was tried."""
    tried: dict[Subject, dict[str, Arm]] = {}
    for arm in index.arms("unconstrained"):
        if rate := variant_parts(arm.variant).get("learning_rate"):
            subject = Subject(arm.model, "", "")
            tried.setdefault(subject, {})[rate] = arm
    rates = sorted({rate for arms in tried.values() for rate in arms}, key=float)
    rows = []
    for subject, label in index.names(tried).items():
        errors = {
            rate: arm.mean("reconstruction", split="val") for rate, arm in tried[subject].items()
        }
        cells = {rate: number(errors.get(rate)) for rate in rates}
        best = min(errors, key=errors.__getitem__)
        rows.append([label, *{**cells, best: Strong(cells[best])}.values()])
    return table(
        "selection",
        "Choice of learning rate",
        "Reconstruction error of the unconstrained model on validation recordings. The lowest, in "
        "bold, is used for every arm of that model.",
        ["Model", *(("Learning rate", rate) for rate in rates)],
        rows,
    )


def _curve(arm: Arm, role: str) -> Series:
    spans = sorted({int(row.horizon) for row in arm.rows.get("additivity", ()) if row.horizon})
    seeds = {k: list(arm.by_seed("additivity", horizon=str(k)).values()) for k in spans}
    seeds = {k: values for k, values in seeds.items() if values}
    middle = [average(values) for values in seeds.values()]
    low, high = ([end(values) for values in seeds.values()] for end in (min, max))
    return Series(role, list(seeds), middle, low, high, colour=ARM_COLOURS[role])


def _unnormalised_folds(index: AuditIndex) -> Table | None:
    measure = "additivity_expectation"
    spans = sorted({row.horizon for row in index.results.rows if row.horizon}, key=int)
    rows = [
        [
            label,
            *(
                fold(
                    ratio(
                        index.baseline(subject).mean(measure, horizon=k),
                        index.own(subject, on).mean(measure, horizon=k),
                    )
                )
                for on in ("real", "destroyed")
                for k in spans
            ),
        ]
        for subject, label in index.names(index.main).items()
    ]
    columns = [(f"Constrained, {on}", f"{k} steps") for on in ("real", "destroyed") for k in spans]
    return table(
        "horizons",
        "Folds over longer spans, as ALAM reports them",
        "The mean unnormalised residual of the unconstrained model on real pairings, over that of "
        "the constrained model.",
        ["Model", *columns],
        rows,
    )


def horizons_section(index: AuditIndex) -> Section | None:
    panels = []
    for subject, label in index.names(index.described).items():
        curves = [_curve(arm, role) for _, role, arm in index.compared([subject])]
        if drawn := [curve for curve in curves if curve.x]:
            panels.append(
                PlotPanel("Steps in the span", "Additivity error", drawn, label, log_y=True)
            )
    return section(
        "Longer spans",
        "The code of a span of several steps is set against the composition of those steps. A low "
        "error on long spans speaks for temporal structure only if the model trained on destroyed "
        "pairings fails to match it.",
        figure(
            "horizons",
            "Additivity by length of span",
            "Medians over test spans, each arm on its own pairing: the mean over seeds, shaded by "
            "their range.",
            panels,
            columns=3 if len(panels) % 3 == 0 else 2,
        ),
        _unnormalised_folds(index),
    )
