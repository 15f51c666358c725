"""The calibration's rates: as tables, as a power plot, and against what is required of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lamaudit.report.exhibits import COLOURS, Figure, Guide, PlotPanel, Series
from lamaudit.report.figures import draw
from lamaudit.stats.exact import binomial_interval

from .cases import CUES, RECORDINGS, Case

Outcome = Mapping[str, Any]
Outcomes = Mapping[Case, Sequence[Outcome]]

MOST_FALSE, LEAST_POWER = 0.05, 0.9


def said(runs: Sequence[Outcome], verdict: str) -> int:
    return sum(run["verdict"] == verdict for run in runs)


def directions(runs: Sequence[Outcome]) -> list[Outcome]:
    return [run["direction"] for run in runs]


def largest_gain(runs: Sequence[Outcome]) -> float:
    """The true gain, as far as it is known: the largest statistic's mean over repetitions."""
    gains: dict[str, list[float]] = {}
    for run in runs:
        for name, statistic in run["statistics"].items():
            gains.setdefault(name, []).append(statistic["gain"])
    return max((float(np.mean(values)) for values in gains.values()), default=0.0)


def _row(name: str, setting: str, runs: Sequence[Outcome]) -> str:
    low, high = binomial_interval(said(runs, "learned"), len(runs))
    cells = [name, setting, len(runs), f"{said(runs, 'learned')} ({low:.1%} to {high:.1%})"]
    cells += [said(runs, verdict) for verdict in ("not-learned", "unresolved", "not-tested")]
    return "| " + " | ".join(map(str, [*cells, f"{100 * largest_gain(runs):+.1f}"])) + " |"


def _header(setting: str) -> str:
    return (
        f"| World | {setting} | Repetitions | `learned` (95% interval) | `not-learned` | "
        "`unresolved` | `not-tested` | Mean gain |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )


def false_not_learned(outcomes: Outcomes) -> tuple[int, int]:
    """Verdicts ``not-learned``, and all verdicts, where the true gain is beyond the margin."""
    beyond = [
        runs
        for own in outcomes.values()
        for runs in (own, directions(own))
        if largest_gain(runs) >= own[0]["margin"]
    ]
    return sum(said(runs, "not-learned") for runs in beyond), sum(map(len, beyond))


def tables(outcomes: Outcomes) -> str:
    """Markdown tables for adjacency and for direction."""
    lines = ["Adjacency", _header("Objective, state")]
    lines += [_row(c.name, f"{c.objective}, {c.state}", runs) for c, runs in outcomes.items()]
    lines += ["", "Direction", _header("Has a direction")]
    lines += [
        _row(case.name, "yes" if case.has_direction else "no", directions(runs))
        for case, runs in outcomes.items()
    ]
    wrong, verdicts = false_not_learned(outcomes)
    seconds = sum(run["seconds"] for runs in outcomes.values() for run in runs)
    lines += ["", f"not-learned where the mean gain is beyond the margin: {wrong} of {verdicts}"]
    return "\n".join([*lines, f"CPU time: {seconds / 60:.1f} minutes"])


def misses(outcomes: Outcomes) -> list[str]:
    """Each required rate that is not met."""
    found = []
    for case, runs in outcomes.items():
        if case.kind == "null" and said(runs, "learned") > MOST_FALSE * len(runs):
            found.append(f"Too many false learned: {case.name}")
        if not case.has_direction and said(directions(runs), "learned") > MOST_FALSE * len(runs):
            found.append(f"Too many false directions: {case.name}")
        if case.kind == "positive" and said(runs, "learned") < LEAST_POWER * len(runs):
            found.append(f"Too little power: {case.name}")
    wrong, verdicts = false_not_learned(outcomes)
    return found + ["Too many false not-learned"] * (wrong > MOST_FALSE * verdicts)


def power_plot(outcomes: Outcomes) -> bytes:
    """How often each verdict ``learned`` is reached, by cue and number of recordings, as SVG."""
    grid = {(case.cue, case.recordings): runs for case, runs in outcomes.items()}

    def panel(title: str, cells: Mapping[tuple[float | None, int], Sequence[Outcome]]) -> PlotPanel:
        curves = []
        for cue, colour in zip(CUES, COLOURS, strict=False):
            counts = [(said(cells[cue, n], "learned"), len(cells[cue, n])) for n in RECORDINGS]
            low, high = zip(*(binomial_interval(*count) for count in counts), strict=True)
            rates = [hits / trials for hits, trials in counts]
            curves.append(Series(f"cue {cue}", RECORDINGS, rates, low, high, "line", colour))
        x_label, guides = "recordings (a quarter are for testing)", [Guide(LEAST_POWER)]
        return PlotPanel(x_label, "share called learned", curves, title, y_guides=guides)

    by_direction = {cell: directions(runs) for cell, runs in grid.items()}
    panels = [panel("Adjacency", grid), panel("Direction", by_direction)]
    return draw(Figure("succession_power", "Power", "", panels, columns=2))[1]
