"""Is most of the code the action, so that one action has one code in any scene?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.action_content import TRANSFER, TRANSFER_SHARE
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading

THRESHOLD = 0.5

_OPENINGS = {
    "yes": "Most of the code is the {}",
    "no": "Most of the code is not the {}",
    "unresolved": "It is open whether most of the code is the {}",
}
_COARSE_LABELS = (
    "Labels are coarser than actions: what the code says of how one label's steps differ counts "
    "against it here."
)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if share := Reading.of(TRANSFER_SHARE, THRESHOLD, subject, evidence):
        what = "label" if evidence.pairings.dataset.action is None else "action"
        headline = (
            f"{_OPENINGS[share.verdict].format(what)}: in recordings that the fit never saw, the "
            f"{what} alone explains {share.with_interval} of the code's variance"
        )
        baseline, caution = share.against_difference()
        sentences = [
            "Below zero, it does worse than the mean code." if share.effect.mean < -5e-4 else "",
            f"A yes needs more than {THRESHOLD:.0%}.",
            baseline,
        ]
        note = _COARSE_LABELS if what == "label" and share.verdict != "yes" else ""
        yield share.finding(share.verdict, headline, sentences, note, caution)


QUESTION = Question(
    name="transfer",
    asks="Is most of the code the action, so that one action has one code in any scene?",
    topic="whether most of the code is the action",
    measures=(TRANSFER,),
    answer=_answer,
    claims={
        "yes": "On held-out recordings, the action alone explains most of the code's variance.",
        "no": "On held-out recordings, the action alone explains under half of the code's "
        "variance.",
    },
    obstacle=why_no_probe,
)
