"""How good the destroyed pairing is, and what moves the error: training on it, or scoring on it."""

from __future__ import annotations

from lamaudit.core.formatting import MISSING, change, decimals, number, percent
from lamaudit.report.audit.control import pairing_table
from lamaudit.report.audit.index import Arm, Index, ratio
from lamaudit.report.audit.layout import Column, Heading, data_name, section, table
from lamaudit.report.exhibits import Section, Table

_PAIRINGS = ("real", "destroyed")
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


def _swap(index: Index) -> Table | None:
    rows = [
        [
            data_name(arm),
            arm.model.triple_rule,
            *(c._replace(on="destroyed").cell(arm) for c in _SWAP),
        ]
        for arm in index.arms("reference")
        if arm.model.family == "swap"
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


def _cross(index: Index) -> Table | None:
    rows = []
    for case, label in index.names(index.main).items():
        for role, arm_of in (("unconstrained", index.baseline), ("constrained", index.own)):
            real, twin = (arm_of(case, on) for on in _PAIRINGS)
            levels = [arm.mean("additivity", on=on) for arm in (real, twin) for on in _PAIRINGS]
            rise = change(ratio(levels[3], levels[0]) - 1)
            correlation = decimals(twin.mean("swap_distance_correlation"))
            rows.append([label, role, *map(number, levels), rise, _rises(real, twin), correlation])
    columns: list[Heading] = [
        *("Model", "Arm"),
        *((f"Trained on {trained}", on) for trained in _PAIRINGS for on in _PAIRINGS),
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


def destruction_section(index: Index) -> Section | None:
    others = [case for case in index.cases if case.model not in {main.model for main in index.main}]
    paired = {(case.model[:4], case.objective) for case in others}
    both_rules = [case for case in index.cases if (case.model[:4], case.objective) in paired]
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
