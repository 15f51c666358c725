"""The one index of results: rows and findings, sorted by model and arm."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from lamaudit.core.results import Finding, Role, Row, ScoredCell, variant_parts, variant_text


class ModelKey(NamedTuple):
    """The key columns that the arms of one model share."""

    dataset: str
    encoder: str
    family: str
    state: str
    triple_rule: str
    level: str

    @classmethod
    def of(cls, row: Row) -> ModelKey:
        return cls(row.dataset, row.encoder, row.family, row.state, row.triple_rule, row.level)


_ARM_COLUMNS = attrgetter(*ModelKey._fields, "objective", "variant", "trained_on")


class Subject(NamedTuple):
    """One model under one objective and variant: what a finding is about."""

    model: ModelKey
    objective: str
    variant: str

    @classmethod
    def of(cls, about: Row | Finding) -> Subject:
        if isinstance(about, Finding):
            return cls.at(about.key)
        return cls(ModelKey.of(about), about.objective, about.variant)

    @classmethod
    def at(cls, key: Mapping[str, str]) -> Subject:
        """The subject with these key columns."""
        model = ModelKey._make(key.get(name, "") for name in ModelKey._fields)
        return cls(model, key.get("objective", ""), key.get("variant", ""))

    @property
    def role(self) -> Role:
        return Role.of(self.objective)

    def columns(self, measure: str = "") -> dict[str, str]:
        """The ``key`` of a finding about it."""
        arm = {"objective": self.objective, "variant": self.variant}
        return {**self.model._asdict(), **arm, "measure": measure}


def average(values: Iterable[float]) -> float:
    """The mean; NaN if there is no value."""
    listed = list(values)
    return sum(listed) / len(listed) if listed else math.nan


@dataclass(eq=False)
class Arm:
    """The cells that differ only in seed and realisation. It is false if it has none.

    Attributes:
        rows: Its rows of ``results.csv``, by measure.
        cells: Its scored cells by seed, one for each realisation. They hold the values from which
            intervals are drawn, and are empty in an index of stored results.
    """

    model: ModelKey
    objective: str
    variant: str
    trained_on: str
    rows: dict[str, list[Row]] = field(default_factory=dict)
    cells: dict[str, list[ScoredCell]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rows or self.cells)

    @property
    def role(self) -> Role:
        return Role.of(self.objective)

    def every_cell(self) -> list[ScoredCell]:
        """The cells of all seeds."""
        return [cell for of_seed in self.cells.values() for cell in of_seed]

    def runs(
        self, measure: str, on: str = "", split: str = "test", horizon: str = "", bin: str = ""
    ) -> list[Row]:
        """A measure's rows on the pairing ``on``; by default, on the pairing it was trained on."""
        pairings = (on,) if on else ("", self.trained_on or "real")
        return [
            row
            for row in self.rows.get(measure, ())
            if row.scored_on in pairings
            and (row.split, row.horizon, row.bin) == (split, horizon, bin)
        ]

    def interval(self, measure: str) -> tuple[float, float]:
        """The mean ends of the ``runs``' intervals over test recordings; NaN if they have none."""
        rows = self.runs(measure)
        return (
            average(row.low for row in rows if row.low is not None),
            average(row.high for row in rows if row.high is not None),
        )

    def by_seed(self, measure: str, **where: str) -> dict[str, float]:
        """One value a seed, from the ``runs``. Realisations and tasks are averaged."""
        values: dict[str, list[float]] = {}
        for row in self.runs(measure, **where):
            values.setdefault(row.seed, []).append(row.value)
        return {seed: average(of_seed) for seed, of_seed in values.items()}

    def mean(self, measure: str, seeds: Iterable[str] | None = None, **where: str) -> float:
        """The mean over ``seeds``, or over all; NaN if the measure is missing for one of them."""
        values = self.by_seed(measure, **where)
        return average(values.get(seed, math.nan) for seed in (values if seeds is None else seeds))


class Index:
    """Results, ready for look-up. Questions read it to make findings, and exhibits to show them."""

    def __init__(self, rows: Iterable[Row], findings: Sequence[Finding] = ()) -> None:
        self.findings = findings
        self._arms: dict[tuple[ModelKey, str, str, str], Arm] = {}
        for _, run in itertools.groupby(rows, _ARM_COLUMNS):
            of_one_arm = list(run)
            by_measure = self._arm_of(of_one_arm[0]).rows
            for row in of_one_arm:
                by_measure.setdefault(row.measure, []).append(row)

    @staticmethod
    def of_cells(cells: Sequence[ScoredCell]) -> Index:
        """The index of scored cells, whose arms also hold the cells themselves."""
        index = Index(row for cell in cells for row in cell.rows())
        for cell in cells:
            index._arm_of(cell.key).cells.setdefault(cell.key.seed, []).append(cell)
        return index

    def _arm_of(self, row: Row) -> Arm:
        key = (ModelKey.of(row), row.objective, row.variant, row.trained_on)
        if key not in self._arms:
            self._arms[key] = Arm(*key)
        return self._arms[key]

    def arm(self, model: ModelKey, objective: str, trained_on: str = "", variant: str = "") -> Arm:
        """An arm, which is empty if it was not run."""
        key = (model, objective, variant, trained_on)
        return self._arms.get(key) or Arm(*key)

    def arms(self, *objectives: str) -> list[Arm]:
        """Every arm with one of these objectives; with none named, every arm."""
        return [arm for arm in self._arms.values() if not objectives or arm.objective in objectives]

    def with_role(self, *roles: Role) -> list[Arm]:
        """Every arm that has one of these roles."""
        return [arm for arm in self._arms.values() if arm.role in roles]

    def levels(self, arm: Arm) -> list[Arm]:
        """The same runs at each code level of the model, the arm itself among them."""
        return [
            other
            for other in self.arms(arm.objective)
            if other.model._replace(level=arm.model.level) == arm.model
            and (other.variant, other.trained_on) == (arm.variant, arm.trained_on)
        ]

    def own(self, subject: Subject, trained_on: str = "real") -> Arm:
        """The subject's own arm on a pairing. A model given as it is counts as real."""
        pairing = "" if subject.role is Role.GIVEN and trained_on == "real" else trained_on
        return self.arm(subject.model, subject.objective, pairing, subject.variant)

    def baseline(
        self, subject: Subject, trained_on: str = "real", objective: str = "unconstrained"
    ) -> Arm:
        """The arm to set against a subject: of its variant if there is one, else the default."""
        # An untrained model has its run's settings, and no step.
        of_run = variant_text(**{**variant_parts(subject.variant), "step": None})
        variants = (subject.variant, of_run, "")
        arms = [self.arm(subject.model, objective, trained_on, variant) for variant in variants]
        return next(filter(None, arms), arms[-1])

    def untrained(self, subject: Subject) -> Arm:
        """The subject's model as its seeds initialise it."""
        return self.baseline(subject, "", Role.UNTRAINED.value)

    @cached_property
    def _asked(self) -> dict[tuple[str, Subject], list[Finding]]:
        asked: dict[tuple[str, Subject], list[Finding]] = {}
        for found in self.findings:
            asked.setdefault((found.question, Subject.of(found)), []).append(found)
        return asked

    def subjects(self, *questions: str) -> list[Subject]:
        """What these questions were asked of, in the order of the findings."""
        return list(dict.fromkeys(subject for name, subject in self._asked if name in questions))

    def finding(
        self, question: str, subject: Subject, measure: str | None = None
    ) -> Finding | None:
        """The finding under one measure; by default the first, which is the paper's."""
        asked = self._asked.get((question, subject), ())
        return next((one for one in asked if measure in (None, one.key.get("measure"))), None)
