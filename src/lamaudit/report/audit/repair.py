"""The violation-contrastive repair: how much separation it buys, and at what cost."""

from __future__ import annotations

from dataclasses import replace

from lamaudit.core.formatting import fold, signed
from lamaudit.core.index import Arm, ModelKey, Subject
from lamaudit.core.results import variant_parts
from lamaudit.report.audit.control import pairing_table
from lamaudit.report.audit.layout import (
    AuditIndex,
    Column,
    figure,
    ratio,
    section,
    table,
)
from lamaudit.report.exhibits import Colour, Guide, PlotPanel, Section, Series, Table

_BUDGET = 2.0
_SYMBOLS = {"weight": "λ", "margin": "m"}
_SPLITS = ("train", "test")
_KINDS: dict[str, Colour] = {
    "unconstrained": "blue",
    "constraint alone": "black",
    "repair": "orange",
    "repair, hinge=triple": "green",
    "repair, negatives=matched": "purple",
}
_SEPARATIONS = [
    Column((group, split), measure, signed, split=split)
    for group, measure in (
        ("Swap", "separation"),
        ("Redrawn", "separation_redrawn"),
        ("Matched", "separation_matched"),
        ("Swap, by means", "separation_mean"),
    )
    for split in _SPLITS
]


def _arms(index: AuditIndex, model: ModelKey) -> list[Arm]:
    return [
        arm
        for objective in ("unconstrained", "algebra", "repair")
        for arm in index.arms(objective)
        if arm.model == model and arm.trained_on == "real" and arm.runs("separation")
    ]


def _kind(arm: Arm) -> str:
    if arm.objective != "repair":
        return "unconstrained" if arm.objective == "unconstrained" else "constraint alone"
    own = f"repair, {arm.variant}"
    return own if own in _KINDS else "repair"


def _setting(arm: Arm) -> str:
    parts = variant_parts(arm.variant).items()
    settings = [f"{_SYMBOLS.get(name, name)}={value}" for name, value in parts]
    return ", ".join(
        settings if settings and arm.objective == "repair" else [arm.objective, *settings]
    )


def _cost(index: AuditIndex, arm: Arm) -> float:
    baseline = index.baseline(Subject(arm.model, arm.objective, arm.variant))
    return ratio(arm.mean("reconstruction"), baseline.mean("reconstruction"))


def _panel(index: AuditIndex, model: ModelKey, label: str, split: str) -> PlotPanel:
    series = []
    for kind, colour in _KINDS.items():
        if arms := [arm for arm in _arms(index, model) if _kind(arm) == kind]:
            seeds = [arm.by_seed("separation", split=split).values() for arm in arms]
            middle = [arm.mean("separation", split=split) for arm in arms]
            low, high = ([end(values) for values in seeds] for end in (min, max))
            costs = [_cost(index, arm) for arm in arms]
            point = Series(kind, costs, middle, low, high, "points", colour)
            series.append(
                point if kind.startswith("repair") else replace(point, style="open points")
            )
    return PlotPanel(
        "Reconstruction error / unconstrained",
        "Separation",
        series,
        f"{label}: {split} triples",
        x_guides=[Guide(_BUDGET, "reconstruction budget")],
        y_guides=[Guide(0)],
        log_x=True,
    )


def _separations(index: AuditIndex, named: dict[Subject, str]) -> Table | None:
    rows = [
        [
            label,
            _setting(arm),
            fold(_cost(index, arm)),
            *(column.cell(arm) for column in _SEPARATIONS),
        ]
        for subject, label in named.items()
        for arm in _arms(index, subject.model)
    ]
    return table(
        "repair",
        "Separation by kind of false triple",
        "Arms named by a setting are forms of the repair, with weight λ and margin m. Cost is the "
        "test reconstruction error over the unconstrained model's. Redrawn triples keep no true "
        "edge; matched ones keep the recording, the first pair and the step's size. Both are drawn "
        "independently of the training's negatives, but on training triples many coincide with "
        "them. A gap that shows only in the means comes from a few tiny normalisers.",
        ["Model", "Arm", "Cost", *(column.heading for column in _SEPARATIONS)],
        rows,
        labels=2,
    )


def repair_section(index: AuditIndex) -> Section | None:
    named = index.names(
        Subject(arm.model, "", "") for arm in index.arms("repair") if arm.runs("separation")
    )
    panels = [
        _panel(index, subject.model, label, split)
        for subject, label in named.items()
        if index.baseline(subject).runs("reconstruction")
        for split in _SPLITS
    ]
    subjects = [
        subject
        for subject in index.constrained
        if subject.objective == "repair" and subject not in index.main
    ]
    return section(
        "The violation-contrastive repair",
        "The repair asks the algebra to fail on false triples. Separation is the median additivity "
        "error on false triples minus that on real ones. The repair works where it rises above "
        "both baselines, on test triples, without passing twice the unconstrained reconstruction "
        "error.",
        figure(
            "repair",
            "Separation against the reconstruction budget",
            "Each point is one configuration trained on real pairings: the mean over seeds, with "
            "their range. False triples are those of the swap.",
            panels,
            columns=2,
        ),
        _separations(index, named),
        pairing_table(
            index, subjects, "repair_pairings", "The repair under the retraining control"
        ),
    )
