"""Is most of the code the action, so that one action has one code in any scene?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import decimals
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.action_content import ACTION_CONTENT, ACTION_GAIN, NONLINEAR
from lamaudit.measures.content.shares import SHARES, TRANSFER_SHARE, has_absolute_actions
from lamaudit.measures.headlines import HEADLINES
from lamaudit.questions import action_content
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.leakage import Leakage
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading

THRESHOLD = 0.5
LEAST_READ = 0.1

_OPENINGS = {
    "yes": "Most of the code is the {}",
    "no": "Most of the code is not the {}",
    "unresolved": "It is open whether most of the code is the {}",
}
_COARSE_LABELS = (
    "Labels are coarser than actions: what the code says of how one label's steps differ counts "
    "against it here."
)


def _unless_absolute(reading: Reading) -> str:
    """Its verdict, but no ``no`` on absolute actions: a step by itself never gives a position."""
    is_blind = reading.verdict == "no" and has_absolute_actions(reading.evidence.pairings.dataset)
    return "unresolved" if is_blind else reading.verdict


def _conditions(subject: Subject, evidence: Evidence, what: str) -> Iterator[tuple[str, str]]:
    """Whether each thing holds that a large share needs besides, and the number that says so.

    An action explains much of a copy if it goes with the pose, and all of a code that is its size.
    """
    if leakage := Leakage.of(subject, evidence):
        yield {"yes": "no", "no": "yes"}.get(leakage.verdict, "unresolved"), leakage.signs[0]
    threshold = action_content.THRESHOLD
    if gain := Reading.of(HEADLINES[ACTION_GAIN], threshold, subject, evidence, decimals):
        told = f"it adds {gain.with_interval} to what the source tells of the {what}"
        yield action_content.gain_verdict(gain), told
    threshold = LEAST_READ + action_content.chance(evidence)
    if alone := Reading.of(HEADLINES[NONLINEAR], threshold, subject, evidence, decimals):
        told = f"a probe of the {what} scores {alone.with_interval} from it alone"
        yield _unless_absolute(alone), told


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not (share := Reading.of(HEADLINES[TRANSFER_SHARE], THRESHOLD, subject, evidence)):
        return
    what = "label" if evidence.pairings.dataset.action is None else "action"
    verdict = _unless_absolute(share)
    opening, but = _OPENINGS[verdict], ""
    conditions = dict(_conditions(subject, evidence, what))
    if verdict != "no" and "no" in conditions:
        verdict, but = "no", conditions["no"]
        opening = "The code does not stand for the {} in any scene"
    elif verdict == "yes" and "unresolved" in conditions:
        verdict, but = "unresolved", conditions["unresolved"]
        opening = "It is open whether the code stands for the {} in any scene"
    headline = (
        f"{opening.format(what)}: in recordings that the fit never saw, the {what} alone explains "
        f"{share.with_interval} of the code's variance{but and ', but '}{but}"
    )
    baseline, caution = share.against_difference()
    sentences = [
        "Below zero, it does worse than the mean code." if share.effect.mean < -5e-4 else "",
        f"A yes needs more than {THRESHOLD:.0%}, no leakage, and a code from which the {what} can "
        "be read.",
        baseline,
    ]
    note = _COARSE_LABELS if what == "label" and share.verdict != "yes" else ""
    if verdict == "unresolved" and has_absolute_actions(evidence.pairings.dataset):
        note = action_content.ABSOLUTE
    yield share.finding(verdict, headline, sentences, note, caution if verdict != "no" else "")


QUESTION = Question(
    name="transfer",
    asks="Is most of the code the action, so that one action has one code in any scene?",
    topic="whether most of the code is the action",
    measures=(SHARES, ACTION_CONTENT),
    answer=_answer,
    claims={
        "yes": "On held-out recordings, the action alone explains most of the code's variance, "
        "little of it is the scene, and the action can be read from the code alone.",
        "no": "On held-out recordings, the recorded action or label explains under half of the "
        "code's variance, or cannot be read from the code alone, or the code copies the scene.",
    },
    obstacle=why_no_probe,
)
