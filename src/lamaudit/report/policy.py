"""The tables and figures of a policy study."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from lamaudit.core.formatting import MISSING, Format, decimals, number, span
from lamaudit.core.index import Arm
from lamaudit.core.results import Finding, Results
from lamaudit.policy.arms import EXPERT, PolicyArm, index_arms
from lamaudit.policy.findings import DECODABILITY, Reading, points
from lamaudit.report.exhibits import (
    COLOURS,
    Colour,
    DotPanel,
    Dots,
    Exhibit,
    Figure,
    Guide,
    ImagePanel,
    PlotPanel,
    Section,
    Series,
    Strong,
    Table,
)
from lamaudit.report.verdicts import interval_rule
from lamaudit.stats.effect import Effect

Arms = Mapping[PolicyArm, Arm]

_PAIRING_COLOURS: dict[str, Colour] = {"real": "black", "destroyed": "red", "": "grey"}
_AXES = {
    "additivity": "additivity error",
    "action_r2_code": "action R² of the code",
    "success": "success rate",
}


def _over_seeds(arms: Arms, measure: str) -> dict[PolicyArm, Effect]:
    """A measure's value in each seed, for the arms that have it."""
    values = {name: arm.by_seed(measure) for name, arm in arms.items()}
    return {
        name: Effect(by_seed)
        for name, by_seed in values.items()
        if by_seed and all(map(math.isfinite, by_seed.values()))
    }


def _about_labels(arms: Arms) -> bool:
    return any(arm.about_labels for arm in arms)


def success_table(arms: Arms) -> Table:
    """The paper's Table IV."""
    rows = [
        [
            arm.title,
            arm.trained_on or MISSING,
            decimals(rate.mean) + (f" ± {decimals(rate.sd)}" if rate.n > 1 else ""),
            str(rate.n),
        ]
        for arm, rate in _over_seeds(arms, "success").items()
    ]
    if EXPERT in arms:
        expert = decimals(arms[EXPERT].mean("expert_success"))
        rows.append(["Scripted expert", MISSING, expert, MISSING])
    caption = (
        "Mean ± SD over seeds of each seed's average over tasks, as in the paper's Table IV. Every "
        "line has the same initial states and the same evaluator."
    )
    columns = ["Arm" if _about_labels(arms) else "Pretraining", "Pairing", "Success", "Seeds"]
    return Table("policy_success", "Policy success", caption, columns, rows, labels=2)


def _interval_meaning(findings: Sequence[Finding]) -> str:
    usual = (
        "The verdict rests on the interval, which holds the variance of both seeds and initial "
        "states."
    )
    return interval_rule(findings, usual)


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
                span(found.interval, points),
                f"{found.positive}/{found.seeds}",
                number(found.sign_p),
                number(details["holm_p"]),
                span(details["three_seed_range"], points),
            ]
        )
    caption = (
        f"Points of success, as mean ± SD over paired seeds. {_interval_meaning(findings)} The "
        "exact p flips the seeds' signs; Holm's corrects the interval's own p for this table's "
        "lines. The last column spans every choice of three seeds."
    )
    columns: list[str | tuple[str, str]] = [
        "Contrast",
        "Verdict",
        "Gain",
        "95% interval",
        "Positive",
    ]
    columns += [("p", "exact"), ("p", "Holm"), "Three seeds"]
    return Table("policy_gains", "Paired gains", caption, columns, rows, labels=2)


def content_table(arms: Arms) -> Table:
    """The paper's Table V."""
    scored = list(_over_seeds(arms, "additivity"))

    def column(measure: str, shown: Format, best: Callable[..., Any] | None = None) -> list[str]:
        means = [arms[arm].mean(measure) for arm in scored]
        known = [mean for mean in means if not math.isnan(mean)]
        bold = best(known) if best and len(known) > 1 else "none"
        return [Strong(shown(mean)) if mean == bold else shown(mean) for mean in means]

    cells: dict[str | tuple[str, str], list[str]] = {
        "Pretraining": [arm.title for arm in scored],
        "Pairing": [arm.trained_on for arm in scored],
        ("Certificate", "additivity"): column("additivity", number, min),
        ("Certificate", "reversibility"): column("reversibility", number, min),
        ("Action R²", "code"): column("action_r2_code", decimals, max),
        ("Action R²", "states"): column("action_r2_states", decimals, max),
        ("Action R²", "source"): column("action_r2_source", decimals),
        ("Standardised R²", "source"): column("probe_linear_source", decimals),
        ("Standardised R²", "with code"): column("probe_linear_code_and_source", decimals),
        "State rank": column("state_effective_rank", number),
        "Success": column("success", decimals),
    }
    caption = (
        "Means over seeds, on demonstrations that no pretraining loss saw, as in the paper's Table "
        "V; the best are bold. Errors are scored on the arm's own pairing. A ridge probe reads the "
        "actions over the gap from the code, from both states, or from the source frame's pixels "
        "alone, and then from that frame with the code. State rank is the effective rank."
    )
    rows = list(zip(*cells.values(), strict=True))
    return Table("policy_content", "Certificate and content", caption, list(cells), rows, labels=2)


def reading_table(arms: Arms) -> Table:
    """What each model's code holds of the action, and how much of that its map reads."""
    rows = [
        [arm.title, *(decimals(arms[arm].mean(name)) for name in Reading._fields)]
        for arm in _over_seeds(arms, "map_r2")
    ]
    caption = (
        "The action's R² on held-out demonstrations: from the code alone, and as a gain over the "
        "source's frames and proprioception. The probe has all labels, and the policy's map the "
        "few. Where the map misses most of that, no verdict goes against the code."
    )
    columns = [(who, what) for who in ("Probe", "Map") for what in ("alone", "gain")]
    return Table(
        "policy_reading", "Reading the codes", caption, ["Arm", "Source", *columns], rows, labels=1
    )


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


def success_figure(arms: Arms) -> Figure:
    """Every seed of every arm."""
    dots = [
        Dots(
            arm.title,
            rate.values.tolist(),
            rate.mean,
            rate.seed_interval(),
            f"{arm.trained_on} pairing" if arm.pretrained else "not pretrained here",
            _PAIRING_COLOURS[arm.trained_on],
        )
        for arm, rate in _over_seeds(arms, "success").items()
    ]
    caption = "One dot a seed, with the mean and its 95% t interval."
    return Figure("policy_seeds", "Success by seed", caption, [DotPanel("success rate", dots)])


def gains_figure(findings: Sequence[Finding]) -> Figure:
    """Every seed of every contrast; the gain from having images would dwarf the others."""
    findings = [found for found in findings if found.question != "policy-images"] or findings
    dots = [
        Dots(
            found.subject,
            list(found.details["by_seed"].values()),
            found.estimate,
            found.interval,
            note=f"{found.positive}/{found.seeds}",
        )
        for found in findings
    ]
    caption = "One dot a seed, with the mean, its 95% interval and the count of positive seeds. "
    caption += _interval_meaning(findings)
    panel = DotPanel(findings[0].estimate_name, dots, guides=[Guide(0)])
    return Figure("policy_gains_by_seed", "Gains by seed", caption, [panel])


def content_figure(arms: Arms) -> Figure:
    """Certificate against decodability against success."""
    scored = list(_over_seeds(arms, "additivity"))
    colours = dict(zip(dict.fromkeys(arm.objective for arm in scored), cycle(COLOURS)))

    def panel(x: str, y: str) -> PlotPanel:
        series, across, up = [], _over_seeds(arms, x), _over_seeds(arms, y)
        for arm in (arm for arm in scored if arm in across and arm in up):
            ends = up[arm].seed_interval()
            low, high = ([end] for end in ends) if ends else ([], [])
            style: Any = "points" if arm.trained_on == "real" else "open points"
            centre = [across[arm].mean], [up[arm].mean]
            series.append(Series(arm.label, *centre, low, high, style, colours[arm.objective]))
        return PlotPanel(_AXES[x], _AXES[y], series, log_x=x == "additivity")

    certificate, content, success = _AXES
    panels = [panel(certificate, content), panel(certificate, success), panel(content, success)]
    caption = "Each arm's mean over seeds, with the 95% t interval of the vertical quantity."
    title = "Certificate, decodability and success"
    return Figure("policy_dissociation", title, caption, panels, columns=3)


def film_figure(film: Mapping[str, Any]) -> Figure:
    """Frames of one rollout, with the cameras one above the other."""
    panels = [
        ImagePanel(base64.b64decode(frame), f"step {step}")
        for frame, step in zip(film["frames"], film["steps"], strict=True)
    ]
    ending = "solved" if film["solved"] else "not solved"
    caption = f"{film['title']}: the first episode, whatever its outcome. It was {ending}."
    return Figure("policy_rollout", "A rollout", caption, panels, columns=len(panels))


def _of_benchmark(results: Results, described: Mapping[str, Any]) -> Iterator[Section]:
    name = described["name"]
    arms = index_arms([r for r in results.rows if r.dataset == name], len(described["tasks"]))
    gains = [f for f in results.findings if f.key["dataset"] == name and f.question != DECODABILITY]
    if _over_seeds(arms, "success"):
        text = (
            "Arms differ only in how the cameras' backbones start. Within a seed they share the "
            "other initial weights, the batches and the initial states."
        )
        if _about_labels(arms):
            text = (
                "A model's arm clones its codes on all demonstrations, and a map fitted on a few "
                "labels turns them into actions. The references clone those few labels alone, and "
                "all labels. Within a seed, arms share the labels and the initial states. The "
                "seeds vary the policy and the labels, not the training of your model."
            )
        shown: list[Exhibit] = [success_table(arms), success_figure(arms)]
        shown += [reading_table(arms)] if _over_seeds(arms, "map_r2") else []
        yield Section("Success", text, shown, main=True)
    if gains:
        text = (
            "If the constraint helped by capturing which frame follows which, its gain would be "
            "larger on real pairings than on destroyed ones."
        )
        if _about_labels(arms):
            text = "Codes are worth having if they do better than their few labels alone."
        yield Section("Gains", text, [gains_table(gains), gains_figure(gains)], True)
    if _over_seeds(arms, "additivity"):
        text = "Does a lower algebraic error go with more action content, or with more success?"
        shown = [content_table(arms), content_figure(arms)]
        yield Section("Certificate and content", text, shown, main=True)
    shown = [transfer_table(described["transfers"])] if described["transfers"] else []
    shown += [film_figure(described["film"])] if described["film"] else []
    if shown:
        yield Section("What ran", "What the policies started from, or what one saw.", shown)


def sections(results: Results) -> list[Section]:
    """Each benchmark's sections; a merged report has several benchmarks."""
    if len(results.datasets) == 1:
        return list(_of_benchmark(results, results.datasets[0]))
    return [
        replace(
            section,
            title=f"{section.title}: {described['name']}",
            exhibits=[replace(one, name=f"{one.name}_{number}") for one in section.exhibits],
        )
        for number, described in enumerate(results.datasets, 1)
        for section in _of_benchmark(results, described)
    ]
