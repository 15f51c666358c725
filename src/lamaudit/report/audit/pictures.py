"""Example frames: the destroyed pairing, and the pairs that a code puts together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lamaudit.core.formatting import two_decimals
from lamaudit.measures.content.responses import OWN_GAIN, OWN_GAIN_LOST
from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.audit.models import Line, lineups
from lamaudit.report.exhibits import Gallery, Section

# More would take the page past 10 MB.
_MOST_DATA_SETS = 6
_ROWS_OPEN = 2
_ACROSS = {"swap": 3, "predictions": 2}
_FRAMES = {"predictions": ("source", "true target", "predicted", "with another code")}
_PAIR = "Each picture is a source and its target, with its recording and its action or label."
_KINDS = {
    "entries": (
        "Pairs that share a codebook entry",
        "The most used entries of the first token, each with random pairs that got it. If an entry "
        f"stands for an action, its pairs show one motion in different scenes. {_PAIR}",
    ),
    "axes": (
        "Pairs along the code's main axes",
        "The pairs at four percentiles of the two directions in which the code varies most. If an "
        f"axis stands for a motion, its two ends show opposite motions. {_PAIR}",
    ),
    "neighbours": (
        "A pair and its nearest codes from other recordings",
        "If the code is the action, a row shows one motion. If it is the scene, a row shows one "
        f"pose. {_PAIR}",
    ),
    "predictions": (
        "What the model's own decoder predicts",
        "If the code is a motion, another pair's code moves this scene in another way. If it is a "
        "copy, the other scene appears. The pairs are random test pairs.",
    ),
    "swap": (
        "True successors and impostors",
        "Each picture is a source, its true successor, and the impostor that stands in for it in "
        "the destroyed pairing. The destruction is weak where the last two look the same.",
    ),
}


def _with_errors(name: str, line: Line | None) -> str:
    """A decoder's name, and its errors over all test pairs, which a few pictures cannot show."""
    if line is None or math.isnan(own := 1 - line.value(OWN_GAIN)):
        return name
    other = own + line.value(OWN_GAIN_LOST)
    return (
        f"{name}: error {two_decimals(own)}, and {two_decimals(other)} with another code "
        "(repeating the source: 1)"
    )


def _gallery(index: AuditIndex, described: Mapping[str, Any], kind: str, data: str) -> Gallery:
    """One kind of picture of a data set. ``data`` ends the title."""
    title, caption = _KINDS[kind]
    whose = (
        "" if kind in ("swap", "predictions") else f" The model is {described['pictured_model']}."
    )
    rows = described["pictures"][kind]
    if kind == "predictions" and len(index.results.datasets) == 1:
        lines = {line.name: line for lineup in lineups(index) for line in lineup.models}
        rows = [
            row | {"label": _with_errors(row["label"], lines.get(row["label"]))} for row in rows
        ]
    return Gallery(title + data, caption + whose, rows, _ACROSS.get(kind, 4), _FRAMES.get(kind, ()))


def pictures_sections(index: AuditIndex) -> Iterator[Section]:
    """The stored pictures. For trained models, the predictions and one more kind stand open."""
    pictured = [described for described in index.results.datasets if "pictures" in described]
    galleries = [
        _gallery(index, described, kind, f", in {described['name']}" * (len(pictured) > 1))
        for described in pictured[:_MOST_DATA_SETS]
        for kind in sorted(_KINDS, key=lambda kind: kind != "predictions")
        if described["pictures"].get(kind)
    ]
    count = (2 if galleries[0].frames else 1) if galleries and index.scored else 0
    shown = []
    for at, one in enumerate(galleries[:count]):
        top, width = one.rows[:_ROWS_OPEN], one.across
        shown.append(replace(one, rows=[{**row, "tiles": row["tiles"][:width]} for row in top]))
        left = [{**row, "tiles": row["tiles"][width:]} for row in top if row["tiles"][width:]]
        galleries[at] = replace(one, rows=[*left, *one.rows[_ROWS_OPEN:]])
    if shown:
        yield Section("What the frames show", "", main=True, galleries=shown)
    left_out = f" Only the first {_MOST_DATA_SETS} data sets are shown."
    text = (
        "Every example is from a test recording, and was drawn with a fixed seed by the rule in "
        "its caption. An action is the mean over the pair's steps, in the dimensions that vary "
        "most. To leave all frames out, pass --no-pictures."
    ) + left_out * (len(pictured) > _MOST_DATA_SETS)
    if rest := [one for one in galleries if one.rows]:
        yield Section("More pictures" if shown else "Pictures", text, galleries=rest)
