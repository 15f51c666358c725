"""Does the code give the action, beyond what the source alone gives?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import decimals
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.action_content import ACTION_CONTENT, ACTION_GAIN, WITHOUT_TARGET
from lamaudit.measures.more_probes import MORE_PROBES
from lamaudit.measures.probes import PROBE_UNITS
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading, against, real_arm
from lamaudit.stats.effect import Effect

THRESHOLD = 0.02

_OPENINGS = {
    "yes": "The code gives the {} beyond what the source frame gives",
    "no": "The code adds little or nothing about the {} to what the source frame gives",
    "unresolved": "It is open whether the code gives the {} beyond what the source frame gives",
}


def verdict(action_gain: Effect) -> str:
    """The rule, from what a linear probe gains when the code may see the target."""
    return against(action_gain.interval(), THRESHOLD)


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if gain := Reading.of(ACTION_GAIN, subject, evidence, decimals):
        outcome = gain.settled(verdict(gain.effect))
        what, unit = "action", PROBE_UNITS["action_r2"]
        if evidence.pairings.dataset.action is None:
            what, unit = "label", PROBE_UNITS["balanced_accuracy"]
        # Rounded first, so that the three numbers add up as they are shown.
        without = round(evidence.index.own(subject).mean(WITHOUT_TARGET), 3)
        with_it = without + round(gain.effect.mean, 3)
        sentences = [
            f"{_OPENINGS[outcome].format(what)}: a linear probe's {unit} goes from "
            f"{decimals(without)} to {decimals(with_it)}, a gain of {gain.with_interval}"
            f"{gain.short_of(outcome, THRESHOLD)}.",
            f"A yes needs a gain of more than {THRESHOLD:g}.",
            gain.against_difference(start=WITHOUT_TARGET),
        ]
        note = "A copy of the target can pass this too: see leakage and transfer."
        yield gain.finding(outcome, THRESHOLD, sentences, note if outcome == "yes" else "")


QUESTION = Question(
    name="action-content",
    asks="Does the code give the action, beyond what the source alone gives?",
    topic="whether the code gives the action",
    measures=(ACTION_CONTENT, MORE_PROBES),
    arms=real_arm,
    answer=_answer,
    claims={
        "yes": "A linear probe reads more of the action from the code and the source than from "
        "the source alone.",
        "no": "A linear probe reads no more of the action from the code and the source than from "
        "the source alone, to within 0.02.",
    },
    obstacle=why_no_probe,
)
