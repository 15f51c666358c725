"""Hand-built codes: beside a model that was only scored, and the exact ones of a simulation."""

from __future__ import annotations

from lamaudit.core.formatting import decimals, number, span
from lamaudit.core.index import Arm
from lamaudit.questions.thresholds import differenced
from lamaudit.report.audit.layout import (
    ERRORS,
    AuditIndex,
    Column,
    Heading,
    section,
    table,
    variant_in_words,
)
from lamaudit.report.exhibits import Section, Table

_REFERENCES = {
    "constant": "a constant code",
    "difference": "the {} difference",
    "quantised-difference": "that difference, quantised",
}
EXACT = {
    "controllable-difference": "what the agent controls",
    "nuisance-difference": "a nuisance",
    "mixture-difference": "both",
}


def _codes(index: AuditIndex) -> list[tuple[str, Arm]]:
    """Each scored model and then each reference, with its name."""
    several_data = len({subject.model[:2] for subject in index.scored}) > 1

    def name(what: str, arm: Arm) -> str:
        data = arm.model[:2] if several_data else ()
        return ", ".join(
            filter(None, (*data, what, arm.model.level, variant_in_words(arm.variant)))
        )

    # Every route scores the references, but they are shown only beside a model on their data.
    data_scored = {subject.model[:2] for subject in index.scored}
    references = [arm for arm in index.references(*_REFERENCES) if arm.model[:2] in data_scored]
    return [
        *(
            (name(subject.model.family, index.own(subject)), index.own(subject))
            for subject in index.scored
        ),
        *(
            (name(_REFERENCES[arm.model.family].format(differenced(arm.model.encoder)), arm), arm)
            for arm in references
        ),
    ]


def _errors(codes: list[tuple[str, Arm]]) -> Table | None:
    moved = "additivity_destroyed_over_real"
    rows = [
        [
            error,
            label,
            number(arm.mean(error)),
            span(arm.interval(error)),
            number(arm.mean(f"{error}_centred")),
            number(arm.mean(error, on="destroyed")),
            number(arm.mean(moved)) if error == "additivity" else "",
            span(arm.interval(moved)) if error == "additivity" else "",
        ]
        for error in ERRORS
        for label, arm in codes
    ]
    columns: list[Heading] = [
        *("Error", "Code"),
        *(("Real pairings", part) for part in ("median", "interval", "centred")),
        "Destroyed",
        *(("Destroyed / real", part) for part in ("ratio", "interval")),
    ]
    caption = (
        "Median errors, with 95% intervals over test recordings. Centred is the error once the "
        "code's constant offset is removed, which leaves nothing of a constant code."
    )
    return table("score", "Errors on both pairings", caption, columns, rows, labels=2)


def scored_section(index: AuditIndex) -> Section | None:
    return section(
        "The algebraic errors",
        "Without any training, a constant code scores exactly 1 and 2, and a plain difference "
        "scores 0. A higher error on destroyed pairings may only mean that the model "
        "never saw such pairs: testing the certificate takes retraining.",
        _errors(_codes(index)),
    )


def exact_section(index: AuditIndex) -> Section | None:
    columns = [
        *(
            Column((error.capitalize(), on), error, on=on)
            for error in ERRORS
            for on in ("real", "destroyed")
        ),
        Column("Action R²", "action_r2_code", decimals),
    ]
    exact = index.references(*EXACT)
    return section(
        "Three exact codes",
        "Each of these hand-built codes is the difference of some coordinates of the simulated "
        "world. Compare what the errors say about them with what they know about the action.",
        table(
            "exact_codes",
            "Exact difference codes",
            "Median errors on real and destroyed pairings, and the action that a ridge probe "
            "reads from the code.",
            ["World", "Difference of", *(column.heading for column in columns)],
            [
                [arm.model.dataset, EXACT[arm.model.family], *(c.cell(arm) for c in columns)]
                for arm in exact
            ],
            labels=2,
        ),
    )
