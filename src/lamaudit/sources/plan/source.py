"""Route 3, second half: the audit, from the codes that came back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lamaudit.audit.baselines import Task
from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import prepare
from lamaudit.audit.scoring import Evaluation
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.store import Entry, Store
from lamaudit.data.read_log import some
from lamaudit.jobs.run import Job
from lamaudit.models.compositions import composed, composition_of, named_composition
from lamaudit.models.stored_codes import lacking, require_finite, select
from lamaudit.sources.arms import audit_arms
from lamaudit.sources.given import audit_given, given_task
from lamaudit.sources.plan.codes_file import read_codes
from lamaudit.sources.plan.plan import Plan, PlanCell
from lamaudit.sources.plan.returned import Arrival, find_arrivals, mismatches, strays
from lamaudit.sources.scoring import (
    cell_scores,
    cell_task,
    note_unknown_overlap,
    own_evaluation,
    qualify,
)
from lamaudit.sources.settings import CollectSettings
from lamaudit.sources.user_code import UserCode


@dataclass(frozen=True, eq=False)
class _Scoring:
    path: Path
    content: str
    pairs: Indices
    realisation: int
    composition: str | UserCode
    codebook_size: int | None
    evaluation: Evaluation

    def __call__(
        self, store: Store, missing: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry | Exception]]:
        found = read_codes(self.path, self.pairs)
        if digest(list(found.arrays.items())) != self.content:
            raise InputError("changed while it was collected", "Repeat the command.", self.path)
        exam = self.evaluation.exam(self.realisation, self.evaluation.prepared.pairings.rule)
        if len(lacking([found.levels], exam.pairs)):
            remedy = "Collect with the version of lamaudit that wrote the plan."
            raise InputError("lacks pairs that this version's measures need", remedy, self.path)
        levels = select([found.levels], exam.pairs)
        try:
            require_finite(levels)
        except FloatingPointError as error:
            yield missing[0], error.with_traceback(None)
            return
        if self.codebook_size:
            deciding = next(iter(levels))
            levels[deciding] = replace(levels[deciding], codebook_size=self.codebook_size)
        if isinstance(self.composition, str):
            composition = named_composition(self.composition, found.arrays.get("rotation_identity"))
        else:
            from lamaudit.models.encode import array_composition

            composition = array_composition(self.composition.load())
        yield missing[0], cell_scores(exam, composed(levels, composition))


def _own_composition(name: str | None) -> UserCode | None:
    if name is None or ":" not in name:
        return None
    code = UserCode.of(name)
    found = code.load()
    if isinstance(found, type) or composition_of(found).name == "additive":
        remedy = "Name an object, not a class, with compose(z_ab, z_bc) and invert(z_ab)."
        raise InputError("gives no composition", remedy, code.label)
    return code


def _task(cell: PlanCell, step: str, family: str, model: str, evaluation: Evaluation) -> Task:
    variant, rule = step and f"step={step}", evaluation.prepared.pairings.rule
    if cell.objective == "given":
        return given_task(family, variant, model, evaluation)
    arm = (cell.objective, cell.trained_on, rule, cell.seed, cell.realisation, variant)
    return cell_task(Cell(family, "", *arm), model, evaluation)


def _flag(part: Results, plan: Plan, arrivals: Sequence[Arrival]) -> None:
    settings = plan.settings
    existing = list(dict.fromkeys(each.cell.name for each in arrivals if each.cell.existing))
    if existing and not (settings.test_recordings or settings.held_out):
        note_unknown_overlap(
            part, "the model was" if settings.queries_only else "existing runs were"
        )
    if settings.queries_only:
        return
    if existing:
        message = (
            f"Not trained from this plan: {some(existing)}. Such a run may differ from the new "
            "ones in its recordings, sampler, schedule or seed, and the verdicts cannot tell that "
            "from the effect of the objective or of the pairing."
        )
        caveat = "It rests on existing runs, which may differ in more than their arm."
        qualify(part, Notice("existing-runs", message), caveat)
    if found := "; ".join(mismatches(arrivals)):
        notice = Notice("mismatched-cells", f"The runs are not alike: {found}.")
        qualify(part, notice, f"The runs are mismatched: {found}.")


def audit_plan(plan: Plan, family: str, settings: CollectSettings, store: Store) -> Results:
    """Score the codes that are there, and conclude. The others are listed as failures."""
    own, warnings = _own_composition(settings.composition), list(strays(plan))
    arrivals = find_arrivals(plan, settings.composition)
    there = {(each.cell.name, each.step): each for each in arrivals}
    evaluation = own_evaluation(prepare(plan.dataset, plan.settings, store), plan.settings)
    tasks, jobs, missing = [], [], {}
    for cell in plan.cells.values():
        for step, file in reversed(list(cell.codes.items())):
            if (found := there.get((cell.name, step))) is None:
                tasks.append(task := _task(cell, step, family, digest(file), evaluation))
                missing[task.store_key] = f"Its codes have not come back: {file} (or .npz)."
                continue
            algebra = own.identity if own else found.composition
            model = digest(found.content, cell.pairs, algebra, settings.codebook_size)
            tasks.append(task := _task(cell, step, family, model, evaluation))
            asked = (found.path, found.content, cell.pairs, cell.realisation)
            work = _Scoring(*asked, own or found.composition, settings.codebook_size, evaluation)
            jobs.append(Job((task.store_key,), task.label, work))

    study = (tasks, jobs, evaluation, plan.settings.questions, store, settings)
    if plan.settings.queries_only:
        part = audit_given(*study, missing=missing)
    else:
        part = audit_arms(*study, "Scoring the codes", missing)
    part.warnings += warnings
    _flag(part, plan, arrivals)
    return part
