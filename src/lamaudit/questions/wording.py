"""What the findings of all questions say alike."""

from __future__ import annotations

import math
from dataclasses import replace

from lamaudit.audit.settings import FULL_SEEDS
from lamaudit.core.results import Finding
from lamaudit.questions.contrasts import Contrast
from lamaudit.stats.decision import decide
from lamaudit.stats.paired import Interval


def _width(interval: Interval) -> float:
    return interval[1] - interval[0]


def what_would_help(found: Contrast, margin: float | None = None) -> str:
    """For an unresolved contrast: more seeds, or more recordings?"""
    by_seed, by_recording = found.effect.interval, found.recording_interval
    if by_recording is None:
        return "One test recording gives no interval: more recordings would help."
    if by_seed is None:
        return "The interval over recordings leaves it open: more recordings would help."
    if not _width(by_seed) and not _width(by_recording):
        return "The arms score alike everywhere, so neither more seeds nor recordings would help."
    open_by = [
        name
        for name, interval in (("seeds", by_seed), ("recordings", by_recording))
        if decide([interval], margin) == "unresolved"
    ]
    if len(open_by) == 1:
        return f"The interval over {open_by[0]} leaves it open: more {open_by[0]} would help."
    wider = "seeds" if _width(by_seed) > _width(by_recording) else "recordings"
    return f"Both intervals leave it open: more of each would help, and more {wider} most."


def seed_caveat(seeds: int) -> str:
    """What few seeds mean for a verdict."""
    if seeds == 1:
        return "With one seed, this is conditional on these training runs."
    return f"With {seeds} seeds, this is a pilot." if seeds < FULL_SEEDS else ""


def with_contrast(finding: Finding, found: Contrast, logarithms: bool) -> Finding:
    """Fill in the estimate and its intervals, as ratios where the contrast is of logarithms."""

    def shown(value: float) -> float:
        return math.exp(min(value, 700)) if logarithms else value

    def ends(interval: Interval | None) -> Interval | None:
        return None if interval is None else (shown(interval[0]), shown(interval[1]))

    effect = found.effect
    by_seed = dict(zip(found.seeds, map(shown, found.by_seed), strict=True))
    return replace(
        finding,
        note=f"{finding.note} {seed_caveat(effect.n)}".strip(),
        estimate=shown(effect.mean),
        seed_interval=ends(effect.interval),
        recording_interval=ends(found.recording_interval),
        seeds=effect.n,
        positive=effect.positive,
        sign_p=effect.sign_p,
        details={**finding.details, "by_seed": by_seed, "pilot": effect.n < FULL_SEEDS},
    )
