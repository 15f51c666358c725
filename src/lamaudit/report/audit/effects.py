"""Intervals and sign counts, and the verdicts under each definition of the error."""

from __future__ import annotations

from lamaudit.core.formatting import MISSING, fold, number, signed, span
from lamaudit.core.results import QUESTIONS, Finding
from lamaudit.report.audit.index import Index, ratio
from lamaudit.report.audit.layout import Heading, section, table
from lamaudit.report.exhibits import Section, Table

_DEFINITIONS = {
    "additivity": "Eq. (1)",
    "additivity_expectation": "ALAM",
    "additivity_ratio": "AC-LAM",
}
_RATIOS = ("constraint", "certificate")


def _effect(found: Finding) -> list[str]:
    shown = number if found.question in _RATIOS else signed
    return [
        shown(found.estimate),
        span(found.seed_interval, shown),
        span(found.recording_interval, shown),
        f"{found.positive} of {found.seeds}",
        number(found.sign_p),
        found.verdict,
    ]


def effects_section(index: Index) -> Section | None:
    tested = [
        (case, found)
        for case in index.cases_of(*QUESTIONS)
        for question in QUESTIONS
        if (found := index.finding(question, case)) and found.positive is not None and found.seeds
    ]
    named = index.names(case for case, _ in tested)
    intervals = [("Interval", over) for over in ("seeds", "recordings")]
    return section(
        "Intervals and sign counts",
        "A verdict needs the interval over seeds and the interval over test recordings to agree. "
        "The exact p-value flips the sign of each seed's effect; under six seeds it cannot reach "
        "0.05. The verdicts are not corrected for their number: the primary ones were fixed "
        "beforehand, and the others show how far they generalise.",
        table(
            "effects",
            "Paired effects",
            "The estimate is the corrected fold (constraint), the ratio of errors (certificate), "
            "the gain in win rate over the twin (succession), or the change in the probe's score "
            "(action). Above counts the seeds with a ratio above 1, or a difference above 0. "
            "Intervals are at 95%; for succession they allow for its three statistics, and are at "
            "90% where they show equivalence.",
            ["Model", "Question", "Estimate", *intervals, "Above", "p", "Verdict"],
            [[named[case], found.question, *_effect(found)] for case, found in tested],
            labels=2,
        ),
    )


def _definitions(index: Index) -> Table | None:
    rows = []
    for case, label in index.names(index.main).items():
        arms = (index.baseline(case), index.own(case), index.own(case, "destroyed"))
        for measure, definition in _DEFINITIONS.items():
            row = [label, definition, *(number(arm.mean(measure)) for arm in arms)]
            for question in _RATIOS:
                found = index.finding(question, case, measure)
                row += [number(found.estimate), found.verdict] if found else [MISSING, MISSING]
            rows.append(row)
    columns: list[Heading] = [
        *("Model", "Definition", "Unconstr."),
        *(("Constrained", "real"), ("Constrained", "destroyed")),
        *(("Constraint", "fold"), ("Constraint", "verdict")),
        *(("Certificate", "ratio"), ("Certificate", "verdict")),
    ]
    caption = (
        "Eq. (1) is the median of the normalised residual, ALAM's is the mean residual, and "
        "AC-LAM's the mean squared residual over the mean squared one-step code."
    )
    return table("definitions", "Additivity under three definitions", caption, columns, rows, 2)


def _factors(index: Index) -> Table | None:
    rows = []
    for case, label in index.names(index.main).items():
        without, with_it = index.baseline(case), index.own(case)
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


def definitions_section(index: Index) -> Section | None:
    return section(
        "Definitions of the error",
        "Published work defines the additivity error in three ways. A fold is comparable only "
        "within one definition, and a verdict that changes between them should be quoted with its "
        "definition.",
        _definitions(index),
        _factors(index),
    )
