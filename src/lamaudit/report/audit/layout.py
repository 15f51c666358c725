"""What the audit's exhibits share: which subjects are shown, their names, and table builders."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lamaudit.core.formatting import MISSING, Format, number
from lamaudit.core.results import QUESTIONS, Finding, Results, Row
from lamaudit.report.exhibits import Colour, Dots, Exhibit, Figure, Panel, Section, Table

GIVEN = "as given"
ROLES = ("unconstrained", "constrained", "constrained, destroyed", GIVEN)


class Model(NamedTuple):
    """The key columns that the arms of one model share."""

    dataset: str
    encoder: str
    family: str
    state: str
    triple_rule: str
    level: str


def average(values: Iterable[float]) -> float:
    """The mean; NaN if there is no value."""
    listed = list(values)
    return sum(listed) / len(listed) if listed else math.nan


def ratio(top: float | None, bottom: float | None) -> float:
    """The quotient; NaN if it has none."""
    return top / bottom if top is not None and bottom else math.nan


@dataclass
class Arm:
    """The cells that differ only in seed and realisation. It is false if it has none."""

    model: Model
    objective: str
    variant: str
    trained_on: str
    rows: dict[str, list[Row]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rows)

    def runs(self, measure: str, on: str = "", split: str = "test", horizon: str = "") -> list[Row]:
        """A measure's rows on the pairing ``on``; by default, on the pairing it was trained on."""
        pairings = (on,) if on else ("", self.trained_on or "real")
        return [
            row
            for row in self.rows.get(measure, ())
            if row.scored_on in pairings and row.split == split and row.horizon == horizon
        ]

    def by_seed(self, measure: str, **where: str) -> dict[str, float]:
        """One value a seed: realisations are averaged, never counted."""
        values: dict[str, list[float]] = {}
        for row in self.runs(measure, **where):
            values.setdefault(row.seed, []).append(row.value)
        return {seed: average(of_seed) for seed, of_seed in values.items()}

    def mean(self, measure: str, **where: str) -> float:
        """The mean over seeds; NaN if the measure is missing."""
        return average(self.by_seed(measure, **where).values())


class Case(NamedTuple):
    """One objective of one model: what a finding is about."""

    model: Model
    objective: str
    variant: str

    @classmethod
    def of(cls, finding: Finding) -> Case:
        key: Mapping[str, str] = finding.key
        model = Model(*(key.get(name, "") for name in Model._fields))
        return cls(model, key.get("objective", ""), key.get("variant", ""))


_MODEL_PARTS = 4


def _name_parts(case: Case) -> tuple[str, ...]:
    """First those that name the model, and then those that name its training."""
    model = case.model
    state, rule = (
        model.state and f"{model.state} state",
        model.triple_rule and f"{model.triple_rule} rule",
    )
    objective = "" if case.objective == "given" else case.objective
    variant = case.variant.replace(",", ", ")
    return model.dataset, model.encoder, model.family, state, rule, objective, variant


class Index:
    """The results of an audit, ready for look-up.

    Attributes:
        cases: Every constrained objective that has a finding.
        main: Of those, each model's first objective under its data set's main triple rule.
        scored: The trained models that were scored as given.
        described: The main and the scored cases.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self._arms: dict[tuple[Model, str, str, str], Arm] = {}
        for row in results.rows:
            model = Model(
                row.dataset, row.encoder, row.family, row.state, row.triple_rule, row.level
            )
            key = (model, row.objective, row.variant, row.trained_on)
            if key not in self._arms:
                self._arms[key] = Arm(*key)
            self._arms[key].rows.setdefault(row.measure, []).append(row)
        self.cases = [
            case for case in self.cases_of(*QUESTIONS) if case.objective in ("algebra", "repair")
        ]
        first = {case.model: case.objective for case in reversed(self.cases)}
        rules = {case.model[:4]: case.model.triple_rule for case in reversed(self.cases)}
        self.main = [
            case
            for case in self.cases
            if case.objective == first[case.model]
            and case.model.triple_rule == rules[case.model[:4]]
        ]
        self.scored = [case for case in self.cases_of(*QUESTIONS) if case.objective == "given"]
        self.described = self.main + self.scored

    def cases_of(self, *questions: str) -> list[Case]:
        """What these questions were asked of, in the order of the findings."""
        asked = (found for found in self.results.findings if found.question in questions)
        return list(dict.fromkeys(map(Case.of, asked)))

    def finding(self, question: str, case: Case, measure: str | None = None) -> Finding | None:
        """The finding under one measure; by default the first, which is the paper's."""
        for found in self.results.findings:
            if (
                found.question == question
                and Case.of(found) == case
                and measure in (None, found.key.get("measure"))
            ):
                return found
        return None

    def arm(self, model: Model, objective: str, trained_on: str = "", variant: str = "") -> Arm:
        """An arm, which is empty if it was not run."""
        key = (model, objective, variant, trained_on)
        return self._arms.get(key) or Arm(*key)

    def arms(self, *objectives: str) -> list[Arm]:
        """Every arm with one of these objectives."""
        return [arm for arm in self._arms.values() if arm.objective in objectives]

    def own(self, case: Case, trained_on: str = "real") -> Arm:
        """The case's objective, trained on a pairing."""
        unknown = case.objective == "given" and trained_on == "real"
        return self.arm(case.model, case.objective, "" if unknown else trained_on, case.variant)

    def baseline(
        self, case: Case, trained_on: str = "real", objective: str = "unconstrained"
    ) -> Arm:
        """The arm that a case is set against: of its variant if there is one, else the default."""
        own = self.arm(case.model, objective, trained_on, case.variant)
        return own or self.arm(case.model, objective, trained_on)

    def untrained(self, case: Case) -> Arm:
        return self.baseline(case, "", "untrained")

    def features(self, arm: Arm) -> Arm:
        """What the input features give by themselves, at the frame gap of an arm."""
        model = Model(arm.model.dataset, arm.model.encoder, "input-features", "", "", "")
        gap = next((part for part in arm.variant.split(",") if part.startswith("gap=")), "")
        return self.arm(model, "reference", variant=gap)

    def compared(self, cases: Sequence[Case]) -> list[tuple[Case, str, Arm]]:
        """The arms on which each case's verdicts rest, each with its role."""
        entries = []
        for case in cases:
            arms = (self.baseline(case), self.own(case), self.own(case, "destroyed"))
            roles = (
                {GIVEN: arms[1]} if case in self.scored else dict(zip(ROLES, arms, strict=False))
            )
            entries += [(case, role, arm) for role, arm in roles.items() if arm]
        return entries

    def names(self, cases: Iterable[Case]) -> dict[Case, str]:
        """A short name for each case: what tells it from the report's models and these cases."""
        parts = {case: _name_parts(case) for case in cases}
        others = [_name_parts(case) for case in self.described]
        differing = [
            at
            for at in range(_MODEL_PARTS + 3)
            if len({own[at] for own in [*parts.values(), *others * (at < _MODEL_PARTS)]}) > 1
        ]
        if not any(at < _MODEL_PARTS for at in differing):
            # One model in all: a reference model goes by its data, and the user's by its own name.
            differing.insert(0, 0 if any(case.model.state for case in self.described) else 2)
        return {
            case: ", ".join(filter(None, (own[at] for at in differing)))
            for case, own in parts.items()
        }


ERRORS = ("additivity", "reversibility")
ROLE_COLOURS: dict[str, Colour] = dict(zip(ROLES, ("blue", "black", "red", "black"), strict=True))

Heading = str | tuple[str, str]


def data_name(arm: Arm) -> str:
    """The data set, with its encoder and its frame gap where they are named."""
    return ", ".join(filter(None, (arm.model.dataset, arm.model.encoder, arm.variant)))


def table(
    name: str,
    title: str,
    caption: str,
    columns: Sequence[Heading],
    rows: Iterable[Sequence[str]],
    labels: int = 1,
    counterpart: str = "",
) -> Table | None:
    """A table without its empty rows and columns, or None if nothing is left."""
    filled = [row for row in rows if any(cell not in (MISSING, "") for cell in row[labels:])]
    if not filled:
        return None
    kept = [
        at
        for at in range(len(columns))
        if at < labels or any(row[at] not in (MISSING, "") for row in filled)
    ]
    shown = [[row[at] for at in kept] for row in filled]
    return Table(name, title, caption, [columns[at] for at in kept], shown, labels, counterpart)


class Column(NamedTuple):
    """A column that shows one measure's mean over seeds. ``on`` is as in ``Arm.runs``."""

    heading: Heading
    measure: str
    shown: Format = number
    on: str = ""
    split: str = "test"

    def cell(self, arm: Arm) -> str:
        return self.shown(arm.mean(self.measure, on=self.on, split=self.split))


def arm_table(
    index: Index,
    name: str,
    title: str,
    caption: str,
    arms: Sequence[tuple[Case, str, Arm]],
    columns: Sequence[Column],
) -> Table | None:
    """One row an arm, under the name of its case."""
    named = index.names(case for case, _, _ in arms)
    rows = [[named[case], role, *(c.cell(arm) for c in columns)] for case, role, arm in arms]
    return table(name, title, caption, ["Model", "Arm", *(c.heading for c in columns)], rows, 2)


def seed_dots(label: str, series: str, colour: Colour, values: Iterable[float]) -> Dots:
    """Every seed and their mean. Without a seed it is an empty line, which keeps panels level."""
    finite = [value for value in values if math.isfinite(value)]
    return Dots(label, finite, average(finite) if finite else None, series=series, colour=colour)


def figure(
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    columns: int = 1,
    counterpart: str = "",
) -> Figure | None:
    """A figure, or None if it has no panel."""
    return Figure(name, title, caption, panels, columns, counterpart) if panels else None


def section(title: str, text: str, *exhibits: Exhibit | None, main: bool = False) -> Section | None:
    """A section of the exhibits that exist, or None if none does."""
    present = [exhibit for exhibit in exhibits if exhibit is not None]
    return Section(title, text, present, main) if present else None
