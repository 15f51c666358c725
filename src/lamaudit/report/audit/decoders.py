"""Model families side by side (Table III), and the choice of learning rate."""

from __future__ import annotations

from lamaudit.core.formatting import fold, number
from lamaudit.report.audit.index import Arm, Case, Index, average, ratio
from lamaudit.report.audit.layout import ERRORS, section, table
from lamaudit.report.exhibits import Section, Strong, Table

_PAIRINGS = ("real", "destroyed")
_RATE = "learning_rate="


def pooled(cases: list[Case]) -> dict[Case, list[Case]]:
    """The cases that differ only in their data, under a case that names no data."""
    groups: dict[Case, list[Case]] = {}
    for case in cases:
        model = case.model._replace(dataset="", encoder="", triple_rule="")
        groups.setdefault(case._replace(model=model), []).append(case)
    return groups


def _table_3(index: Index) -> Table | None:
    # Only data that every family saw, so that the rows are means over the same data.
    data_of: dict[str, set[tuple[str, ...]]] = {}
    for case in index.main:
        data_of.setdefault(case.model.family, set()).add(case.model[:2])
    if len(data_of) < 2:
        return None
    shared = set.intersection(*data_of.values())
    groups = pooled([case for case in index.main if case.model[:2] in shared])
    rows = []
    for error in ERRORS:
        for group, label in index.names(groups).items():
            levels = [
                average(arm_of(case, on).mean(error) for case in groups[group])
                for arm_of in (index.baseline, index.own)
                for on in _PAIRINGS
            ]
            rows.append([error, label, *map(number, levels), fold(ratio(levels[0], levels[2]))])
    arms = [(arm, on) for arm in ("Unconstrained", "Constrained") for on in _PAIRINGS]
    return table(
        "table3_decoders",
        "Errors by model family",
        "Each run's median, averaged over realisations, seeds and the data sets that all families "
        "share. The fold is the ratio of the two real columns.",
        ["Error", "Model", *arms, "Fold"],
        rows,
        labels=2,
        counterpart="Table III",
    )


def decoders_section(index: Index) -> Section | None:
    return section(
        "Model families",
        "A fold depends on how far the unconstrained architecture starts from an identity that it "
        "was never trained to satisfy. Compare errors across families, and folds only within one.",
        _table_3(index),
    )


def selection_table(index: Index) -> Table | None:
    """The validation reconstruction of each learning rate that was tried."""
    tried: dict[Case, dict[str, Arm]] = {}
    for arm in index.arms("unconstrained"):
        if arm.variant.startswith(_RATE):
            case = Case(arm.model, "", "")
            tried.setdefault(case, {})[arm.variant.removeprefix(_RATE)] = arm
    rates = sorted({rate for arms in tried.values() for rate in arms}, key=float)
    rows = []
    for case, label in index.names(tried).items():
        errors = {
            rate: arm.mean("reconstruction", split="val") for rate, arm in tried[case].items()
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
