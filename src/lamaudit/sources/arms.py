"""The audit of a user's training runs, wherever they were made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lamaudit.audit.baselines import Task, baseline_jobs
from lamaudit.audit.cells import Cell
from lamaudit.audit.conclusions import conclude, gather
from lamaudit.audit.scoring import Evaluation, Scored
from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.models.examples import anchor_targets, training_examples
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.scoring import qualify
from lamaudit.sources.settings import ScheduleSettings


def training_states(
    pairings: Pairings, cell: Cell, schedule: ScheduleSettings
) -> tuple[Indices, dict[str, Indices]]:
    """The real transition of each of a cell's training items, and its states by name."""
    negatives = schedule.repair_negatives if cell.objective == "repair" else None
    examples = training_examples(
        pairings, cell.trained_on or "real", cell.realisation, cell.triple_rule, negatives
    )
    names, columns = ["source", "target", *"abc"], [*examples.pair.T, *examples.triple.T]
    if examples.negative is not None:
        names += [f"negative_{corner}" for corner in "abc"]
        columns += list(examples.negative.T)
    return examples.transition, dict(zip(names, columns, strict=True))


def anchors_for(objectives: Iterable[str], dataset: Dataset) -> Array | None:
    """What each transition is anchored to, if one of the objectives needs that."""
    if not any("anchor" in objective for objective in objectives):
        return None
    if (anchors := anchor_targets(dataset)) is None:
        remedy = "Leave the anchor objectives out of --objectives."
        raise InputError("has no actions or labels to anchor to", remedy, dataset.name)
    return anchors


def at_checkpoints(cell: Cell, checkpoints: Sequence[int]) -> dict[int | None, Cell]:
    """A training run's cells by step, in order; under None if only its end is scored."""
    if not checkpoints or cell.objective == "untrained":
        return {None: cell}
    return {step: replace(cell, variant=f"step={step}") for step in sorted(set(checkpoints))}


def _alike(scored: Sequence[Scored]) -> list[list[Scored]]:
    """Sets of cells whose codes gave the very same residuals on every real test triple."""
    sets = defaultdict(list)
    for cell in scored:
        if cell.deciding and cell.key.objective != "reference":
            items = cell.scores.items
            sets[digest(items["additivity.real"], items["reversibility.real"])].append(cell)
    return [cells for cells in sets.values() if len(cells) > 1]


def _note_repeats(part: Results, sets: Sequence[Sequence[Scored]]) -> None:
    """Runs that should differ and do not are mostly a slip in the user's training code."""
    pairs = [(one.key, other.key) for cells in sets for one in cells for other in cells]
    pairs = [(one, other) for one, other in pairs if one.objective != "untrained"]
    arms = next(
        (
            [" on ".join(filter(None, (key.objective, key.trained_on))) for key in (one, other)]
            for one, other in pairs
            if (one.objective, one.trained_on) != (other.objective, other.trained_on)
        ),
        None,
    )
    if arms:
        message = (
            f"The arms '{arms[0]}' and '{arms[1]}' gave identical codes. Unless the model is meant "
            "to be the same in both, its training ignores the objective, the data or the steps "
            "that it is given, and the verdicts do not hold. Try `lamaudit check`."
        )
        caveat = "Some arms gave identical codes: check that each was trained as planned."
        qualify(part, Notice("identical-arms", message), caveat)
    if any(one.seed != other.seed for one, other in pairs):
        message = (
            "Different seeds gave identical codes, so the intervals over seeds do not show how "
            "training varies. Read the verdicts as conditional on these runs."
        )
        caveat = "Seeds gave identical codes, so this is conditional on these runs."
        qualify(part, Notice("identical-seeds", message), caveat)


def _latest_first(task: Task) -> float:
    return -int(task.key.variant.removeprefix("step=") or 0)


def audit_arms(
    tasks: Sequence[Task],
    jobs: Sequence[Job],
    evaluation: Evaluation,
    questions: Sequence[str],
    store: Store,
    execution: ExecutionSettings,
    title: str,
    missing: Mapping[str, str] | None = None,
) -> Results:
    """Run the cells' jobs beside those of the data's own baselines, and conclude.

    Args:
        missing: The reason for each task's store key that has no job.
    """
    rule = evaluation.prepared.pairings.rule
    baselines = baseline_jobs(evaluation, [(int(task.key.realisation), rule) for task in tasks])
    failed = run_jobs([*jobs, *(job for _, job in baselines)], store, execution, title)
    ordered = [*sorted(tasks, key=_latest_first), *(task for task, _ in baselines)]
    scored, failures = gather(ordered, {**failed, **(missing or {})}, store, evaluation)
    part = conclude(scored, evaluation, questions, planned=[task.key for task in ordered])
    part.failures = failures
    _note_repeats(part, _alike(scored))
    if len({task.key.variant for task in tasks} - {""}) > 1:
        message = (
            "Each checkpoint has its own verdicts, and the last one's are primary. To pick "
            "another after seeing them inflates false positives."
        )
        part.warnings.append(Notice("several-checkpoints", message))
    return part
