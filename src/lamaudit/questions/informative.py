"""Does the code say how the scene changed, beyond what the source alone predicts?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import decimals, percent
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.action_content import ACTION_GAIN
from lamaudit.measures.content.change import CHANGE, CHANGE_SHARE, NEARER_THE_TARGET, TARGET_STILLS
from lamaudit.measures.content.motion import (
    MOTION_CAN_MISLEAD,
    MOTION_GAIN,
    MOTION_PROBE,
    MOTION_SHARE,
)
from lamaudit.measures.headlines import HEADLINES
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import BLIND_TO_BACKGROUND, Reading, why_no_fit

THRESHOLD = 0.02

_OPENINGS = {
    "yes": "The code says how the scene changed",
    "no": "The code is not seen to say how the scene changed",
    "unresolved": "It is open whether the code says how the scene changed",
}


def _of_motion(subject: Subject, evidence: Evidence) -> str:
    """How much of the motion the code gives, and how much of it is motion; if that was measured."""
    alone, gain, share = (
        Reading.of(HEADLINES[name], THRESHOLD, subject, evidence, shown)
        for name, shown in {
            MOTION_PROBE: decimals,
            MOTION_GAIN: decimals,
            MOTION_SHARE: percent,
        }.items()
    )
    if not (alone and gain and share):
        return ""
    return (
        f"From the code alone, a probe reads the motion in the frames with an R² of "
        f"{alone.with_interval}; to the source frame, the code adds {gain.with_interval}. The "
        f"motion explains {share.with_interval} of the code."
    )


def _follows_the_target(subject: Subject, evidence: Evidence) -> bool:
    """Whether the code is shown to be nearer to the still frame of its target than its source's."""
    items = (cell.scores.items for cell in evidence.index.own(subject).every_cell())
    return any(each.get(NEARER_THE_TARGET, [0])[0] > THRESHOLD for each in items)


def _adds_to_the_source(subject: Subject, evidence: Evidence) -> bool:
    """Whether the code is shown to give action or motion, which coarse features can miss."""
    gains = (
        Reading.of(HEADLINES[name], THRESHOLD, subject, evidence)
        for name in (ACTION_GAIN, MOTION_GAIN)
    )
    return any(gain and gain.verdict == "yes" for gain in gains)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if share := Reading.of(HEADLINES[CHANGE_SHARE], THRESHOLD, subject, evidence):
        verdict, but = share.verdict, ""
        if verdict == "no" and _follows_the_target(subject, evidence):
            verdict, but = "unresolved", ", but the code does follow the target frame"
        elif verdict == "no" and _adds_to_the_source(subject, evidence):
            verdict, but = "unresolved", ", but the code shows a change that the features do not"
        headline = (
            f"{_OPENINGS[verdict]}: beyond the source frame, the change explains "
            f"{share.with_interval} of the code's most telling direction{but}"
        )
        sentences = [f"A yes needs more than {THRESHOLD:.0%}.", share.scale()]
        note, caution = BLIND_TO_BACKGROUND, ""
        if told := _of_motion(subject, evidence):
            sentences, note, caution = [told, *sentences], MOTION_CAN_MISLEAD, told
        if verdict == "no":
            note += " A change that the frozen features do not show is missed."
        yield share.finding(verdict, headline, sentences, note, caution)


QUESTION = Question(
    name="informative",
    asks="Does the code say how the scene changed, beyond what the source alone predicts?",
    topic="whether the code says how the scene changed",
    measures=(CHANGE,),
    checks=(TARGET_STILLS,),
    answer=_answer,
    claims={
        "yes": "The code carries some of the change between the frames, beyond what the source "
        "predicts. That change need not be the action.",
        "no": "The code is not related to the change of the frozen features, beyond what the "
        "source predicts.",
    },
    obstacle=why_no_fit,
)
