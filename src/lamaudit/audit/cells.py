"""The cells of a study: which training runs its questions need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from lamaudit.audit.settings import AuditSettings, DesignSettings
from lamaudit.core.results import Row
from lamaudit.pairing.settings import TripleRule

CONSTRAINED = ("algebra", "repair")
SWEEP = tuple(product((0.03, 0.1, 0.3, 1.0), (0.1, 0.3, 1.0)))


@dataclass(frozen=True)
class Cell:
    """One training run on a data set.

    Attributes:
        realisation: The destroyed pairing that it is scored on, and trained on if it is destroyed.
        variant: A name for ``changes``, the training settings in which it departs from the study.
    """

    family: str
    state: str
    objective: str
    trained_on: str
    triple_rule: TripleRule
    seed: int
    realisation: int
    variant: str = ""
    changes: tuple[tuple[str, Any], ...] = ()

    @property
    def key(self) -> Row:
        """Its key columns."""
        return Row(
            family=self.family,
            state=self.state,
            objective=self.objective,
            variant=self.variant,
            trained_on=self.trained_on,
            triple_rule=self.triple_rule,
            seed=str(self.seed),
            realisation=str(self.realisation),
        )

    @property
    def label(self) -> str:
        """Its name in messages."""
        drawn = f" {self.realisation}" if self.trained_on == "destroyed" else ""
        parts = (self.family, self.state, self.objective, self.variant, self.trained_on + drawn)
        return ", ".join(filter(None, (*parts, f"{self.triple_rule} rule", f"seed {self.seed}")))

    def varied(self, variant: str, **changes: Any) -> Cell:
        """The same cell under other training settings."""
        return replace(self, variant=variant, changes=tuple(changes.items()))


def needed_arms(design: DesignSettings) -> list[tuple[str, str]]:
    """The (objective, trained_on) of each arm that the questions need."""
    baseline, anchor = ("unconstrained", "real"), ("untrained", "")
    arms = []
    for objective in design.objectives:
        real, twin = (objective, "real"), (objective, "destroyed")
        needs = {"action": [baseline, real]}
        if objective in CONSTRAINED:
            needs["constraint"] = [anchor, baseline, real]
            needs["certificate"] = [baseline, twin]
            needs["succession"] = [anchor, real, twin]
        arms += [arm for question in design.questions for arm in needs.get(question, [])]
    if {"constraint", "certificate", "succession"} <= set(design.questions):
        arms.append(("unconstrained", "destroyed"))
    return list(dict.fromkeys(arms))


def design_cells(design: DesignSettings, family: str, state: str, rule: TripleRule) -> list[Cell]:
    """Every arm and seed of one model. The arms of a seed share its realisation."""
    cells = []
    for seed, (objective, trained_on) in product(range(design.seeds), needed_arms(design)):
        realisations = [seed % design.realisations if design.realisations else seed]
        if design.realisations and trained_on == "destroyed" and objective != "repair":
            realisations = list(range(design.realisations))
        cells += [
            Cell(family, state, objective, trained_on, rule, seed, realisation)
            for realisation in realisations
        ]
    return cells


def _repair_variants(settings: AuditSettings, state: str, rule: TripleRule) -> Iterator[Cell]:
    design = settings.model_copy(
        update={"objectives": ("repair",), "questions": ("succession",)},
    )
    for cell in design_cells(design, settings.families[0], state, rule):
        if cell.objective != "repair":
            continue
        yield cell.varied("hinge=triple", repair_hinge="triple")
        if cell.trained_on == "real":
            yield cell.varied("negatives=matched", repair_negatives="matched")
            for weight, margin in SWEEP:
                name = f"weight={weight:g},margin={margin:g}"
                yield cell.varied(name, algebra_weight=weight, repair_margin=margin)


def reference_cells(settings: AuditSettings, rule: TripleRule) -> list[Cell]:
    """The reference models' grid. It varies one factor at a time around the first family."""
    main = next(name for name in settings.objectives if name in CONSTRAINED)
    basic = settings.model_copy(update={"objectives": (main,)})
    first, *others = dict.fromkeys(settings.families)
    cells = []
    for state in dict.fromkeys(settings.states):
        cells += design_cells(settings, first, state, rule)
        for family in others:
            cells += design_cells(basic, family, state, rule)
        if settings.both_triple_rules:
            cells += design_cells(basic, first, state, "pre" if rule == "post" else "post")
        if settings.repair_sweep:
            cells += _repair_variants(settings, state, rule)
    return cells
