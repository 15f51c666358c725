"""Does the code give the action, beyond what the source alone gives?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lamaudit.core.formatting import decimals
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding
from lamaudit.measures.content.action_content import (
    ACTION_CONTENT,
    ACTION_GAIN,
    LINEAR,
    NONLINEAR,
    WITHOUT_TARGET,
)
from lamaudit.measures.content.probes import PROBE_UNITS
from lamaudit.measures.content.readings import probed_transitions
from lamaudit.measures.content.shares import has_absolute_actions
from lamaudit.measures.headlines import HEADLINES
from lamaudit.questions.action import why_no_probe
from lamaudit.questions.question import Evidence, Question
from lamaudit.questions.thresholds import Reading, against

THRESHOLD = 0.02

_OPENINGS = {
    "linearly": "The code gives the {} beyond what the source frame gives",
    "not linearly": "The code gives the {}, but not linearly",
    "only with the scene": "The code gives the {}, but only together with the scene",
    "not there": "The code adds little or nothing about the {} to what the source frame gives",
    "unresolved": "It is open whether the code gives the {} beyond what the source frame gives",
}
_COPY_PASSES = "A copy of the target can pass this too: see leakage and transfer."
ABSOLUTE = (
    "The actions look absolute, so even a code of the true step may score this low. "
    "--relative-actions would tell."
)


def chance(evidence: Evidence) -> float:
    """The score of a probe that knows nothing: 0 on actions, and on labels one in their number."""
    dataset = evidence.pairings.dataset
    if dataset.action is not None or dataset.label is None:
        return 0.0
    return 1 / len(np.unique(dataset.label[probed_transitions(evidence.samples(), "test")]))


def how_it_is_read(gain: float, linear: float, nonlinear: float) -> str:
    """What it takes to read the action from a code that has it, given the scores above chance."""
    if nonlinear < gain / 2:
        return "only with the scene"
    return "not linearly" if linear < nonlinear / 2 else "linearly"


def gain_verdict(gain: Reading) -> str:
    """The verdict on the action gain.

    The source gives nearly all of an absolute action, and a step then adds less than the threshold.
    So there a ``no`` needs a gain under that share of what the source leaves open.
    """
    if gain.verdict != "no" or not has_absolute_actions(gain.evidence.pairings.dataset):
        return gain.verdict
    left_open = 1 - gain.evidence.index.own(gain.subject).mean(WITHOUT_TARGET)
    return "no" if against(gain.interval, THRESHOLD * left_open) == "no" else "unresolved"


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if not (gain := Reading.of(HEADLINES[ACTION_GAIN], THRESHOLD, subject, evidence, decimals)):
        return
    what, unit = "action", PROBE_UNITS["action_r2"]
    if evidence.pairings.dataset.action is None:
        what, unit = "label", PROBE_UNITS["balanced_accuracy"]
    arm, floor = evidence.index.own(subject), chance(evidence)
    linear, nonlinear = arm.mean(LINEAR), arm.mean(NONLINEAR)
    verdict = gain_verdict(gain)
    readable = "not there" if verdict == "no" else verdict
    if verdict == "yes":
        skills = ((score - floor) / (1 - floor) for score in (linear, nonlinear))
        readable = how_it_is_read(gain.effect.mean, *skills)
    # Rounded first, so that the three numbers add up as they are shown.
    without = round(arm.mean(WITHOUT_TARGET), 3)
    with_it = without + round(gain.effect.mean, 3)
    headline = (
        f"{_OPENINGS[readable].format(what)}: with the code, a probe's {PROBE_UNITS['action_r2']} "
        f"goes from {decimals(without)} to {decimals(with_it)}, a gain of {gain.with_interval}"
    )
    baseline, caution = gain.against_difference(start=WITHOUT_TARGET)
    sentences = [
        f"From the code alone its {unit} is {decimals(nonlinear)}, and {decimals(linear)} if it "
        "must be linear.",
        f"A yes needs a gain of more than {THRESHOLD:g}.",
        baseline,
    ]
    note = _COPY_PASSES if verdict == "yes" else ABSOLUTE * (verdict != gain.verdict)
    yield gain.finding(verdict, headline, sentences, note, caution, readable=readable)


QUESTION = Question(
    name="action-content",
    asks="Does the code give the action, beyond what the source alone gives?",
    topic="whether the code gives the action",
    measures=(ACTION_CONTENT,),
    answer=_answer,
    claims={
        "yes": "A small probe reads more of the action from the code and the source than from "
        "the source alone.",
        "no": "A small probe reads no more of the recorded action or label from the code and the "
        "source than from the source alone, to within 0.02.",
    },
    obstacle=why_no_probe,
)
