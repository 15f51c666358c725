"""Does the code carry the state itself, and not only the change?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content import moving, shares
from lamaudit.measures.content.copies import COPY
from lamaudit.measures.content.recording import RECORDING
from lamaudit.measures.content.shares import CUT_COPYING, SHARES, STATE_SHARE
from lamaudit.measures.headlines import HEADLINES, MOVING_STATE, Headline
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading, against, why_no_fit

THRESHOLD = 0.1
MOSTLY_STILL, LEFT_OF_IT = 0.5, 0.05
"""If more than the first share of a code stays, the action must explain all but the second."""

_LEAST_LEAD = 0.01
_OPENINGS = {
    "yes": "The code carries the scene itself, and not only its change",
    "no": "Little of the code's variance is the scene itself",
    "unresolved": "It is open how much of the code is the scene itself",
}
_QUIET_COPY = (
    "This is a share of variance: quiet dimensions can still hold the whole scene, and a copy "
    "that only real forward steps switch on is missed."
)
_ABSOLUTE = "The actions look absolute, so a pose counts as scene even where the action gives it."
_LEVELS = "Without actions or labels, a level in the action, such as a gripper's, counts as scene."


class Leakage(NamedTuple):
    """The verdict, the state share, and each sign of a copy in words, the deciding one first."""

    verdict: str
    share: Reading
    signs: list[str]

    @classmethod
    def of(cls, subject: Subject, evidence: Evidence) -> Leakage | None:
        """A sign over its threshold holds back a no. Some give a yes, if they are shown."""

        def read(name: str, threshold: float) -> Reading | None:
            return Reading.of(_named(name), threshold, subject, evidence)

        if (share := read(STATE_SHARE, THRESHOLD)) is None:
            return None
        dataset, variance = evidence.pairings.dataset, "the code's variance"
        if _is_annotated(evidence) and not shares.has_absolute_actions(dataset):
            variance += f", beyond the {'label' if dataset.action is None else 'action'},"
        stays = f"{variance} remains when both frames are the same, or when one is replaced"
        signs = [(share.verdict, share, stays)]
        if cut := read(CUT_COPYING, COPY):
            signs += [(cut.verdict, cut, "the code stays when one frame is from another recording")]
        if both_ways := read(MOVING_STATE.name, THRESHOLD):
            # A code of the change that the scene foretells can pass one of these, but not both.
            parts = (read(name, THRESHOLD) for name in (moving.BACKWARD, moving.IN_RESIDUAL))
            is_shown = all(part and part.verdict == "yes" for part in (both_ways, *parts))
            wording = f"{variance} follows the scene whichever way the pair runs"
            signs += [("yes" if is_shown else "unresolved", both_ways, wording)]
        # A code of which things moved has this too.
        if (any_form := read(moving.OF_ANY_FORM, THRESHOLD)) and any_form.effect.mean > THRESHOLD:
            wording = f"{variance} is the same for a backward step and for a longer one"
            signs += [("unresolved", any_form, wording)]
        whole = read(shares.WITH_ACTION, MOSTLY_STILL)
        is_nearly_all_action = against(share.effect.interval(), LEFT_OF_IT) == "no"
        if whole and whole.verdict == "yes" and share.verdict == "no" and not is_nearly_all_action:
            wording = "the code stays when nothing moves, and the action explains only most of that"
            signs += [("unresolved", whole, wording)]
        signs.sort(key=lambda sign: (sign[0] != "yes", sign[1].effect.mean <= sign[1].threshold))
        words = [f"{sign.with_interval} of {wording}" for _, sign, wording in signs]
        return cls(signs[0][0], share, words)


def _named(name: str) -> Headline:
    return HEADLINES.get(name) or replace(MOVING_STATE, name=name)


def _is_annotated(evidence: Evidence) -> bool:
    dataset = evidence.pairings.dataset
    return dataset.action is not None or dataset.label is not None


def _copied_frame(subject: Subject, evidence: Evidence) -> str | None:
    """The frame that the code is shown to follow more across a cut, if either is."""
    lead = Reading.of(_named(shares.SOURCE_OVER_TARGET), 0, subject, evidence)
    if lead is None or abs(lead.effect.mean) < _LEAST_LEAD:
        return None
    return {"yes": "source", "no": "target"}.get(against(lead.effect.interval(), 0))


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not (leakage := Leakage.of(subject, evidence)):
        return
    verdict, share, (first, *others) = leakage
    frame = _copied_frame(subject, evidence) if verdict == "yes" else None
    which = f"It copies the {frame} frame more than the other."
    sentences = [
        (which if frame else "Neither frame is shown to be copied more.") * (verdict == "yes"),
        f"Also, {', and '.join(others)}.",
        f"A yes needs more than {THRESHOLD:.0%} of the variance to remain or to follow the scene, "
        f"or more than {COPY:.0%} across recordings.",
        share.scale("When nothing moves"),
    ]
    notes = [
        _QUIET_COPY * (verdict == "no"),
        _LEVELS * (not _is_annotated(evidence)),
        _ABSOLUTE * (verdict != "no" and shares.has_absolute_actions(evidence.pairings.dataset)),
    ]
    headline, note = f"{_OPENINGS[verdict]}: {first}", " ".join(filter(None, notes))
    yield share.finding(verdict, headline, sentences, note, copied_frame=frame)


QUESTION = Question(
    name="leakage",
    asks="Does the code carry the state itself (the source, the target, which recording), and "
    "not only the change?",
    topic="whether the code carries the scene itself",
    measures=(SHARES, RECORDING),
    answer=_answer,
    claims={
        "yes": "The code carries the state of the scene, and not only its change.",
        "no": "Under a tenth of the code's variance remains when both frames are the same, or when "
        "one is replaced.",
    },
    obstacle=why_no_fit,
    yes_is_a_fault=True,
)
