"""What the routes share between a cell's codes and the conclusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lamaudit.audit.baselines import FEATURES, SWAP, Task
from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Evaluation, Exam, measures_for, scores_entry
from lamaudit.audit.settings import StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.formatting import counted
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.store import Entry, Store
from lamaudit.models.stored_codes import Levels

REFERENCES = ("constant", "difference", "quantised-difference")


def family_name(chosen: str | None, label: str) -> str:
    """The model's name in the ``family`` column."""
    if chosen in (FEATURES, SWAP, *REFERENCES):
        raise InputError(f"{chosen!r} names one of the report's references", "Change --name.")
    return chosen or (f"{label} model" if label in (FEATURES, SWAP, *REFERENCES) else label)


def own_evaluation(prepared: Prepared, settings: StudySettings) -> Evaluation:
    """The measures that the questions read, and those that need no further pairs."""
    measures = [*measures_for(settings.questions), "geometry", "bounds"]
    if settings.horizons:
        measures.append("horizons")
    if "repair" in settings.objectives:
        measures += ["training-algebra", "separation", "reconstruction"]
    return Evaluation(prepared, settings, tuple(measures))


def cell_task(cell: Cell, model: str, evaluation: Evaluation) -> Task:
    """Where the scores of a cell go, given a hash of its ``model``."""
    scoring = evaluation.identity(cell.realisation, cell.triple_rule)
    return Task(f"scores/{digest(model, scoring)}", cell.key, cell.label)


def cell_scores(exam: Exam, levels: Levels) -> Entry:
    """A cell's stored scores, with the size of its quantiser if it has one."""
    scores, first = exam.score(levels), next(iter(levels.values()))
    if first.codebook_size:
        deciding = next(iter(scores.values()))
        deciding.add("codebook_size", first.codebook_size)
        if first.ids is not None:
            deciding.add("code_tokens", first.ids.shape[1])
    return scores_entry(scores)


def announce(tasks: Sequence[Task], noun: str, evaluation: Evaluation, store: Store) -> None:
    """Say how much is left to encode."""
    name, left = evaluation.prepared.dataset.name, sum(not store.has(t.store_key) for t in tasks)
    if not left:
        say(f"{name}: {counted(len(tasks), noun)}, already done.")
        return
    pairs = len(evaluation.exam(0, evaluation.prepared.pairings.rule).pairs)
    say(
        f"{name}: {counted(len(tasks), noun)}, {left:,} to do; about {pairs:,} pairs to encode for "
        "each (fewer with --questions, --max-triples and --succession-transitions)."
    )


def qualify(part: Results, notice: Notice, caveat: str) -> None:
    """Add a warning that bears on the verdicts, and put a short form beside each of them."""
    part.warnings.append(notice)
    part.findings = [
        found if found.estimate is None else replace(found, note=f"{found.note} {caveat}".strip())
        for found in part.findings
    ]


def note_unknown_overlap(part: Results, whose: str) -> None:
    """For models that were trained before the test recordings were chosen."""
    message = (
        f"It is not known whether {whose} trained on the test recordings, which would flatter "
        "the errors and probes. Name the recordings never seen with --test-recordings, or pass "
        "--held-out if none was seen."
    )
    notice = Notice("training-overlap-unknown", message)
    qualify(part, notice, "Overlap between training and the test recordings is unknown.")
