"""The tables of a policy study."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lamaudit.core.formatting import MISSING, Format, decimals, number, span
from lamaudit.core.results import Finding
from lamaudit.policy.arms import Arm
from lamaudit.policy.findings import points
from lamaudit.report.exhibits import Strong, Table
from lamaudit.report.policy.summaries import Summaries

_EXPERT = Arm("reference")


def success_table(found: Summaries) -> Table:
    """The paper's Table IV."""
    rows = [
        [
            arm.title,
            arm.trained_on or MISSING,
            found.spread(arm, "success"),
            str(len(found.values(arm, "success"))),
        ]
        for arm in found.arms_with("success")
    ]
    if found.values(_EXPERT, "expert_success"):
        rows.append(["Scripted expert", MISSING, found.spread(_EXPERT, "expert_success"), MISSING])
    caption = (
        "Mean ± SD over seeds of each seed's average over tasks, as in the paper's Table IV. Every "
        "line has the same initial states and the same evaluator."
    )
    columns = ["Pretraining", "Pairing", "Success", "Seeds"]
    return Table("policy_success", "Policy success", caption, columns, rows, labels=2)


def gains_table(findings: Sequence[Finding]) -> Table:
    """Paired gains, with their sign counts and what three seeds could have shown."""
    rows = []
    for found in findings:
        details = found.details
        spread = "" if details["sd"] is None else f" ± {100 * details['sd']:.1f}"
        rows.append(
            [
                found.subject,
                found.verdict,
                points(found.estimate) + spread,
                span(found.seed_interval, points),
                span(details["episode_interval"], points),
                f"{found.positive}/{found.seeds}",
                number(found.sign_p),
                number(details["holm_p"]),
                span(details["three_seed_range"], points),
            ]
        )
    caption = (
        "Points of success, as mean ± SD over paired seeds. A verdict needs the t intervals over "
        "seeds and over initial states to agree. The exact p flips the seeds' signs; Holm's "
        "corrects the t test for this table's lines. The last column spans every choice of three "
        "seeds."
    )
    columns: list[str | tuple[str, str]] = ["Contrast", "Verdict", "Gain"]
    columns += [("95% interval", "seeds"), ("95% interval", "states"), "Positive"]
    columns += [("p", "exact"), ("p", "Holm"), "Three seeds"]
    return Table("policy_gains", "Paired gains", caption, columns, rows, labels=2)


def content_table(found: Summaries) -> Table:
    """The paper's Table V."""
    arms = found.arms_with("additivity")

    def column(measure: str, shown: Format, best: Callable[..., Any] | None = None) -> list[str]:
        means = [found.mean(arm, measure) for arm in arms]
        known = [mean for mean in means if mean is not None]
        bold = best(known) if best and len(known) > 1 else "none"
        return [Strong(shown(mean)) if mean == bold else shown(mean) for mean in means]

    cells: dict[str | tuple[str, str], list[str]] = {
        "Pretraining": [arm.title for arm in arms],
        "Pairing": [arm.trained_on for arm in arms],
        ("Certificate", "additivity"): column("additivity", number, min),
        ("Certificate", "reversibility"): column("reversibility", number, min),
        ("Action R²", "code"): column("action_r2_code", decimals, max),
        ("Action R²", "states"): column("action_r2_states", decimals, max),
        ("Action R²", "source"): column("action_r2_source", decimals),
        ("Action R²", "gain"): column("action_r2_gain", decimals),
        "State rank": column("state_effective_rank", number),
        "Success": column("success", decimals),
    }
    caption = (
        "Means over seeds, on demonstrations that no pretraining loss saw, as in the paper's Table "
        "V; the best are bold. Errors are scored on the arm's own pairing. A ridge probe reads the "
        "actions over the gap from the code, from both states, or from the source frame's pixels "
        "alone; gain is what the code adds to that frame. State rank is the effective rank."
    )
    rows = list(zip(*cells.values(), strict=True))
    return Table("policy_content", "Certificate and content", caption, list(cells), rows, labels=2)


def transfer_table(transfers: Sequence[Mapping[str, Any]]) -> Table:
    """What moved into each camera's backbone; arms with one record share a line."""
    lines: dict[tuple[str, ...], list[str]] = {}
    for record in transfers:
        moved, left = len(record["moved"]), record["left"]
        named = [f"{name} ({why})" for name, why in left.items()]
        more = [f"and {len(named) - 4} more"] if len(named) > 4 else []
        line = (
            "; ".join(named[:4] + more) or "none",
            ", ".join(record["fresh"]) or "none",
            f"{moved} of {moved + len(left)}",
        )
        lines.setdefault(line, []).append(record["arm"])
    caption = (
        "Parameter tensors copied into each camera's backbone. Running statistics of batch "
        "normalisation move with their layer and are not counted. report.json names every tensor."
    )
    columns = ["Arms", "Left behind", "Still random", "Moved"]
    rows = [["; ".join(arms), *line] for line, arms in lines.items()]
    return Table("policy_transfer", "Transfer", caption, columns, rows, labels=3)
