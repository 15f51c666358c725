"""What each code carries: the four questions that need no retraining, and the usual numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lamaudit.core.formatting import decimals, percent
from lamaudit.core.index import Arm, Subject
from lamaudit.core.results import Role, variant_parts
from lamaudit.measures.content import action_content, decoding, recording, shares
from lamaudit.measures.headlines import HEADLINES, Headline
from lamaudit.measures.references import CONSTANT, DIFFERENCE, TARGET_COPY
from lamaudit.questions import ABOUT_THE_CODE
from lamaudit.report.audit.layout import AuditIndex, Column, data_name, figure, section, table
from lamaudit.report.exhibits import DotPanel, Dots, Figure, Guide, Section, Table

_BY_HAND = {DIFFERENCE: "feature difference", TARGET_COPY: "target copy", CONSTANT: "constant"}
_DECIDING = [headline for headline in HEADLINES.values() if headline.question]

_WITHOUT_LABELS = [
    Column(("Fitted decoder", "gain"), decoding.DECODER_GAIN, decimals),
    Column(("Fitted decoder", "lost"), decoding.OTHER_CODE_LOSS, decimals),
    Column(("Copying", "still frame"), shares.STILL_SHARE, decimals),
    Column(("Copying", "scene cut"), shares.CUT_COPYING, decimals),
    Column(("Copying", "moving"), shares.MOVING_STATE_SHARE, decimals),
    Column(("Recording named", "code"), recording.RECORDING_ACCURACY, percent),
    Column(("Recording named", "chance"), recording.RECORDING_CHANCE, percent),
]
_FROM_THE_MODEL = [
    Column(("Own decoder", "gain"), "own_decoder_gain", decimals),
    Column(("Own decoder", "lost"), "own_decoder_gain_lost", decimals),
    Column(("Own decoder", "cycle"), "cycle_transfer", decimals),
    *(
        Column(("Response to", name), f"{name}_response", decimals)
        for name in ("shift", "light", "overlay")
    ),
]
_PROBES = {"linear": action_content.LINEAR, "nonlinear": action_content.NONLINEAR}
_WITH_LABELS = [
    Column(("Whole action", "raw units"), "action_r2_code", decimals),
    *(Column(("Whole action", kind), measure, decimals) for kind, measure in _PROBES.items()),
    Column(("Whole action", f"{action_content.FEW} labels"), action_content.FEW_LABELS, decimals),
    *(
        Column((group.capitalize(), kind), f"{measure}[{group}]", decimals)
        for group in reversed(action_content.ACTION_GROUPS)
        for kind, measure in _PROBES.items()
    ),
]


class Line(NamedTuple):
    """One code in these exhibits. ``subject`` is None for a hand-built one, or a later level."""

    label: str
    arm: Arm
    subject: Subject | None = None


def _levels(index: AuditIndex, subject: Subject, name: str) -> list[Line]:
    """The subject's own code, and then its other code levels."""
    own = index.own(subject)
    others = [arm for arm in index.levels(own) if arm is not own]
    first = f"{name}, {own.model.level}" if others else name
    return [Line(first, own, subject), *(Line(f"{name}, {a.model.level}", a) for a in others)]


def lines(index: AuditIndex) -> list[Line]:
    """Each model that was asked what its code carries, and then the hand-built codes."""
    asked = [found for found in index.findings if found.question in ABOUT_THE_CODE]
    subjects = dict.fromkeys(Subject.of(found) for found in asked if found.estimate is not None)
    # Of the many variants that a full audit trains, those on which its main exhibits rest.
    shown = {arm for _, _, arm in index.compared(index.described)}
    named = index.names(subject for subject in subjects if index.own(subject) in shown)
    models = [line for subject, name in named.items() for line in _levels(index, subject, name)]

    def data(arm: Arm) -> tuple[str | None, ...]:
        return *arm.model[:2], variant_parts(arm.variant).get("gap")

    used = {data(line.arm) for line in models}
    return models + [
        Line(f"{name}, {data_name(arm)}" if len(used) > 1 else name, arm)
        for family, name in _BY_HAND.items()
        for arm in index.references(family)
        if data(arm) in used
    ]


def _panel(index: AuditIndex, headline: Headline, codes: Sequence[Line]) -> DotPanel | None:
    dots, threshold = [], None
    for label, arm, subject in codes:
        if not math.isfinite(mean := arm.mean(headline.name)):
            continue
        if subject and (found := index.finding(headline.question, subject)):
            seeds = list(found.details.get("by_seed", {}).values())
            dots.append(Dots(label, seeds, mean, found.interval, "model", note=found.verdict))
            threshold = found.details.get("threshold", threshold)
        elif arm.role is Role.REFERENCE:
            dots.append(Dots(label, [], mean, series="built by hand", colour="grey"))
    if threshold is None:
        return None
    guide = Guide(threshold, "threshold")
    axis = f"{headline.title} ({'higher' if headline.higher_is_better else 'lower'} is better)"
    return DotPanel(axis, dots, headline.question, [guide], include=(0, 1))


def _figure(index: AuditIndex, codes: Sequence[Line]) -> Figure | None:
    return figure(
        "codes",
        "Four questions about the code",
        "The answer is yes where the whole 95% interval lies to the right of the dashed line, and "
        "no where it lies to the left; other signs of copying are also a yes for leakage, and "
        "transfer also needs a code that is no copy and gives the action. Without actions or "
        "labels, nothing here tells an action from a moving background.",
        [panel for headline in _DECIDING if (panel := _panel(index, headline, codes))],
        columns=2,
    )


def _table(
    name: str, title: str, caption: str, columns: Sequence[Column], codes: Sequence[Line]
) -> Table | None:
    rows = [[line.label, *(column.cell(line.arm) for column in columns)] for line in codes]
    return table(name, title, caption, ["Code", *(column.heading for column in columns)], rows)


def codes_section(index: AuditIndex) -> Section | None:
    """The section, wherever one of the four questions was answered."""
    codes = lines(index)
    return section(
        "What the code carries",
        "A good latent action says how the scene changed, leaves the scene itself out, gives the "
        "action, and is mostly the action. No single number shows all four: a copy of the target "
        "decodes perfectly and can give the action too. Codes built by hand from the frozen "
        "features give each number a scale.",
        _figure(index, codes),
        _table(
            "codes_questions",
            "The numbers behind the four questions",
            "Change share: how much of the code's best direction the change explains, beyond the "
            "source. State share: how much of the code is still there when nothing moves, beyond "
            "what the action explains. Action gain: what the probe gains over all that is known "
            "without the target. Transfer share: how much of the code's variance the action alone "
            "explains.",
            [Column(headline.title, headline.name, decimals) for headline in _DECIDING],
            codes,
        ),
        _table(
            "codes_without_labels",
            "The usual numbers that need no labels",
            "Gain is the share of the error of repeating the source that a linear decoder removes, "
            "in the frozen features; a constant code shows what the source alone earns. Lost is "
            "how far that gain falls with another pair's code. Still "
            "frame is the variance of the code of two equal frames over that of real pairs. Scene "
            "cut is how alike the code stays when one frame comes from another recording; 1 is a "
            "copy. Moving is the share of the code that follows the scene whichever way a pair "
            "runs, beyond the action. Recording named is how often the code tells which test "
            "recording it is from.",
            _WITHOUT_LABELS,
            codes,
        ),
        _table(
            "codes_from_the_model",
            "The usual numbers that need the model itself",
            "Gain is the share of the error of repeating the source that the model's own decoder "
            "removes; below 0 it is worse than the source. Lost is how far that falls with another "
            "pair's code; at 0 the code is not used. Cycle is the error once the code has been "
            "applied to another scene and inferred again, over the usual error; 1 is ideal only if "
            "the code is used and is no copy. A response is how far the code of a still pair moves "
            "when its target is slightly shifted, dimmed or partly covered, where a real "
            "transition is 1. Their intervals are in results.csv.",
            _FROM_THE_MODEL,
            codes,
        ),
        _table(
            "codes_probes",
            "Probes from the code alone",
            "R² on actions with every dimension standardised, or balanced accuracy on labels. "
            "Raw units is the paper's pooled R², from its ridge. Nonlinear is a ridge or small "
            "MLPs, as validation prefers. "
            "Groups are shown where the dimensions' names reveal them. A probe can read the pose "
            "in place of the action, so judge by the action gain.",
            _WITH_LABELS,
            codes,
        ),
        main=True,
    )
