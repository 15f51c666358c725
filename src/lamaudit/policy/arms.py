"""The arms of the policy study: their names, and their rows of results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lamaudit.core.index import Arm, Index
from lamaudit.core.results import Role, Row
from lamaudit.models.objectives import OBJECTIVES

_NOT_PRETRAINED = {
    "random-init": "Random initialisation",
    "no-images": "No images",
    "few-labels": "Few labels alone",
    "all-labels": "All labels",
}
CODES = "codes"
"""The objective of an arm that clones a model's codes. Its variant names the model."""


class PolicyArm(NamedTuple):
    """How a policy's backbones start, or what it is cloned from.

    The fields are columns of ``results.csv``. They enter the keys of stored weights, in this order.
    """

    objective: str
    trained_on: str = ""
    variant: str = ""

    @classmethod
    def named(cls, name: str) -> PolicyArm:
        """The arm that ``--arms`` calls ``name``."""
        if name in _NOT_PRETRAINED:
            return cls(name)
        objective = name.removesuffix("-destroyed")
        return cls(objective, "real" if objective == name else "destroyed")

    @property
    def role(self) -> Role:
        """``GIVEN`` for a backbone of the user's, and ``REFERENCE`` for the scripted expert."""
        return Role.of(self.objective)

    @property
    def pretrained(self) -> bool:
        """Whether the study pretrains it."""
        return bool(self.trained_on)

    @property
    def about_labels(self) -> bool:
        """Whether it clones a model's codes, or is a reference for those that do."""
        return self.objective == CODES or self in (FEW_LABELS, ALL_LABELS)

    @property
    def title(self) -> str:
        """Its objective, or the user's backbone or model, in words."""
        if self.variant:
            return f"{'Codes of' if self.objective == CODES else 'Backbone'} {self.variant}"
        if self.objective in OBJECTIVES:
            return OBJECTIVES[self.objective].title
        return _NOT_PRETRAINED.get(self.objective, self.objective)

    @property
    def label(self) -> str:
        """Its title, with the pairing where that is destroyed."""
        return self.title + (", destroyed" if self.trained_on == "destroyed" else "")


RANDOM, BLIND, FEW_LABELS, ALL_LABELS = map(PolicyArm, _NOT_PRETRAINED)
EXPERT = PolicyArm(Role.REFERENCE.value)
PLAIN, PLAIN_DESTROYED = PolicyArm("unconstrained", "real"), PolicyArm("unconstrained", "destroyed")
ALGEBRA, ALGEBRA_DESTROYED = PolicyArm("algebra", "real"), PolicyArm("algebra", "destroyed")


def index_arms(rows: Sequence[Row], task_count: int) -> dict[PolicyArm, Arm]:
    """One benchmark's rows by arm. A seed's success is left out unless it covers every task."""
    tasks_done = Counter(row._replace(task="", value=0) for row in rows if row.task)
    # Only the rows of a pretrained encoder name a triple rule, and they are of the same arm.
    index = Index(
        row._replace(triple_rule="")
        for row in rows
        if not row.task or tasks_done[row._replace(task="", value=0)] == task_count
    )
    return {PolicyArm(arm.objective, arm.trained_on, arm.variant): arm for arm in index.arms()}
