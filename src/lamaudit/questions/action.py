"""What does the constraint do to decodable action content?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import decimals
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.measures.probes import PROBE, PROBE_UNITS, Probe
from lamaudit.models.objectives import OBJECTIVES, TREATMENTS
from lamaudit.questions.question import (
    BASELINE,
    HOW_TO_RETRAIN,
    Evidence,
    Question,
    compare,
    what_would_help,
    with_effect,
)
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Effect


def verdict(change: Effect, margin: float) -> str:
    """The rule, from the probe's score with the treatment minus its score without."""
    decision = change.decide(margin)
    return {"above": "raises", "below": "lowers"}.get(decision, decision)


def _probe_score(resampling: Resampling, measure: str, cell: ScoredCell) -> Floats:
    explained, possible = map(resampling.sums, cell.scores.items[measure])
    return np.asarray(explained / np.where(possible > 0, possible, np.nan))


def _compared(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    """From the code, then from the states. Both arms are anchored, if both were trained."""
    index, objective = evidence.index, OBJECTIVES[subject.objective]
    treated, treatment = index.own(subject), objective.treatment
    baseline = index.baseline(subject, objective=objective.baseline)
    if not baseline:
        baseline = index.baseline(subject)
        treatment += f" with {OBJECTIVES[objective.baseline].treatment}"
    resampling, margin = (
        evidence.resampling(subject, "transitions"),
        evidence.settings.action_margin,
    )
    cells = treated.every_cell() + baseline.every_cell()
    for probe, unit in PROBE_UNITS.items():
        # A fixed state is the same in every arm, so there is nothing to compare.
        for level in ("code",) if subject.model.state == "fixed" else ("code", "states"):
            measure = f"{probe}_{level}"
            if not all(measure in cell.scores.items for cell in cells):
                continue
            score = partial(_probe_score, resampling, measure)
            if (effect := compare(treated, baseline, score, resampling)) is None:
                continue
            without = baseline.mean(measure, effect.by_seed)
            with_it, source, gain = (
                treated.mean(f"{probe}_{part}", effect.by_seed)
                for part in (level, "source", "gain")
            )
            outcome, what = verdict(effect, margin), f"what a linear probe reads from the {level}"
            opening = {
                "level": f"{treatment.capitalize()} leaves {what} level, within {margin:g}",
                "unresolved": f"It is open whether {treatment} changes {what}",
            }.get(outcome, f"{treatment.capitalize()} {outcome} {what}")
            note = what_would_help(effect) if outcome == "unresolved" else ""
            if outcome in ("raises", "lowers") and abs(effect.mean) < margin:
                note = f"The change is consistent, but may be within the margin of {margin:g}."
            finding = Finding(
                QUESTION.name,
                outcome,
                subject.columns(measure),
                evidence.name(subject, "" if level == "code" else "from the states"),
                f"{opening}: {unit} {decimals(without)} without it, {decimals(with_it)} with it. "
                f"The source frame alone gives {decimals(source)}, and the code adds "
                f"{decimals(gain)} to that.",
                note=note,
                estimate_name=f"change in {unit} from the {level}",
                details={"with": with_it, "without": without, "source": source, "margin": margin},
            )
            yield with_effect(finding, effect)


def _as_given(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    """The probe's scores on a model that has no counterpart, which earn no verdict."""
    (cell,) = evidence.index.own(subject).every_cell()
    for probe, unit in PROBE_UNITS.items():
        found = {part: cell.value(f"{probe}_{part}") for part in ("code", "source", "gain")}
        if found["code"] is not None:
            yield Finding(
                QUESTION.name,
                "not-tested",
                subject.columns(f"{probe}_code"),
                evidence.name(subject),
                f"A linear probe reads the code with {unit} {decimals(found['code'])}. The source "
                f"frame alone gives {decimals(found['source'])}, and the code adds "
                f"{decimals(found['gain'])} to that.",
                note="What the constraint does to this needs a model trained without it. "
                + HOW_TO_RETRAIN,
                estimate=found["code"],
                estimate_name=f"{unit} from the code",
                details=found,
            )


def _answer(subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    if subject.objective == "given":
        yield from _as_given(subject, evidence)
    elif subject.objective in TREATMENTS:
        yield from _compared(subject, evidence)


def why_no_probe(evidence: Evidence) -> str | None:
    """Why no probe of actions or labels can be fitted on this data, if none can."""
    samples = evidence.samples()
    if samples.dataset.action is None and samples.dataset.label is None:
        return "The data has neither actions nor labels."
    if not len(samples.transitions("val")):
        return "There are no validation transitions on which to choose the probe's penalty."
    return None if len(Probe(samples).pairs()) else "The actions and labels do not vary."


QUESTION: Question = Question(
    name="action",
    asks="What does the constraint do to decodable action content?",
    topic="what an algebraic loss does to the code's action content",
    measures=(PROBE,),
    arms=lambda objective: [BASELINE, (objective.name, "real")],
    answer=_answer,
    claims={
        "raises": "The constraint raises the linearly decodable action content of the code.",
        "lowers": "The constraint lowers the linearly decodable action content of the code.",
        "level": "Within the stated margin, the constraint leaves the linearly decodable action "
        "content of the code as it is.",
    },
    obstacle=why_no_probe,
)
