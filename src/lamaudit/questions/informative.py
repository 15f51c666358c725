"""Does the code say how the scene changed, beyond what the source alone predicts?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.change import CHANGE, CHANGE_SHARE
from lamaudit.measures.content.decoding import FITTED_DECODER
from lamaudit.measures.headlines import HEADLINES
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import BLIND_TO_BACKGROUND, Reading, why_no_fit

THRESHOLD = 0.02

_OPENINGS = {
    "yes": "The code says how the scene changed",
    "no": "The code is not seen to say how the scene changed",
    "unresolved": "It is open whether the code says how the scene changed",
}


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if share := Reading.of(HEADLINES[CHANGE_SHARE], THRESHOLD, subject, evidence):
        headline = (
            f"{_OPENINGS[share.verdict]}: beyond the source frame, the change explains "
            f"{share.with_interval} of the code's most telling direction"
        )
        sentences = [f"A yes needs more than {THRESHOLD:.0%}.", share.scale()]
        note = BLIND_TO_BACKGROUND
        if share.verdict == "no":
            note += " A change that the frozen features do not show is missed."
        yield share.finding(share.verdict, headline, sentences, note)


QUESTION = Question(
    name="informative",
    asks="Does the code say how the scene changed, beyond what the source alone predicts?",
    topic="whether the code says how the scene changed",
    measures=(CHANGE, FITTED_DECODER),
    answer=_answer,
    claims={
        "yes": "The code carries some of the change between the frames, beyond what the source "
        "predicts. That change need not be the action.",
        "no": "The code is not related to the change of the frozen features, beyond what the "
        "source predicts.",
    },
    obstacle=why_no_fit,
)
