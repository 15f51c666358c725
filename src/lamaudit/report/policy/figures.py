"""The figures of a policy study."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from lamaudit.core.results import Finding
from lamaudit.report.exhibits import (
    COLOURS,
    Colour,
    DotPanel,
    Dots,
    Figure,
    Guide,
    ImagePanel,
    PlotPanel,
    Series,
)
from lamaudit.report.policy.summaries import Summaries
from lamaudit.stats.paired import paired_effect

_PAIRING_COLOURS: dict[str, Colour] = {"real": "black", "destroyed": "red", "": "grey"}
_AXES = {
    "additivity": "additivity error",
    "action_r2_code": "action R² of the code",
    "success": "success rate",
}


def success_figure(found: Summaries) -> Figure:
    """Every seed of every arm."""
    dots = []
    for arm in found.arms_with("success"):
        values = found.values(arm, "success")
        summary = paired_effect(values)
        series = f"{arm.trained_on} pairing" if arm.pretrained else "not pretrained here"
        colour = _PAIRING_COLOURS[arm.trained_on]
        dots.append(Dots(arm.title, values, summary.mean, summary.interval, series, colour))
    caption = "One dot a seed, with the mean and its 95% t interval."
    return Figure("policy_seeds", "Success by seed", caption, [DotPanel("success rate", dots)])


def gains_figure(findings: Sequence[Finding]) -> Figure:
    """Every seed of every contrast; the gain from having images would dwarf the others."""
    findings = [found for found in findings if found.question != "policy-images"] or findings
    dots = [
        Dots(
            found.subject,
            found.details["values"],
            found.estimate,
            found.seed_interval,
            note=f"{found.positive}/{found.seeds}",
        )
        for found in findings
    ]
    caption = "One dot a seed, with the mean, its 95% t interval and the count of positive seeds."
    panel = DotPanel(findings[0].estimate_name, dots, guides=[Guide(0)])
    return Figure("policy_gains_by_seed", "Gains by seed", caption, [panel])


def content_figure(found: Summaries) -> Figure:
    """Certificate against decodability against success."""
    arms = found.arms_with("additivity")
    objectives = list(dict.fromkeys(arm.objective for arm in arms))

    def panel(x: str, y: str) -> PlotPanel:
        series = []
        for arm in arms:
            across, up = found.mean(arm, x), found.values(arm, y)
            if across is not None and up:
                summary = paired_effect(up)
                low, high = ([end] for end in summary.interval) if summary.interval else ([], [])
                style: Any = "points" if arm.trained_on == "real" else "open points"
                colour = COLOURS[objectives.index(arm.objective)]
                series.append(Series(arm.label, [across], [summary.mean], low, high, style, colour))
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
