"""Does the code carry the state itself, and not only the change?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.copying import COPYING, CUT_COPYING, RECORDING, STATE_SHARE
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import BLIND_TO_BACKGROUND, Reading, why_no_fit

THRESHOLD = 0.1
CUT_THRESHOLD = 0.8

_OPENINGS = {
    "yes": "The code carries the scene itself, and not only its change",
    "no": "The code carries little or none of the scene itself",
    "unresolved": "It is open whether the code carries the scene itself",
}


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    share = Reading.of(STATE_SHARE, THRESHOLD, subject, evidence)
    cut = Reading.of(CUT_COPYING, CUT_THRESHOLD, subject, evidence)
    if not (share and cut):
        return
    verdict = share.verdict
    reasons = [
        f"{share.with_interval} of the code's variance remains when both frames are the same",
        f"{cut.with_interval} of the code stays when one frame is from another recording",
    ]
    # The scene cut catches a copy that is switched off on still frames.
    if verdict != "yes" and cut.verdict == "yes":
        verdict, reasons = "yes", reasons[::-1]
    sentences = [
        f"Also, {reasons[1]}.",
        f"A yes needs more than {THRESHOLD:.0%} when nothing moves, or more than "
        f"{CUT_THRESHOLD:.0%} across recordings.",
        share.scale("When nothing moves"),
    ]
    headline = f"{_OPENINGS[verdict]}: {reasons[0]}"
    yield share.finding(verdict, headline, sentences, BLIND_TO_BACKGROUND)


QUESTION = Question(
    name="leakage",
    asks="Does the code carry the state itself (the source, the target, which recording), and "
    "not only the change?",
    topic="whether the code carries the scene itself",
    measures=(COPYING, RECORDING),
    answer=_answer,
    claims={
        "yes": "The code carries the state of the scene, and not only its change.",
        "no": "Under a tenth of the code's variance is the state of the scene.",
    },
    obstacle=why_no_fit,
    yes_is_a_fault=True,
)
