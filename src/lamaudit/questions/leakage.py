"""Does the code carry the state itself, and not only the change?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.recording import RECORDING
from lamaudit.measures.content.shares import CUT_COPYING, SHARES, STATE_SHARE
from lamaudit.measures.headlines import HEADLINES, MOVING_STATE
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading, why_no_fit

THRESHOLD = 0.1
CUT_THRESHOLD = 0.8

_OPENINGS = {
    "yes": "The code carries the scene itself, and not only its change",
    "no": "Little of the code's variance is the scene itself",
    "unresolved": "It is open how much of the code is the scene itself",
}
_QUIET_COPY = "This is a share of variance: quiet dimensions can still hold the whole scene."
_LEVELS = "Without actions or labels, a level in the action, such as a gripper's, counts as scene."


class Leakage(NamedTuple):
    """The verdict, the state share, and each sign of a copy in words, the deciding one first."""

    verdict: str
    share: Reading
    signs: list[str]

    @classmethod
    def of(cls, subject: Subject, evidence: Evidence) -> Leakage | None:
        """Any sign that is shown gives a yes. One that is only suggested holds back a no."""
        dataset = evidence.pairings.dataset
        told = "action" if dataset.action is not None else "label"
        variance = "the code's variance" + f", beyond the {told}," * _is_annotated(evidence)
        wordings = {
            HEADLINES[STATE_SHARE]: f"{variance} remains when both frames are the same",
            HEADLINES[CUT_COPYING]: "the code stays when one frame is from another recording",
            MOVING_STATE: f"{variance} follows the scene whichever way the pair runs",
        }
        found = [
            Reading.of(
                one, CUT_THRESHOLD if one.name == CUT_COPYING else THRESHOLD, subject, evidence
            )
            for one in wordings
        ]
        if (share := found[0]) is None:
            return None
        signs = sorted(
            filter(None, found),
            key=lambda sign: (sign.verdict != "yes", sign.effect.mean <= sign.threshold),
        )
        words = [f"{sign.with_interval} of {wordings[sign.headline]}" for sign in signs]
        return cls(signs[0].verdict, share, words)


def _is_annotated(evidence: Evidence) -> bool:
    dataset = evidence.pairings.dataset
    return dataset.action is not None or dataset.label is not None


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not (leakage := Leakage.of(subject, evidence)):
        return
    verdict, share, (first, *others) = leakage
    sentences = [
        f"Also, {', and '.join(others)}.",
        f"A yes needs more than {THRESHOLD:.0%} of the variance, or more than "
        f"{CUT_THRESHOLD:.0%} across recordings.",
        share.scale("When nothing moves"),
    ]
    notes = [_QUIET_COPY * (verdict == "no"), _LEVELS * (not _is_annotated(evidence))]
    yield share.finding(verdict, f"{_OPENINGS[verdict]}: {first}", sentences, " ".join(notes))


QUESTION = Question(
    name="leakage",
    asks="Does the code carry the state itself (the source, the target, which recording), and "
    "not only the change?",
    topic="whether the code carries the scene itself",
    measures=(SHARES, RECORDING),
    answer=_answer,
    claims={
        "yes": "The code carries the state of the scene, and not only its change.",
        "no": "Under a tenth of the code's variance is the state of the scene.",
    },
    obstacle=why_no_fit,
    yes_is_a_fault=True,
)
