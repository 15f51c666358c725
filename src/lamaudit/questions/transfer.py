"""Is most of the code the action, so that one action has one code in any scene?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.action_content import TRANSFER, TRANSFER_SHARE
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading, against, real_arm
from lamaudit.stats.effect import Effect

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


def verdict(transfer_share: Effect) -> str:
    """The rule, from the share of the code's variance that the action explains in new scenes."""
    return against(transfer_share.interval(), THRESHOLD)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if share := Reading.of(TRANSFER_SHARE, subject, evidence):
        outcome = share.settled(verdict(share.effect))
        what = "label" if evidence.pairings.dataset.action is None else "action"
        sentences = [
            f"{_OPENINGS[outcome].format(what)}: in recordings that the fit never saw, the {what} "
            f"alone explains {share.with_interval} of the code's variance"
            f"{share.short_of(outcome, THRESHOLD)}.",
            "Below zero, it does worse than the mean code." if share.effect.mean < -5e-4 else "",
            f"A yes needs more than {THRESHOLD:.0%}.",
            share.against_difference(),
        ]
        note = _COARSE_LABELS if what == "label" and outcome != "yes" else ""
        yield share.finding(outcome, THRESHOLD, sentences, note)


QUESTION = Question(
    name="transfer",
    asks="Is most of the code the action, so that one action has one code in any scene?",
    topic="whether most of the code is the action",
    measures=(TRANSFER,),
    arms=real_arm,
    answer=_answer,
    claims={
        "yes": "On held-out recordings, the action alone explains most of the code's variance.",
        "no": "On held-out recordings, the action alone explains under half of the code's "
        "variance.",
    },
    obstacle=why_no_probe,
)
