"""The retraining control (Fig. 1b, Tables I and II), and the quality of the destroyed pairing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lamaudit.core.formatting import MISSING, change, decimals, fold, number, percent, span
from lamaudit.core.index import Arm, Subject
from lamaudit.core.results import Finding
from lamaudit.report.audit.layout import (
    ARM_COLUMNS,
    ERRORS,
    PAIRINGS,
    AuditIndex,
    Column,
    Heading,
    data_name,
    figure,
    interval_meaning,
    ratio,
    section,
    table,
)
from lamaudit.report.exhibits import DotPanel, Dots, Figure, Guide, Section, Table


def _real_dots(label: str, constraint: Finding) -> Dots:
    """The corrected fold, upside down, is the error relative to the unconstrained model's."""
    interval = constraint.interval
    return Dots(
        label,
        [ratio(1, value) for value in constraint.details["by_seed"].values()],
        ratio(1, constraint.estimate),
        interval and (ratio(1, interval[1]), ratio(1, interval[0])),
        "with the loss",
    )


def _destroyed_dots(label: str, certificate: Finding, real: Dots | None) -> Dots:
    return Dots(
        label,
        list(certificate.details["by_seed"].values()),
        certificate.estimate,
        certificate.interval,
        "with the loss, trained and scored on wrong pairs",
        "red",
        change(ratio(certificate.estimate, real.centre) - 1) if real else "",
    )


def _figure_1b(index: AuditIndex) -> Figure | None:
    dots = []
    for subject, label in index.names(index.main).items():
        constraint = index.finding("constraint", subject, "additivity")
        label += " (degenerate)" if constraint and "degenerate" in constraint.details else ""
        real = _real_dots(label, constraint) if constraint and constraint.seeds else None
        dots += [real] if real else []
        if (
            certificate := index.finding("certificate", subject, "additivity")
        ) and certificate.seeds:
            dots.append(_destroyed_dots(label, certificate, real))
    axis = "Additivity error, relative to no loss (log scale)"
    return figure(
        "fig1b_retraining",
        "Additivity after retraining on wrongly paired frames",
        "Each dot is a seed. The mark is their geometric mean, and the bar its 95% interval. "
        f"{interval_meaning(index)} The red label is the change from the black mark to the red "
        "one.",
        [DotPanel(axis, dots, guides=[Guide(1, "without the algebraic loss")], log=True)]
        if dots
        else [],
        counterpart="Fig. 1b",
    )


def _with_interval(part: Mapping[str, Any] | None, form: Callable[[float | None], str]) -> str:
    """An estimate of a finding's details, with its interval in brackets."""
    return f"{form(part['estimate'])} ({span(part['interval'], form)})" if part else MISSING


def _table_1(index: AuditIndex) -> Table | None:
    rows = []
    for subject, label in index.names(index.main).items():
        for error in ERRORS:
            if found := index.finding("constraint", subject, error):
                details = found.details
                levels = [
                    number(details.get(arm))
                    for arm in ("untrained", "unconstrained", "constrained")
                ]
                folds = [
                    fold(details.get("raw_fold")),
                    fold(found.estimate),
                    span(found.interval),
                    _with_interval(details.get("decoded_fold"), number),
                ]
                rows.append([label, error, *levels, *folds, percent(details.get("share"))])
    columns: list[Heading] = [
        "Model",
        "Error",
        *(("Median error", arm) for arm in ("untrained", "unconstr.", "constr.")),
        *(("Fold", name) for name in ("raw", "corrected", "95% interval", "on dec(z)")),
        "Share",
    ]
    return table(
        "table1_folds",
        "Fold reduction",
        "Errors are medians over test triples, averaged over seeds. The raw fold is against the "
        "untrained model. The corrected fold is against the trained, unconstrained one: the "
        f"geometric mean of the seeds' ratios, with its interval. {interval_meaning(index)} On "
        "dec(z) it is taken on the change of state that the decoder makes of the code. The "
        "share is the part of the whole reduction that the constraint accounts for.",
        columns,
        rows,
        labels=2,
        counterpart="Table I",
    )


def _shares_kept(index: AuditIndex) -> Table | None:
    shown = {
        "ratio_on_destroyed": (("Retrained / unconstrained", "on destroyed"), number),
        "ratio_on_real": (("Retrained / unconstrained", "on real"), number),
        "share_kept": (("Share kept", "on destroyed"), percent),
        "share_kept_on_real": (("Share kept", "on real"), percent),
    }
    rows = []
    for subject, label in index.names(index.main).items():
        found = index.finding("certificate", subject, "additivity")
        if found and "ratio_on_real" in found.details:
            cells = (_with_interval(found.details[name], form) for name, (_, form) in shown.items())
            rows.append([label, *cells])
    return table(
        "share_kept",
        "What retraining on destroyed pairings keeps",
        "Each ratio of additivity errors has both models scored on the same triples. The share is "
        "of the constraint's fall in the error's logarithm, with the retrained model scored on the "
        "triples named; the paper scores it on destroyed ones. In brackets are 95% intervals.",
        ["Model", *(heading for heading, _ in shown.values())],
        rows,
    )


def pairing_table(
    index: AuditIndex, subjects: Sequence[Subject], name: str, title: str, counterpart: str = ""
) -> Table | None:
    """Both errors with and without the constraint, on real and destroyed pairings."""
    rows = []
    for subject, label in index.names(subjects).items():
        arms = [index.baseline(subject, on) for on in PAIRINGS] + [
            index.own(subject, on) for on in PAIRINGS
        ]
        found = index.finding("certificate", subject, "additivity")
        for error in ERRORS:
            verdict = found.verdict if found and error == "additivity" else ""
            levels = [number(arm.mean(error)) for arm in arms]
            rows += [[label, error, *levels, verdict]] if set(levels) != {MISSING} else []
    return table(
        name,
        title,
        "Each arm is trained and scored on the pairing named. Medians over test triples, averaged "
        "over realisations and seeds. The certificate sets the constrained model on destroyed "
        "pairings against the unconstrained one on real pairings.",
        ["Model", "Error", *ARM_COLUMNS, ("Certificate", "verdict")],
        rows,
        labels=2,
        counterpart=counterpart,
    )


def control_section(index: AuditIndex) -> Section | None:
    return section(
        "The retraining control",
        "The constrained model is trained again after every successor has been swapped for another "
        "frame of its recording. If it still beats the unconstrained model (red to the left of the "
        "dashed line), a lower error does not need the real order. If it falls behind (red to the "
        "right, with black to the left), and does so on the same real frames too, a lower error "
        "survives as evidence.",
        _figure_1b(index),
        main=True,
    )


def folds_section(index: AuditIndex) -> Section | None:
    return section(
        "The errors, and how far the loss lowers them",
        "",
        _table_1(index),
        _shares_kept(index),
        pairing_table(
            index,
            index.main,
            "table2_pairings",
            "Real and destroyed pairings",
            "Table II",
        ),
    )


_SWAP = [
    Column(("Impostor", "steps away"), "swap_steps_moved"),
    Column(("Impostor", "step size"), "swap_magnitude_ratio"),
    Column(("Impostor", "new label"), "swap_label_changed_share", percent),
    Column(("Real edge kept", "a-b"), "real_edge_share_ab", percent),
    Column(("Real edge kept", "b-c"), "real_edge_share_bc", percent),
    Column(("Real edge kept", "a-c"), "real_edge_share_ac", percent),
    Column(("Real edge kept", "any"), "real_edge_share_any", percent),
    Column(("Real told from destroyed", "by size"), "nearer_is_true_share", decimals),
    Column(("Real told from destroyed", "linear"), "linear_classifier_accuracy", decimals),
    Column(("Real told from destroyed", "MLP"), "mlp_classifier_accuracy", decimals),
]


def _swap(index: AuditIndex) -> Table | None:
    rows = [
        [
            data_name(arm),
            arm.model.triple_rule,
            *(c._replace(on="destroyed").cell(arm) for c in _SWAP),
        ]
        for arm in index.references("swap")
    ]
    return table(
        "swap_quality",
        "What the swap changed",
        "On test transitions, averaged over realisations. Steps away is the median distance from "
        "the true successor, and step size the median ratio to the true step. A real edge joins "
        "two neighbours, in either direction. The last columns are how often the smaller step is "
        "the true one, and the balanced accuracy of classifiers on the feature difference; chance "
        "is 0.5.",
        ["Data", "Rule", *(column.heading for column in _SWAP)],
        rows,
        labels=2,
    )


def _rises(real: Arm, twin: Arm) -> str:
    before = real.by_seed("additivity")
    rose = [run.value > before[run.seed] for run in twin.runs("additivity") if run.seed in before]
    return f"{sum(rose)} of {len(rose)}" if rose else MISSING


def _cross(index: AuditIndex) -> Table | None:
    rows = []
    for subject, label in index.names(index.main).items():
        for role, arm_of in (("unconstrained", index.baseline), ("constrained", index.own)):
            real, twin = (arm_of(subject, on) for on in PAIRINGS)
            levels = [arm.mean("additivity", on=on) for arm in (real, twin) for on in PAIRINGS]
            rise = change(ratio(levels[3], levels[0]) - 1)
            correlation = decimals(twin.mean("swap_distance_correlation"))
            rows.append([label, role, *map(number, levels), rise, _rises(real, twin), correlation])
    columns: list[Heading] = [
        *("Model", "Arm"),
        *((f"Trained on {trained}", on) for trained in PAIRINGS for on in PAIRINGS),
        *(("Retraining", "change"), ("Retraining", "rose in"), "Rank corr."),
    ]
    return table(
        "cross",
        "Additivity by training pairing and scoring pairing",
        "The lower heading is the pairing scored on. The change runs from the first of the four "
        "columns to the last, and rose in counts the runs (seeds times realisations) that went up. "
        "The rank correlation is between a destroyed triple's error and how far its swap reached.",
        columns,
        rows,
        labels=2,
    )


def destruction_section(index: AuditIndex) -> Section | None:
    main = {subject.model for subject in index.main}
    others = [subject for subject in index.constrained if subject.model not in main]
    paired = {(subject.model[:4], subject.objective) for subject in others}
    both_rules = [
        subject for subject in index.constrained if (subject.model[:4], subject.objective) in paired
    ]
    return section(
        "The destroyed pairing",
        "The control is only as good as the swap. Many surviving real edges make it too mild, and "
        "impostors that are easy to spot let a model respond to something other than order. The "
        "pre rule builds a triple from two sources and a successor, and the post rule from one "
        "source and two successors.",
        _swap(index),
        _cross(index),
        pairing_table(index, both_rules, "triple_rules", "Both triple rules"),
    )
