"""The paper's central exhibits: Fig. 1b, and Tables I and II."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.core.formatting import MISSING, change, fold, number, percent, span
from lamaudit.core.results import Finding
from lamaudit.report.audit.index import Case, Index, ratio
from lamaudit.report.audit.layout import ERRORS, Heading, figure, section, table
from lamaudit.report.exhibits import DotPanel, Dots, Figure, Guide, Section, Table

_PAIRINGS = ("real", "destroyed")


def _real_dots(label: str, constraint: Finding) -> Dots:
    """The corrected fold, upside down, is the error relative to the unconstrained model's."""
    interval = constraint.seed_interval or constraint.recording_interval
    return Dots(
        label,
        [ratio(1, value) for value in constraint.details["by_seed"].values()],
        ratio(1, constraint.estimate),
        interval and (ratio(1, interval[1]), ratio(1, interval[0])),
        "constrained, real pairings",
    )


def _destroyed_dots(label: str, certificate: Finding, real: Dots | None) -> Dots:
    return Dots(
        label,
        list(certificate.details["by_seed"].values()),
        certificate.estimate,
        certificate.seed_interval or certificate.recording_interval,
        "constrained, retrained on destroyed pairings",
        "red",
        change(ratio(certificate.estimate, real.centre) - 1) if real else "",
    )


def _figure_1b(index: Index) -> Figure | None:
    dots = []
    for case, label in index.names(index.main).items():
        constraint = index.finding("constraint", case, "additivity")
        real = _real_dots(label, constraint) if constraint and constraint.seeds else None
        dots += [real] if real else []
        if (certificate := index.finding("certificate", case, "additivity")) and certificate.seeds:
            dots.append(_destroyed_dots(label, certificate, real))
    axis = "Additivity error, relative to the unconstrained model on real pairings"
    return figure(
        "fig1b_retraining",
        "Additivity after retraining on destroyed pairings",
        "Each dot is a seed. The mark is their geometric mean, and the bar its 95% interval over "
        "seeds (with one seed, over test recordings). The red label is the change from the black "
        "mark to the red one.",
        [DotPanel(axis, dots, guides=[Guide(1, "unconstrained, real pairings")], log=True)]
        if dots
        else [],
        counterpart="Fig. 1b",
    )


def _table_1(index: Index) -> Table | None:
    rows = []
    for case, label in index.names(index.main).items():
        for error in ERRORS:
            if found := index.finding("constraint", case, error):
                told = found.details
                levels = [
                    number(told.get(arm)) for arm in ("untrained", "unconstrained", "constrained")
                ]
                folds = [
                    fold(told.get("raw_fold")),
                    fold(found.estimate),
                    span(found.seed_interval or found.recording_interval),
                ]
                rows.append([label, error, *levels, *folds, percent(told.get("share"))])
    columns: list[Heading] = [
        "Model",
        "Error",
        *(("Error of Eq. (1)", arm) for arm in ("untrained", "unconstr.", "constr.")),
        *(("Fold", name) for name in ("raw", "corrected", "95% interval")),
        "Share",
    ]
    return table(
        "table1_folds",
        "Fold reduction",
        "Errors are medians over test triples, averaged over seeds. The raw fold is against the "
        "untrained model. The corrected fold is against the trained, unconstrained one: the "
        "geometric mean of the seeds' ratios, with its interval over seeds (with one seed, over "
        "test recordings). The share is the part of the whole reduction that the constraint "
        "accounts for.",
        columns,
        rows,
        labels=2,
        counterpart="Table I",
    )


def pairing_table(
    index: Index, cases: Sequence[Case], name: str, title: str, counterpart: str = ""
) -> Table | None:
    """Both errors with and without the constraint, on real and destroyed pairings."""
    rows = []
    for case, label in index.names(cases).items():
        arms = [index.baseline(case, on) for on in _PAIRINGS] + [
            index.own(case, on) for on in _PAIRINGS
        ]
        found = index.finding("certificate", case, "additivity")
        for error in ERRORS:
            verdict = found.verdict if found and error == "additivity" else ""
            levels = [number(arm.mean(error)) for arm in arms]
            rows += [[label, error, *levels, verdict]] if set(levels) != {MISSING} else []
    arm_columns = [(arm, on) for arm in ("Unconstrained", "Constrained") for on in _PAIRINGS]
    return table(
        name,
        title,
        "Each arm is trained and scored on the pairing named. Medians over test triples, averaged "
        "over realisations and seeds. The certificate sets the constrained model on destroyed "
        "pairings against the unconstrained one on real pairings.",
        ["Model", "Error", *arm_columns, ("Certificate", "verdict")],
        rows,
        labels=2,
        counterpart=counterpart,
    )


def control_section(index: Index) -> Section | None:
    return section(
        "The retraining control",
        "The constrained model is trained again after every successor has been swapped for another "
        "frame of its recording. If it still beats the unconstrained model (red to the left of the "
        "dashed line), the low error does not need the real order. If it falls behind (red to the "
        "right, with black to the left), that reading survives this test.",
        _figure_1b(index),
        _table_1(index),
        pairing_table(
            index,
            index.main,
            "table2_pairings",
            "Real and destroyed pairings",
            "Table II",
        ),
        main=True,
    )
