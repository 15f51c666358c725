"""What is plainly wrong with a model's own decoder."""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import number, percent
from lamaudit.core.index import Subject
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role, Row, ScoredCell
from lamaudit.measures.content.responses import OWN_GAIN, OWN_GAIN_LOST
from lamaudit.questions.question import Evidence

WORSE_THAN_SOURCE, IGNORES_CODE = "decoder-worse-than-source", "decoder-ignores-code"

_UNUSED = 0.01
"""A decoder ignores the code if another pair's adds less than this share of the source's error."""

_REMEDIES = {
    WORSE_THAN_SOURCE: "It has not learned to predict, or its wrapper gives or returns frames on "
    "another scale than it was trained on.",
    IGNORES_CODE: "Its training then gives the code no reason to carry anything.",
}


def _at_most(row: Row) -> float:
    return row.value if row.high is None else row.high


def decoder_faults(cell: ScoredCell) -> dict[str, str]:
    """What the cell's decoder does wrong, as the end of a sentence, by warning code."""
    gain, lost = cell.row(OWN_GAIN), cell.row(OWN_GAIN_LOST)
    found = {}
    if gain and _at_most(gain) < -_UNUSED:
        found[WORSE_THAN_SOURCE] = (
            f"is worse than repeating the source: its error is {number(1 - gain.value)} times as "
            "large"
        )
    if lost and _at_most(lost) < _UNUSED:
        found[IGNORES_CODE] = (
            f"ignores the code: another pair's code changes its error by {percent(lost.value)} of "
            "that of repeating the source"
        )
    return found


def decoder_warnings(evidence: Evidence) -> Iterator[Notice]:
    """A warning for each fault of a model that came trained, or was trained on real pairs."""
    for arm in evidence.index.with_role(Role.GIVEN, Role.TRAINED):
        cells = arm.every_cell() if arm.trained_on != "destroyed" else []
        faults = [decoder_faults(cell) for cell in cells]
        for code, remedy in _REMEDIES.items():
            if texts := [each[code] for each in faults if code in each]:
                whose = evidence.name(Subject.of(cells[0].key))
                runs = f" (in {len(texts)} of {len(cells)} runs)" * (len(cells) > 1)
                yield Notice(code, f"For {whose}, the decoder {texts[0]}{runs}. {remedy}")
