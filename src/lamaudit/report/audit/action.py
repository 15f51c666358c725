"""Decodable action content beside the algebraic errors (Table V)."""

from __future__ import annotations

import math

from lamaudit.core.formatting import decimals, number
from lamaudit.core.index import Arm, Subject
from lamaudit.measures.content.probes import LINEAR_SOURCE, LINEAR_WITH_SOURCE
from lamaudit.report.audit.layout import (
    ERRORS,
    GIVEN,
    AuditIndex,
    Column,
    section,
    table,
)
from lamaudit.report.exhibits import Section, Strong, Table

_PROBES = {"action_r2": "Action R²", "balanced_accuracy": "Balanced accuracy"}

Arms = dict[Subject, list[Arm]]


def _probed(index: AuditIndex) -> Arms:
    """For each model, the real-trained arms that its action findings compare."""
    arms: Arms = {}
    models = {subject.model for subject in index.main}
    for subject in index.subjects("action"):
        if subject.model in models:
            listed = arms.setdefault(Subject(subject.model, "", ""), [])
            for arm in (index.baseline(subject), index.own(subject)):
                if arm not in listed and any(arm.runs(f"{probe}_code") for probe in _PROBES):
                    listed.append(arm)
    return {subject: listed for subject, listed in arms.items() if listed}


def _arm_name(arm: Arm) -> str:
    return ", ".join(filter(None, (arm.objective, arm.variant)))


def _probe_columns() -> list[Column]:
    """The scores of whichever probe the data allows."""
    return [
        *(
            Column((unit, inputs), f"{probe}_{inputs}", decimals)
            for probe, unit in _PROBES.items()
            for inputs in ("code", "states", "source")
        ),
        Column(("Deciding probe", "source"), LINEAR_SOURCE, decimals),
        Column(("Deciding probe", "with code"), LINEAR_WITH_SOURCE["code"], decimals),
    ]


def _table_5(index: AuditIndex, arms: Arms) -> Table | None:
    columns = [*(Column(("Error", error), error, number) for error in ERRORS), *_probe_columns()]
    rows = []
    for subject, label in index.names(arms).items():
        block = [[label, _arm_name(arm), *(c.cell(arm) for c in columns)] for arm in arms[subject]]
        for place, column in enumerate(columns, 2):
            values = [arm.mean(column.measure) for arm in arms[subject]]
            if len({row[place] for row in block}) > 1 and not any(map(math.isnan, values)):
                best = block[values.index((min if column.measure in ERRORS else max)(values))][
                    place
                ]
                for row in block:
                    row[place] = Strong(best) if row[place] == best else row[place]
        rows += block
    return table(
        "table5_action",
        "Algebraic errors against action content",
        "All arms are trained on real pairings. A ridge probe, scored on test recordings, reads "
        "the code, both states, or the source frame's features alone. The verdict rests on what "
        "the code adds to the source frame, with each action dimension standardised; the other "
        "scores are in raw units. The lowest errors and highest scores are in bold.",
        ["Model", "Objective", *(column.heading for column in columns)],
        rows,
        labels=2,
        counterpart="Table V, without policy success",
    )


def _dimensions(index: AuditIndex, arms: list[tuple[str, str, Arm]]) -> Table | None:
    """Action R-squared in each dimension, from (row label, column heading, arm)."""
    prefix, headings = "action_r2_code[", list(dict.fromkeys(heading for _, heading, _ in arms))
    cells: dict[tuple[str, str], dict[str, float]] = {}
    for label, heading, arm in arms:
        for measure in (name for name in arm.rows if name.startswith(prefix)):
            dimension = measure[len(prefix) : -1]
            source = index.features(arm).mean(f"action_r2_source[{dimension}]")
            cells.setdefault((label, dimension), {"": source})[heading] = arm.mean(measure)
    return table(
        "action_dimensions",
        "Action R² in each dimension",
        "The pooled score weighs dimensions by their variance, so one of them can carry it.",
        ["Model", "Dimension", "Source frame", *(("From the code", name) for name in headings)],
        [
            [*key, *(decimals(row.get(name)) for name in ("", *headings))]
            for key, row in cells.items()
        ],
        labels=2,
    )


def action_section(index: AuditIndex) -> Section | None:
    arms = _probed(index)
    named = index.names(arms)
    trained = [(named[subject], _arm_name(arm), arm) for subject in arms for arm in arms[subject]]
    scored = [
        (name, GIVEN, index.own(subject)) for subject, name in index.names(index.leading).items()
    ]
    return section(
        "The paper's linear probe",
        "It reads the action in raw units, so its scores differ from those of the probe above. If "
        "a low error went with useful codes, the lowest errors would score highest.",
        _table_5(index, arms),
        _dimensions(index, trained + scored),
    )
