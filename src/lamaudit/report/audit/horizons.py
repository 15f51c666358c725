"""Additivity over spans of several steps."""

from __future__ import annotations

from lamaudit.core.formatting import fold
from lamaudit.report.audit.index import Arm, Index, average, ratio
from lamaudit.report.audit.layout import ROLE_COLOURS, figure, section, table
from lamaudit.report.exhibits import PlotPanel, Section, Series, Table


def _curve(arm: Arm, role: str) -> Series:
    spans = sorted({int(row.horizon) for row in arm.rows.get("additivity", ()) if row.horizon})
    seeds = {k: list(arm.by_seed("additivity", horizon=str(k)).values()) for k in spans}
    seeds = {k: values for k, values in seeds.items() if values}
    middle = [average(values) for values in seeds.values()]
    low, high = ([end(values) for values in seeds.values()] for end in (min, max))
    return Series(role, list(seeds), middle, low, high, colour=ROLE_COLOURS[role])


def _unnormalised_folds(index: Index) -> Table | None:
    measure = "additivity_expectation"
    spans = sorted({row.horizon for row in index.results.rows if row.horizon}, key=int)
    rows = [
        [
            label,
            *(
                fold(
                    ratio(
                        index.baseline(case).mean(measure, horizon=k),
                        index.own(case, on).mean(measure, horizon=k),
                    )
                )
                for on in ("real", "destroyed")
                for k in spans
            ),
        ]
        for case, label in index.names(index.main).items()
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


def horizons_section(index: Index) -> Section | None:
    panels = []
    for case, label in index.names(index.described).items():
        curves = [_curve(arm, role) for _, role, arm in index.compared([case])]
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
