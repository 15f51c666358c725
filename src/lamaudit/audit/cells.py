"""The cells of an audit: which training runs its questions need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from lamaudit.audit.settings import DesignSettings
from lamaudit.core.results import Role, Row, variant_parts, variant_text
from lamaudit.models.objectives import OBJECTIVES, objective_named
from lamaudit.pairing.settings import TripleRule
from lamaudit.questions import ABOUT_THE_LOSS, QUESTIONS
from lamaudit.questions.question import BASELINE, ArmKey


@dataclass(frozen=True)
class Cell:
    """One model on a data set: mostly, one training run.

    Attributes:
        objective: That of its training, or else the value of its ``Role``.
        seed: None where nothing is trained.
        realisation: The destroyed pairing that it is scored on, and trained on if it is destroyed.
        variant: Names what sets it apart from the others of its arm: ``changes``, or ``step``.
        changes: The training settings in which it departs from the audit's.
        step: The training step of a checkpoint.
        point_of_sweep: It is shown in a figure, and gets no verdicts.
    """

    family: str
    state: str
    objective: str
    trained_on: str
    triple_rule: TripleRule
    seed: int | None
    realisation: int
    variant: str = ""
    changes: tuple[tuple[str, Any], ...] = ()
    step: int | None = None
    point_of_sweep: bool = False

    @property
    def role(self) -> Role:
        return Role.of(self.objective)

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
            seed="" if self.seed is None else str(self.seed),
            realisation=str(self.realisation),
        )

    @property
    def label(self) -> str:
        """Its name in messages."""
        if self.seed is None:
            return ", ".join(filter(None, (self.family, self.variant)))
        drawn = f" {self.realisation}" if self.trained_on == "destroyed" else ""
        parts = (self.family, self.state, self.objective, self.variant, self.trained_on + drawn)
        return ", ".join(filter(None, (*parts, f"{self.triple_rule} rule", f"seed {self.seed}")))

    @property
    def gets_verdicts(self) -> bool:
        """Whether findings are made about it, and not only with its help."""
        return not self.point_of_sweep and self.role in (Role.TRAINED, Role.GIVEN)

    def varied(self, variant: str, **changes: Any) -> Cell:
        """The same cell under other training settings."""
        return replace(self, variant=variant, changes=tuple(changes.items()))

    def at_checkpoints(self, steps: Sequence[int]) -> list[Cell]:
        """A training run's cell at each of these steps, in order; with none, the cell itself."""
        if not steps or self.role is Role.UNTRAINED:
            return [self]
        own = variant_parts(self.variant)
        return [
            replace(self, step=at, variant=variant_text(**own, step=at))
            for at in sorted(set(steps))
        ]


def needed_arms(design: DesignSettings) -> list[ArmKey]:
    """The arms that the questions need."""
    arms = [
        arm
        for objective, question in product(design.objectives, design.questions)
        if design.has_algebraic_loss or question not in ABOUT_THE_LOSS
        for arm in QUESTIONS[question].arms(OBJECTIVES[objective])
    ]
    if not design.has_algebraic_loss:
        arms.append(BASELINE)
    # The full audit completes the paper's table of two objectives on two pairings.
    if {"constraint", "certificate", "succession"} <= set(design.questions):
        arms.append(("unconstrained", "destroyed"))
    return list(dict.fromkeys(arms))


def design_cells(design: DesignSettings, family: str, state: str, rule: TripleRule) -> list[Cell]:
    """Every arm and seed of one model. The arms of a seed share its realisation."""
    cells = []
    for seed, (objective, trained_on) in product(range(design.seeds), needed_arms(design)):
        realisations = [seed % design.realisations if design.realisations else seed]
        crossed = trained_on == "destroyed" and not objective_named(objective).reads_negatives
        if design.realisations and crossed:
            realisations = list(range(design.realisations))
        cells += [
            Cell(family, state, objective, trained_on, rule, seed, realisation)
            for realisation in realisations
        ]
    return cells
