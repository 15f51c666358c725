"""Example frames: the destroyed pairing, and the pairs that a code puts together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.exhibits import Gallery, Section

# More would take the page past 10 MB.
_MOST_DATA_SETS = 6
_ACROSS = {"swap": 3, "predictions": 2}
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
        "The decoder's prediction with its own code, and with another pair's",
        "Each picture is a source, its true target, the prediction from the pair's own code, and "
        "the prediction from the code of another pair. If the code is a motion, the last shows "
        "this scene moved in another way. If it is a copy, the last shows the other scene.",
    ),
    "swap": (
        "True successors and impostors",
        "Each picture is a source, its true successor, and the impostor that stands in for it in "
        "the destroyed pairing. The destruction is weak where the last two look the same.",
    ),
}


def gallery(described: Mapping[str, Any], kind: str, data: str = "") -> Gallery | None:
    """One kind of picture of a data set, if it has any. ``data`` ends the title."""
    if not (rows := described.get("pictures", {}).get(kind)):
        return None
    title, caption = _KINDS[kind]
    model = f" The model is {described['pictured_model']}."
    whose = "" if kind in ("swap", "predictions") else model  # Their rows are named.
    return Gallery(title + data, caption + whose, rows, _ACROSS.get(kind, 4))


def pictures_section(index: AuditIndex) -> Section | None:
    """The pictures that were stored with each data set's results."""
    pictured = [described for described in index.results.datasets if "pictures" in described]
    # The demo shows its predictions with its two models.
    kinds = [kind for kind in _KINDS if (index.results.kind, kind) != ("demo", "predictions")]
    galleries = [
        found
        for described in pictured[:_MOST_DATA_SETS]
        for kind in kinds
        if (found := gallery(described, kind, f", in {described['name']}" * (len(pictured) > 1)))
    ]
    left_out = f" Only the first {_MOST_DATA_SETS} data sets are shown." * bool(
        pictured[_MOST_DATA_SETS:]
    )
    text = (
        "Every example is from a test recording, and was drawn with a fixed seed by the rule in "
        "its caption. None was picked. An action is the mean over the pair's steps, in the "
        f"dimensions that vary most. To leave all frames out, pass --no-pictures.{left_out}"
    )
    return (
        Section("What the frames show", text, main=True, galleries=galleries) if galleries else None
    )
