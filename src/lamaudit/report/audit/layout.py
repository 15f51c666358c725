"""What the audit's exhibits share: which subjects are shown, their names, and table builders."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lamaudit.core.comparison import every_comparison
from lamaudit.core.formatting import MISSING, Format, number
from lamaudit.core.index import Arm, Index, ModelKey, Subject, average
from lamaudit.core.results import Results, Role, variant_parts, variant_text
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.report.exhibits import Colour, DotPanel, Dots, Exhibit, Figure, Panel, Section, Table
from lamaudit.report.verdicts import interval_rule

GIVEN = "as given"
ARM_NAMES = ("unconstrained", "constrained", "constrained, destroyed", GIVEN)
TWINS = ("trained on real pairings", "twin, on destroyed pairings")
ARM_COLOURS: dict[str, Colour] = dict(
    zip((*ARM_NAMES, *TWINS), ("blue", "black", "red", "black", "black", "red"), strict=True)
)
ERRORS = ("additivity", "reversibility")
PAIRINGS = ("real", "destroyed")
ARM_COLUMNS = [(arm, on) for arm in ("Unconstrained", "Constrained") for on in PAIRINGS]
_MODEL_PARTS, _VARIANT, _MOST_DRAWN = 4, 6, 8

Heading = str | tuple[str, str]


def ratio(top: float | None, bottom: float | None) -> float:
    """The quotient; NaN if it has none."""
    return top / bottom if top is not None and bottom else math.nan


def variant_in_words(variant: str) -> str:
    """A variant with a space between its settings. A checkpoint goes by its name alone."""
    parts = variant_parts(variant).items()
    return ", ".join(v if name == "checkpoint" else f"{name}={v}" for name, v in parts) or variant


def _name_parts(subject: Subject) -> tuple[str, ...]:
    """The parts of a subject's name: first the model's, and then its training's."""
    model = subject.model
    state, rule = (
        model.state and f"{model.state} state",
        model.triple_rule and f"{model.triple_rule} rule",
    )
    objective = "" if subject.role is Role.GIVEN else subject.objective
    variant = variant_in_words(subject.variant)
    return model.dataset, model.encoder, model.family, state, rule, objective, variant


class AuditIndex(Index):
    """The index of an audit's results, with the subjects that a report shows and their names.

    Attributes:
        constrained: Every subject with a constrained objective.
        main: Of those, each model's first objective under its data set's main triple rule.
        scored: The trained models that were scored as given.
        leading: Those of them that are not ranked, or that come first in a ranking.
        without_loss: The subjects of models that were trained, and have no algebraic loss.
        described: The main and the leading subjects, and those without a loss.
    """

    def __init__(self, results: Results) -> None:
        super().__init__(results.rows, results.findings)
        self.results = results
        every = self.subjects(*(found.question for found in results.findings))
        constrained = {name for name, objective in OBJECTIVES.items() if objective.constrained}
        self.constrained = [subject for subject in every if subject.objective in constrained]
        first = {one.model: one.objective for one in reversed(self.constrained)}
        rules = {one.model[:4]: one.model.triple_rule for one in reversed(self.constrained)}
        self.main = [
            one
            for one in self.constrained
            if one.objective == first[one.model] and one.model.triple_rule == rules[one.model[:4]]
        ]
        first_levels: dict[object, Subject] = {}
        for arm in self.with_role(Role.GIVEN):
            subject = Subject(arm.model, arm.objective, arm.variant)
            first_levels.setdefault((arm.model._replace(level=""), arm.variant), subject)
        self.scored = list(first_levels.values())
        rankings = every_comparison(results.comparison)
        behind = {Subject.at(each["key"]) for one in rankings for each in one["models"][1:]}
        self.leading = [subject for subject in self.scored if subject not in behind]
        self.without_loss = [
            one for one in every if one.objective == "unconstrained" and one.model not in first
        ]
        self.described = self.main + self.leading + self.without_loss

    def references(self, *families: str) -> list[Arm]:
        """The hand-built codes of these families."""
        return [arm for arm in self.with_role(Role.REFERENCE) if arm.model.family in families]

    def features(self, arm: Arm) -> Arm:
        """What the input features give by themselves, at the frame gap of an arm."""
        model = ModelKey(arm.model.dataset, arm.model.encoder, "input-features", "", "", "")
        gap = variant_text(gap=variant_parts(arm.variant).get("gap"))
        return self.arm(model, Role.REFERENCE.value, variant=gap)

    def compared(self, subjects: Sequence[Subject]) -> list[tuple[Subject, str, Arm]]:
        """The arms on which each subject's verdicts rest, each with its name."""
        entries = []
        for subject in subjects:
            arms = (self.baseline(subject), self.own(subject), self.own(subject, "destroyed"))
            roles = (
                {GIVEN: arms[1]}
                if subject.role is Role.GIVEN
                else dict(zip(ARM_NAMES, arms, strict=False))
            )
            if subject in self.without_loss:
                roles = dict(zip(TWINS, arms[1:], strict=True))
            entries += [(subject, role, arm) for role, arm in roles.items() if arm]
        return entries

    def names(self, subjects: Iterable[Subject]) -> dict[Subject, str]:
        """A short name for each subject: what tells it from the others and the report's models."""
        parts = {subject: _name_parts(subject) for subject in subjects}
        others = [_name_parts(subject) for subject in self.described]
        differing = [
            at
            for at in range(_VARIANT + 1)
            if len({own[at] for own in [*parts.values(), *others * (at < _MODEL_PARTS)]}) > 1
        ]
        # A ranked checkpoint is named also where it is shown without the others.
        if len({one.variant for one in self.scored}) > 1 and _VARIANT not in differing:
            differing.append(_VARIANT)
        if not any(at < _MODEL_PARTS for at in differing):
            # One model in all: a reference model goes by its data, and the user's by its own name.
            differing.insert(0, 0 if any(subject.model.state for subject in self.described) else 2)
        return {
            subject: ", ".join(filter(None, (own[at] for at in differing)))
            for subject, own in parts.items()
        }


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
    index: AuditIndex,
    name: str,
    title: str,
    caption: str,
    arms: Sequence[tuple[Subject, str, Arm]],
    columns: Sequence[Column],
) -> Table | None:
    """One row an arm, under the name of its subject."""
    named = index.names(subject for subject, _, _ in arms)
    rows = [[named[subject], role, *(c.cell(arm) for c in columns)] for subject, role, arm in arms]
    return table(name, title, caption, ["Model", "Arm", *(c.heading for c in columns)], rows, 2)


def interval_meaning(index: AuditIndex) -> str:
    """A sentence for captions, on what the intervals of the findings hold."""
    usual = (
        "The verdict rests on that one interval, which holds the variance of both seeds and test "
        "recordings."
    )
    return interval_rule(index.findings, usual)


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
    """A figure of the first few panels and models, or None if it has no panel."""

    def trimmed(panel: Panel) -> Panel:
        if not isinstance(panel, DotPanel):
            return panel
        first = list(dict.fromkeys(dots.label for dots in panel.dots))[:_MOST_DRAWN]
        return replace(panel, dots=[dots for dots in panel.dots if dots.label in first])

    drawn = [trimmed(panel) for panel in panels[:_MOST_DRAWN]]
    if drawn != list(panels):
        caption += f" Only the first {_MOST_DRAWN} are drawn."
    return Figure(name, title, caption, drawn, columns, counterpart) if panels else None


def section(
    title: str, text: str, *exhibits: Exhibit | None, main: bool = False, first: bool = False
) -> Section | None:
    """A section of the exhibits that exist, or None if none does."""
    present = [exhibit for exhibit in exhibits if exhibit is not None]
    return Section(title, text, present, main, first=first) if present else None
