"""Choosing the reference models' learning rates on the validation split, before the audit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from lamaudit.audit.cells import Cell
from lamaudit.audit.jobs import announce, group_tasks, run_tasks
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Scorer
from lamaudit.audit.settings import AuditSettings
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, Row, variant_text
from lamaudit.measures.algebra.bounds import RECONSTRUCTION
from lamaudit.sources.reference import ReferenceModels


@dataclass(frozen=True, eq=False)
class _TunedModels(ReferenceModels):
    """The reference models at their chosen rates, with the validation rows of the trials."""

    trial_rows: Sequence[Row] = ()
    diverged: Mapping[str, str] = field(default_factory=dict)

    def add_notes(self, data: Prepared, results: Results) -> None:
        results.rows += self.trial_rows
        results.warnings += [
            Notice("rate-excluded", f"{cell}: {why}") for cell, why in self.diverged.items()
        ]
        for (family, state), rate in sorted(self.learning_rates.items()):
            results.datasets[0]["facts"][f"learning rate chosen for {family}, {state} state"] = rate


def tuned_reference_models(data: Prepared, settings: AuditSettings) -> ReferenceModels:
    """The reference models, each at the best of ``--learning-rates``, if any are given.

    The best rate gives the unconstrained model of seed 0 the least reconstruction error on the
    validation split. A rate that diverges is out.
    """
    untuned, scorer = ReferenceModels(settings), Scorer(data, [RECONSTRUCTION])
    if not settings.learning_rates:
        return untuned
    if not len(scorer.samples().transitions("val")):
        remedy = "Give the data a validation split, or leave out --learning-rates."
        raise InputError("has no validation transitions to choose a rate on", remedy, data.name)
    rates = {variant_text(learning_rate=f"{rate:g}"): rate for rate in settings.learning_rates}
    trials = [
        Cell(family, state, "unconstrained", "real", data.pairings.rule, 0, 0).varied(
            variant, learning_rate=rates[variant]
        )
        for state, family, variant in product(settings.states, settings.families, rates)
    ]
    tasks = group_tasks(untuned.stacks(data, trials), scorer)
    if not all(data.store.has(task.store_key) for task in tasks):
        announce(tasks + group_tasks(untuned.groups(data), scorer), untuned, scorer)
    tried, diverged = run_tasks(tasks, data, "Choosing learning rates", prerequisite=True)
    rows = [row for cell in tried for row in cell.rows() if row.split == "val"]
    worst_first = sorted((row for row in rows if row.scored_on == "real"), key=lambda r: -r.value)
    best = {(row.family, row.state): rates[row.variant] for row in worst_first}
    return _TunedModels(settings, best, trial_rows=rows, diverged=diverged)
