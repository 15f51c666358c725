"""Choosing the reference models' learning rates on the validation split, before the audit."""

from __future__ import annotations

from itertools import product

from lamaudit.audit.cells import Cell
from lamaudit.audit.jobs import announce, group_tasks, measure
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Scorer
from lamaudit.audit.source import Models
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import variant_text
from lamaudit.measures.algebra.bounds import RECONSTRUCTION
from lamaudit.sources.reference.source import ReferenceModels


class TunedModels(ReferenceModels):
    """The reference models, each at the best of ``--learning-rates``, if any are given.

    The best rate gives the unconstrained model of seed 0 the least reconstruction error on the
    validation split. A rate that diverges is out.
    """

    def resolve(self, data: Prepared) -> Models:
        grid, scorer = self.settings.reference, Scorer(data, [RECONSTRUCTION])
        if not grid.learning_rates:
            return super().resolve(data)
        if not len(scorer.samples().transitions("val")):
            remedy = "Give the data a validation split, or leave out --learning-rates."
            raise InputError("has no validation transitions to choose a rate on", remedy, data.name)
        rates = {variant_text(learning_rate=f"{rate:g}"): rate for rate in grid.learning_rates}
        trials = [
            Cell(family, state, "unconstrained", "real", data.pairings.rule, 0, 0).varied(
                variant, learning_rate=rates[variant]
            )
            for state, family, variant in product(grid.states, grid.families, rates)
        ]
        tasks = group_tasks(self.stacks(data, trials), scorer)
        if not all(data.store.has(task.store_key) for task in tasks):
            announce(tasks + group_tasks(super().resolve(data).groups, scorer), self, scorer)
        tried, diverged = measure(tasks, data, "Choosing learning rates", prerequisite=True)
        rows = [row for cell in tried for row in cell.rows() if row.split == "val"]
        on_real = (row for row in rows if row.scored_on == "real")
        worst_first = sorted(on_real, key=lambda row: -row.value)
        best = {(row.family, row.state): rates[row.variant] for row in worst_first}
        return Models(
            ReferenceModels(self.settings, best).resolve(data).groups,
            [Notice("rate-excluded", f"{cell}: {why}") for cell, why in diverged.items()],
            rows=rows,
            facts={
                f"learning rate chosen for {family}, {state} state": rate
                for (family, state), rate in sorted(best.items())
            },
        )
