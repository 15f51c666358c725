"""Does the code give the action, beyond what the source alone gives?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import decimals
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.action_content import ACTION_CONTENT, ACTION_GAIN, WITHOUT_TARGET
from lamaudit.measures.content.code_only_probes import MORE_PROBES
from lamaudit.measures.content.probes import PROBE_UNITS
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading

THRESHOLD = 0.02

_OPENINGS = {
    "yes": "The code gives the {} beyond what the source frame gives",
    "no": "The code adds little or nothing about the {} to what the source frame gives",
    "unresolved": "It is open whether the code gives the {} beyond what the source frame gives",
}
_COPY_PASSES = "A copy of the target can pass this too: see leakage and transfer."


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if gain := Reading.of(ACTION_GAIN, THRESHOLD, subject, evidence, decimals):
        what, unit = "action", PROBE_UNITS["action_r2"]
        if evidence.pairings.dataset.action is None:
            what, unit = "label", PROBE_UNITS["balanced_accuracy"]
        # Rounded first, so that the three numbers add up as they are shown.
        without = round(evidence.index.own(subject).mean(WITHOUT_TARGET), 3)
        with_it = without + round(gain.effect.mean, 3)
        headline = (
            f"{_OPENINGS[gain.verdict].format(what)}: a linear probe's {unit} goes from "
            f"{decimals(without)} to {decimals(with_it)}, a gain of {gain.with_interval}"
        )
        baseline, caution = gain.against_difference(start=WITHOUT_TARGET)
        sentences = [f"A yes needs a gain of more than {THRESHOLD:g}.", baseline]
        note = _COPY_PASSES if gain.verdict == "yes" else ""
        yield gain.finding(gain.verdict, headline, sentences, note, caution)


QUESTION = Question(
    name="action-content",
    asks="Does the code give the action, beyond what the source alone gives?",
    topic="whether the code gives the action",
    measures=(ACTION_CONTENT, MORE_PROBES),
    answer=_answer,
    claims={
        "yes": "A linear probe reads more of the action from the code and the source than from "
        "the source alone.",
        "no": "A linear probe reads no more of the action from the code and the source than from "
        "the source alone, to within 0.02.",
    },
    obstacle=why_no_probe,
)
