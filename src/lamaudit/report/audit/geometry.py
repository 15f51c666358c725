"""How the errors vary with the shape of a triple (Fig. 2)."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from lamaudit.core.index import Arm, Subject, average
from lamaudit.measures.algebra.geometry import BINS
from lamaudit.report.audit.effects import pooled
from lamaudit.report.audit.layout import (
    ARM_COLOURS,
    GIVEN,
    TWINS,
    AuditIndex,
    ratio,
    section,
)
from lamaudit.report.exhibits import Figure, PlotPanel, Section, Series

_BINS = [str(number + 1) for number in range(BINS)]
_MOST_FIGURES = 3
_MIDDLE = _BINS[BINS // 2]
_AXES = {
    "bend": ("additivity", "Bend angle (degrees)"),
    "displacement": ("reversibility", "Displacement, relative to its median"),
}

_ANCHORS = ("constrained", GIVEN, TWINS[0])

Pairs = Sequence[tuple[Arm, Arm]]
"""For each data set, an arm and the constrained real-pair arm that sets its scale."""


def _binned(arm: Arm, axis: str, part: str) -> list[float]:
    return [arm.mean(f"{axis}_{part}", bin=at) for at in _BINS]


def _curve(pairs: Pairs, axis: str, part: str) -> list[float]:
    curves = []
    for arm, anchor in pairs:
        if part == "position":
            scale = 1.0 if axis == "bend" else arm.mean(f"{axis}_position", bin=_MIDDLE)
        elif part.startswith("error"):
            scale = anchor.mean(_AXES[axis][0])
        else:
            scale = median(_binned(anchor, axis, part))
        curves.append([ratio(value, scale) for value in _binned(arm, axis, part)])
    return [average(values) for values in zip(*curves, strict=True)]


def _panels(by_role: dict[str, Pairs], axis: str) -> tuple[PlotPanel, PlotPanel]:
    errors, parts = [], []
    for role, pairs in by_role.items():
        x, colour = _curve(pairs, axis, "position"), ARM_COLOURS[role]
        low, high = (
            _curve(pairs, axis, f"error_q{q}") if role in _ANCHORS else [] for q in (25, 75)
        )
        errors.append(Series(role, x, _curve(pairs, axis, "error"), low, high, colour=colour))
        parts.append(Series(role, x, _curve(pairs, axis, "numerator"), colour=colour))
        norms = _curve(pairs, axis, "normaliser")
        parts.append(
            Series(
                "normaliser" if role in _ANCHORS else "", x, norms, style="dashed", colour=colour
            )
        )
    error, x_label = _AXES[axis]
    return (
        PlotPanel(
            x_label, "Error, relative", errors, f"{error.capitalize()}: the error", log_y=True
        ),
        PlotPanel(
            x_label, "Norm, relative", parts, f"{error.capitalize()}: its two parts", log_y=True
        ),
    )


def _figure_2(index: AuditIndex, subjects: list[Subject], suffix: str, label: str) -> Figure:
    by_role: dict[str, list[tuple[Arm, Arm]]] = {}
    for subject, role, arm in index.compared(subjects):
        if "bend_error" in arm.rows:
            by_role.setdefault(role, []).append((arm, index.own(subject)))
    bend, displacement = (_panels(dict(by_role), axis) for axis in _AXES)
    anchor = "scored" if GIVEN in by_role else "trained" if TWINS[0] in by_role else "constrained"
    data = ", ".join(dict.fromkeys(subject.model.dataset for subject in subjects))
    return Figure(
        f"fig2_geometry{suffix}",
        f"Error, numerator and normaliser{label and ': '}{label}",
        f"Medians in five bins of test triples, averaged over seeds and data ({data}), relative to "
        f"the median of the {anchor} model on real pairings. Above, the error, shaded by that "
        "model's interquartile range. Below, its numerator (solid) and its normaliser (dashed).",
        [bend[0], displacement[0], bend[1], displacement[1]],
        columns=2,
        counterpart="Fig. 2",
    )


def geometry_section(index: AuditIndex) -> Section | None:
    bends = {
        subject: _binned(index.own(subject), "bend", "position") for subject in index.described
    }
    # Where every triple has the same shape, there is no curve to draw.
    groups = pooled([subject for subject, bend in bends.items() if bend[-1] - bend[0] > 1])
    labels = index.names(pooled(index.described))
    figures = [
        _figure_2(index, subjects, f"_{place}" if place > 1 else "", labels[group])
        for place, (group, subjects) in enumerate(list(groups.items())[:_MOST_FIGURES], 1)
    ]
    return section(
        "Geometry of the triples",
        "The error is a ratio. Where the error changes across triples while its numerator stays "
        "flat, the change comes from the normaliser: from the shape of the triple, and not from "
        "how well its codes compose."
        + f" The first {_MOST_FIGURES} models are drawn."
        * (len(groups) > _MOST_FIGURES),
        *figures,
    )
