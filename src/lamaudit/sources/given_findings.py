"""What can be said of a model that was not retrained: its numbers, and no verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lamaudit.audit.baselines import FEATURES
from lamaudit.audit.scoring import Evaluation, Scored
from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import decimals, number, span
from lamaudit.core.results import Finding
from lamaudit.measures.algebra import ERRORS
from lamaudit.pairing.pairings import PAIRINGS
from lamaudit.questions import succession
from lamaudit.questions.action import PROBES
from lamaudit.questions.contrasts import Resampling, log_error
from lamaudit.questions.subjects import Subject, subjects
from lamaudit.stats.bootstrap import bootstrap_interval
from lamaudit.stats.paired import Interval

_HOW = "Audit the training with `lamaudit run --recipe`, or with `lamaudit plan`."
UNTESTED = {
    "constraint": f"It needs the model trained with and without the algebraic loss. {_HOW}",
    "certificate": "A higher error on destroyed pairings tests nothing, since the model never "
    "trained on them. The test retrains it on destroyed pairings: one new run beside an "
    "unconstrained checkpoint, from `lamaudit plan DATA --questions certificate --seeds 1 "
    "--existing unconstrained`, or every arm with `lamaudit run --recipe`.",
}
_RATIO = "additivity_destroyed_over_real"


def _add_interval(
    cell: Scored, measure: str, scored_on: str, logarithms: Floats, groups: float
) -> None:
    ends = bootstrap_interval(float(logarithms[0]), logarithms[1:], groups)
    value = cell.value(measure, scored_on)
    if ends is not None and value is not None:
        low, high = (math.exp(min(end, 700)) for end in ends)
        # The logarithms have a floor, which an exact code's error lies below.
        cell.scores.add(f"{measure}_low", min(low, value), scored_on=scored_on)
        cell.scores.add(f"{measure}_high", high, scored_on=scored_on)


def add_intervals(cells: Sequence[Scored], evaluation: Evaluation) -> None:
    """Add rows with each error's interval over recordings, and the two pairings' ratio."""
    of_triples = evaluation.prepared.dataset.group[evaluation.queries().starts("test")]
    resampling = Resampling(of_triples, evaluation.settings.bootstrap_draws)
    for cell in cells:
        if not cell.deciding or cell.value("additivity", "real") is None:
            continue
        logarithms = {
            (error, pairing): log_error(resampling, error)(
                replace(cell, key=cell.key._replace(trained_on=pairing))
            )
            for error in ERRORS
            for pairing in PAIRINGS
        }
        ratio = logarithms["additivity", "destroyed"] - logarithms["additivity", "real"]
        cell.scores.add(_RATIO, math.exp(ratio[0]))
        for (measure, scored_on), values in {**logarithms, (_RATIO, ""): ratio}.items():
            _add_interval(cell, measure, scored_on, values, resampling.groups)


def _interval(cell: Scored, measure: str, scored_on: str = "") -> Interval | None:
    low, high = (cell.value(f"{measure}_{end}", scored_on) for end in ("low", "high"))
    return None if low is None or high is None else (low, high)


def _certificate(blank: Finding, cell: Scored, references: Sequence[Scored]) -> Finding:
    errors = {pairing: cell.value("additivity", pairing) for pairing in PAIRINGS}
    real, destroyed = (
        f"{number(errors[pairing])} ({span(_interval(cell, 'additivity', pairing))})"
        for pairing in PAIRINGS
    )
    levels = ", ".join(
        f"{each.key.family.replace('-', ' ')} {number(error)}"
        for each in references
        if (error := each.value("additivity", "real")) is not None
    )
    return replace(
        blank,
        key={**blank.key, "measure": "additivity"},
        summary=f"The additivity error is {real} on real pairings and {destroyed} on destroyed "
        "ones." + (f" Codes built by hand score: {levels}." if levels else ""),
        note=UNTESTED["certificate"],
        estimate=cell.value(_RATIO),
        estimate_name="error ratio (destroyed / real pairings, same model)",
        recording_interval=_interval(cell, _RATIO),
        details=errors,
    )


def _action(blank: Finding, cell: Scored) -> Iterator[Finding]:
    for probe, unit in PROBES.items():
        found = {part: cell.value(f"{probe}_{part}") for part in ("code", "source", "gain")}
        if found["code"] is not None:
            yield replace(
                blank,
                question="action",
                key={**blank.key, "measure": f"{probe}_code"},
                summary=f"A linear probe reads the code with {unit} {decimals(found['code'])}. The "
                f"source frame alone gives {decimals(found['source'])}, and the code adds "
                f"{decimals(found['gain'])} to that.",
                note=f"What the constraint does to this needs a model trained without it. {_HOW}",
                estimate=found["code"],
                estimate_name=f"{unit} from the code",
                details=found,
            )


def _of_one(
    subject: Subject, cell: Scored, references: Sequence[Scored], evaluation: Evaluation
) -> Iterator[Finding]:
    variant = cell.key.variant
    key = subject.columns("given", variant)
    name = f"{subject.name} ({variant})" if variant else subject.name
    blank = Finding("certificate", "not-tested", key, name, "")
    yield _certificate(blank, cell, references)
    yield from _action(blank, cell)
    if "succession" in evaluation.measures:
        names = {FEATURES: succession.FEATURES}
        levels = {names.get(each.key.family, each.key.family): [each.scores] for each in references}
        yield succession.succession_finding(
            [cell.scores], [], levels, key=key, subject=name, settings=evaluation.settings
        )


def given_findings(
    models: Sequence[Scored], references: Sequence[Scored], evaluation: Evaluation
) -> Iterator[Finding]:
    """For each model, the findings that have numbers to show."""
    for subject in subjects(models):
        for arm in subject.arms.values():
            yield from _of_one(subject, arm[""][0], references, evaluation)
