"""The one table of a report: a row for each model, with the baselines below."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lamaudit.audit.picking import MARGIN
from lamaudit.core.comparison import ComparedModel, Comparison, every_comparison
from lamaudit.core.formatting import Format, span, two_decimals, whole_percent
from lamaudit.core.index import Arm, Subject
from lamaudit.core.results import Role, variant_parts
from lamaudit.measures.content.action_content import FEW
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import CONSTANT, DIFFERENCE, TARGET_COPY
from lamaudit.questions import QUESTIONS
from lamaudit.questions.thresholds import differenced
from lamaudit.report.audit.layout import AuditIndex, Heading, data_name, table
from lamaudit.report.exhibits import Faint, Strong, Table


class Line(NamedTuple):
    """One code in the table. ``entry`` is its row of the comparison, if it was ranked."""

    name: str
    arm: Arm
    entry: ComparedModel | None = None

    @property
    def subject(self) -> Subject:
        return Subject(self.arm.model, self.arm.objective, self.arm.variant)

    def value(self, *measures: str) -> float:
        """The sum of these measures on the test split; NaN if one is missing."""
        return sum(map(self.arm.mean, measures))


class _Column(NamedTuple):
    """The sum of some measures. A narrow terminal leaves out the lowest ``priority`` first."""

    heading: tuple[str, str]
    measures: tuple[str, ...]
    priority: int
    shown: Format = two_decimals


_ALONE, _WITH_SOURCE, _MADE_OF = "Code alone", "With source", "Made of"
_SCENE = _Column((_MADE_OF, "scene"), ("state_share",), 4, whole_percent)
_COLUMNS = {
    "action": [
        _Column((_ALONE, f"{FEW} labels"), ("probe_few_labels",), 5),
        _Column((_ALONE, "all labels"), ("probe_nonlinear",), 1),
        _Column((_WITH_SOURCE, "R²"), ("action_without_target", "action_gain"), 2),
        _Column((_WITH_SOURCE, "gain"), ("action_gain",), 6),
        _Column((_MADE_OF, "action"), ("transfer_share",), 3, whole_percent),
    ],
    "motion": [
        _Column((_ALONE, f"{FEW} pairs"), ("motion_probe_few_labels",), 5),
        _Column((_ALONE, "all pairs"), ("motion_probe",), 1),
        _Column((_WITH_SOURCE, "R²"), ("motion_without_target", "motion_gain"), 2),
        _Column((_WITH_SOURCE, "gain"), ("motion_gain",), 6),
        _Column((_MADE_OF, "motion"), ("motion_share",), 3, whole_percent),
    ],
    "change": [
        _Column(("Change", "share"), ("change_share",), 5),
        _Column(("Decoder", "gain"), ("own_decoder_gain",), 6),
    ],
}
"""The columns for what the code is set against: the first of these that was measured."""
_FEW = {"probe_few_labels": "probe_nonlinear", "motion_probe_few_labels": "motion_probe"}
"""The probes from few labels, and their counterparts from all."""
_ERROR = _Column(("Additivity", "error"), ("additivity",), 7)


@dataclass(frozen=True, eq=False)
class Lineup:
    """The codes of one table.

    Attributes:
        comparison: The ranking of the models, if they have one. They are then in its order.
        levels: The further code levels of the models, or of the first if they are ranked.
        baselines: Codes built by hand on the same pairs, the plain difference first.
        target: What the probes read: ``action``, ``label``, ``motion`` or ``change``.
    """

    comparison: Comparison | None
    models: list[Line]
    levels: list[Line]
    baselines: list[Line]
    target: str
    columns: list[_Column]

    def verdicts(self, index: AuditIndex, lines: Iterable[Line]) -> list[list[str]]:
        """For each of these models, its verdict on every question; empty where it has none."""
        found = {(Subject.of(one), one.question): one.verdict for one in reversed(index.findings)}
        words = ([found.get((line.subject, name), "") for name in QUESTIONS] for line in lines)
        return [["" if word == "not-tested" else word for word in row] for row in words]


def all_score_zero(models: Iterable[Line], measure: str) -> bool:
    """Whether every model's number is too near zero to count."""
    return all(abs(line.value(measure)) < MARGIN for line in models)


def _data(arm: Arm) -> tuple[str | None, ...]:
    return *arm.model[:2], variant_parts(arm.variant).get("gap")


def _baselines(index: AuditIndex, models: Sequence[Line]) -> list[Line]:
    """On several data sets or gaps, the plain difference alone."""
    used = {_data(line.arm) for line in models if line.arm}
    names = {DIFFERENCE: f"{differenced(*(encoder for _, encoder, _ in used))} difference"}
    names |= {} if len(used) > 1 else {TARGET_COPY: "target copy", CONSTANT: "constant code"}
    is_one_set = len({data[:2] for data in used}) == 1
    return [
        Line(
            f"{name}, {arm.variant if is_one_set else data_name(arm)}" if len(used) > 1 else name,
            arm,
        )
        for family, name in names.items()
        for arm in index.references(family)
        if _data(arm) in used
    ]


def _lineup(index: AuditIndex, comparison: Comparison | None, models: list[Line]) -> Lineup:
    def measured(columns: Iterable[_Column]) -> list[_Column]:
        return [c for c in columns if any(math.isfinite(m.value(*c.measures)) for m in models)]

    target = next((name for name in _COLUMNS if measured(_COLUMNS[name])), "change")
    columns = measured([*_COLUMNS[target], _SCENE, *[_ERROR] * (index.results.kind == "demo")])
    if comparison and (comparison["by"],) not in [column.measures for column in columns]:
        *group, last = comparison["title"].split()
        columns[:0] = measured([_Column((" ".join(group), last), (comparison["by"],), 0)])
    if comparison and (beside := comparison["beside"]) in _FEW and all_score_zero(models, beside):
        columns = [column for column in columns if column.measures != (beside,)]
    if target == "action" and not any(one.get("action_size") for one in index.results.datasets):
        target = "label"
    levels = [
        Line(f"{line.name}, {arm.model.level}", arm)
        for line in (models[:1] if comparison else models)
        for arm in index.levels(line.arm)
        if arm is not line.arm
    ]
    return Lineup(comparison, models, levels, _baselines(index, models), target, columns)


def lineups(index: AuditIndex) -> list[Lineup]:
    """One for each comparison, and then one of the models that are not ranked."""
    found = [
        (
            one,
            [
                Line(each["name"], index.own(Subject.at(each["key"])), each)
                for each in one["models"]
            ],
        )
        for one in every_comparison(index.results.comparison)
    ]
    ranked = {line.arm for _, models in found for line in models}
    trained = (one for one in index.subjects(*QUESTIONS) if one.role is not Role.GIVEN)
    rest = [
        one for one in (*index.scored, *trained) if (arm := index.own(one)) and arm not in ranked
    ]
    unranked = [Line(name, index.own(subject)) for subject, name in index.names(rest).items()]
    return [_lineup(index, *each) for each in (*found, (None, unranked)) if each[1]]


def _bar(line: Line, lineup: Lineup) -> dict[str, float]:
    """The shares are estimated one by one, so each is cut to what the others leave."""
    parts: dict[str, float] = {}
    for column in lineup.columns:
        if column.heading[0] == _MADE_OF and math.isfinite(share := line.value(*column.measures)):
            parts[column.heading[1]] = min(max(share, 0), 1 - sum(parts.values()))
    return {} if line.arm.model.family == CONSTANT else parts


def _notes(lineup: Lineup) -> Iterator[str]:
    """What the caption must add about some of the table's cells."""
    for (_, heading), (measure, *_), *_ in lineup.columns:
        if measure in _FEW and all_score_zero(lineup.models, measure):
            if not any(line.value(_FEW[measure]) >= MARGIN for line in lineup.models):
                continue  # More labels read nothing either.
            whose = "any model's code" if lineup.models[1:] else "this code"
            yield f"{heading} are too few to read the {lineup.target} from {whose}: it scores 0."
    if any(line.entry and line.entry["standing"] == "copies the state" for line in lineup.models):
        yield "A code that copies the state may owe its score to the scene, which counts less."
    if lineup.baselines:
        has_copy = any(line.arm.model.family == TARGET_COPY for line in lineup.baselines)
        copy = "; the target copy's code is the second frame itself" * has_copy
        yield f"The last rows need no training{copy}."


def _words(lineup: Lineup) -> tuple[str, str]:
    """The table's title and its caption."""
    what, comparison = lineup.target, lineup.comparison
    title = f"How well a probe reads the {what} (R²), and what each code is made of"
    told = [
        "The source is a pair's first frame, and the gain is what the code adds to it.",
        f"Made of: the shares of the code's variance that go with the {what} and with the scene. "
        "A probe can read even a small share.",
    ]
    if what == "label":
        title = "How well a probe reads the label, and what each code is made of"
        told.insert(0, "From the code alone, the score is a balanced accuracy.")
    elif what == "motion":
        told.insert(0, "The data has no actions, so optical flow stands in for them.")
    elif what == "change":
        title = "What each code holds of the change between two frames, and of the scene"
        told = [
            "Change: its share of the code's most telling direction.",
            "Scene: its share of the code.",
        ]
        if any(column.measures == ("own_decoder_gain",) for column in lineup.columns):
            told.append("Gain: how much better than the source the model's decoder predicts.")
    told += _notes(lineup)
    if comparison and comparison["why_none"] != "no-measure":
        told.append(
            f"* ranks the models{'' if comparison['higher_is_better'] else ', lowest first'}."
        )
    return title, " ".join(told)


def models_table(lineup: Lineup, suffix: str = "") -> Table | None:
    """The table, with a bar for each code. None if there is nothing to say of any model."""
    if not (lineup.columns or lineup.comparison):
        return None
    lines, comparison = [*lineup.models, *lineup.levels, *lineup.baselines], lineup.comparison
    entries = [line.entry for line in lines]
    cells: list[tuple[Heading, float, list[str]]] = [("Model", math.inf, [n for n, *_ in lines])]
    if comparison:
        cells.append(("Standing", math.inf, [one["standing"] if one else "" for one in entries]))
    for (group, heading), measures, priority, shown in lineup.columns:
        texts = [shown(line.value(*measures)) for line in lines]
        if comparison and measures == (comparison["by"],):
            ends = [span(one["interval"], shown) if one else "" for one in entries]
            cells += [((group, f"{heading}*"), math.inf, texts), ((group, "95% interval"), 0, ends)]
        else:
            cells.append(((group, heading.replace("action", lineup.target)), priority, texts))
    headings, priorities, columns = zip(*cells, strict=True)
    rows = [list(row) for row in zip(*columns, strict=True)]
    for place, entry in enumerate(entries):
        style = Strong if entry and entry["standing"] == "best" else str
        rows[place] = [*map(style if place < len(lineup.models) else Faint, rows[place])]
    bars = [_bar(line, lineup) for line in lines]
    by_priority = sorted(range(len(cells)), key=priorities.__getitem__)
    return Table(
        f"models{suffix}",
        *_words(lineup),
        headings,
        rows,
        texts=1 + bool(comparison),
        bars=bars if any(bars) else (),
        minor=[at for at in by_priority if priorities[at] < math.inf],
    )


def verdict_table(index: AuditIndex, lineup: Lineup, lines: Sequence[Line]) -> Table | None:
    """The verdicts of several models, a row each."""
    rows = [
        [line.name, *row] for line, row in zip(lines, lineup.verdicts(index, lines), strict=True)
    ]
    found = table("verdicts", "The verdicts on each model", "", ["Model", *QUESTIONS], rows)
    return found if found and len(found.rows) > 1 else None


def headline_numbers(line: Line, lineup: Lineup) -> dict[str, float]:
    """Every headline number of a code that was measured, by its name in ``results.csv``.

    Those that the lineup's table shows come first.
    """
    shown = (column.measures[-1] for column in lineup.columns)
    names = (*shown, *HEADLINES, "code_effective_rank", "additivity", "reversibility")
    return {name: line.value(name) for name in names if line.arm.runs(name)}
