"""What every study ends in: rows of numbers, findings and warnings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lamaudit.core.comparison import Comparison
from lamaudit.core.notices import Notice

if TYPE_CHECKING:
    from pandas import DataFrame

    from lamaudit.core.arrays import Array


class Role(Enum):
    """The part that a cell plays in an audit.

    The stored ``objective`` column holds the role's value. For ``TRAINED`` it holds the name of
    the training objective instead, such as ``algebra``.

    Attributes:
        TRAINED: A model that the audit trained.
        UNTRAINED: The same model, as its seed initialises it.
        GIVEN: A model that came trained, and is scored as it is.
        REFERENCE: A baseline that is no model, such as a hand-built code.
    """

    TRAINED = "trained"
    UNTRAINED = "untrained"
    GIVEN = "given"
    REFERENCE = "reference"

    @classmethod
    def of(cls, objective: str) -> Role:
        """The role that a value of the ``objective`` column stands for."""
        return _ROLES.get(objective, cls.TRAINED)


_ROLES = {role.value: role for role in Role}


class Row(NamedTuple):
    """One line of ``results.csv``. A column is empty where it does not apply.

    Attributes:
        bin: The point of a curve, counted from 1.
        low: With ``high``, the value's 95% interval over test recordings.
    """

    dataset: str = ""
    encoder: str = ""
    family: str = ""
    state: str = ""
    objective: str = ""
    variant: str = ""
    trained_on: str = ""
    scored_on: str = ""
    triple_rule: str = ""
    seed: str = ""
    realisation: str = ""
    level: str = ""
    split: str = ""
    horizon: str = ""
    task: str = ""
    measure: str = ""
    bin: str = ""
    low: float | None = None
    high: float | None = None
    value: float = float("nan")

    @property
    def key(self) -> tuple[str, ...]:
        """Its ``KEY_COLUMNS``, which no other row shares."""
        return self[:-3]

    @property
    def role(self) -> Role:
        return Role.of(self.objective)


KEY_COLUMNS = Row._fields[:-3]


def variant_text(**parts: object) -> str:
    """The ``variant`` column for some settings, such as ``step=500,gap=10``. Empty ones are out."""
    return ",".join(f"{name}={value}" for name, value in parts.items() if value not in (None, ""))


def variant_parts(variant: str) -> dict[str, str]:
    """The settings in a ``variant`` column, by name: the inverse of ``variant_text``."""
    parts: dict[str, str] = {}
    name = ""
    for piece in variant.split(","):
        key, equals, value = piece.partition("=")
        if equals and key.isidentifier():
            name, parts[key] = key, value
        elif name:  # A value, such as a file's name, may hold commas.
            parts[name] += f",{piece}"
    return parts


@dataclass
class Scores:
    """What a measure found.

    Attributes:
        rows: Numbers, with only the key columns that the measure knows (``measure``, ``split``,
            ``scored_on``, ``horizon``, ``bin``); the cell supplies the others.
        items: Named arrays with a value for each triple, pair or recording, from which findings
            draw their intervals over recordings.
    """

    rows: list[Row] = field(default_factory=list)
    items: dict[str, Array] = field(default_factory=dict)

    def add(
        self,
        measure: str,
        value: float,
        split: str = "test",
        *,
        interval: tuple[float, float] | None = None,
        scored_on: str = "",
        horizon: str = "",
        bin: str = "",
    ) -> None:
        """Add a row. ``interval`` is its 95% interval over recordings."""
        low, high = map(float, interval) if interval else (None, None)
        row = Row(measure=measure, split=split, scored_on=scored_on, horizon=horizon, bin=bin)
        self.rows.append(row._replace(low=low, high=high, value=float(value)))

    def extend(self, other: Scores) -> None:
        self.rows += other.rows
        self.items |= other.items


@dataclass(frozen=True, eq=False)
class ScoredCell:
    """The scores of one code level of one cell.

    Attributes:
        key: The cell's key columns.
        primary_level: Whether this is the model's first code level, on which verdicts rest.
        skipped: The measures that could not be taken, since the codes lack pairs that they need.
        store_key: Where the scores are stored, if they are.
    """

    key: Row
    scores: Scores
    primary_level: bool = True
    skipped: tuple[str, ...] = ()
    store_key: str = ""

    def row(self, measure: str, scored_on: str = "", split: str = "test") -> Row | None:
        """The row of one of its numbers, or None if it was not measured."""
        wanted = (measure, scored_on, split, "")
        for row in self.scores.rows:
            if (row.measure, row.scored_on, row.split, row.horizon) == wanted:
                return row
        return None

    def value(self, measure: str, scored_on: str = "", split: str = "test") -> float | None:
        """One of its numbers, or None if it was not measured."""
        row = self.row(measure, scored_on, split)
        return None if row is None else row.value

    def rows(self) -> list[Row]:
        """Its lines of ``results.csv``. ``realisation`` is blank without destroyed pairs."""
        own = {name: text for name, text in self.key._asdict().items() if name != "value" and text}
        rows = [row._replace(**own) for row in self.scores.rows]
        if self.key.trained_on == "destroyed":
            return rows
        return [
            row if row.scored_on == "destroyed" else row._replace(realisation="") for row in rows
        ]


@dataclass(frozen=True)
class Finding:
    """The answer to one question about one subject.

    Attributes:
        question: The name of an audit's question, or a contrast of the policy study.
        verdict: Such as ``lowers``, ``refuted``, ``unresolved`` or ``not-tested``.
        key: The key columns that identify it; ``report.json`` holds them beside ``question``.
        subject: Whose verdict it is, in words.
        summary: The verdict in plain words, with its numbers.
        note: What the verdict does not mean; why it was not tested; what would resolve it.
        estimate: The effect, in the units that ``estimate_name`` gives.
        interval: The interval that holds the variance of both seeds and recordings. The verdict
            rests on it.
        seed_interval: The t interval over paired seeds.
        recording_interval: The interval from resampling whole test recordings.
        seeds: Number of paired seeds; ``positive`` of them have an effect above none.
        sign_p: The exact sign-flip p-value over seeds.
        details: Further named numbers and texts. The report reads four of the texts:
            ``degenerate`` (what is wrong with the code), ``low_rank`` (why it is unknown whether
            the code has collapsed), ``caution`` (a sentence to show with the headline) and
            ``interval_rule`` (how the verdict was made, if not in the usual way).
        headline: The sentence that ``summary`` starts with, for the first screen. Empty where the
            whole summary is short enough.
    """

    question: str
    verdict: str
    key: dict[str, str]
    subject: str
    summary: str
    note: str = ""
    primary: bool = False
    estimate: float | None = None
    estimate_name: str = ""
    interval: tuple[float, float] | None = None
    seed_interval: tuple[float, float] | None = None
    recording_interval: tuple[float, float] | None = None
    seeds: int = 0
    positive: int | None = None
    sign_p: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    headline: str = ""

    @property
    def role(self) -> Role:
        return Role.of(self.key.get("objective", ""))


def with_primaries(findings: Sequence[Finding]) -> list[Finding]:
    """The same findings, with the first on each question marked as the primary one."""
    first = {found.question: place for place, found in reversed(list(enumerate(findings)))}
    return [
        replace(found, primary=first[found.question] == place)
        for place, found in enumerate(findings)
    ]


@dataclass(repr=False)
class Results:
    """Everything that a report is built from.

    Attributes:
        kind: ``demo``, ``run``, ``score``, ``collect``, ``bench``, ``policy``, ``seeds`` or
            ``merged``.
        subject: What was audited, in one or two sentences. The report opens with it.
        datasets: For each data set and encoder, what was read, split and dropped.
        failures: Each cell that failed or is missing, with the reason.
        provenance: The command, the resolved settings, versions and hardware.
        folder: Where the results are stored, once they are.
        comparison: Where several trained models were scored, which is best and which tie with it.
    """

    kind: str
    subject: str
    rows: list[Row] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    datasets: list[dict[str, Any]] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    comparison: Comparison | None = None

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict of each question's primary finding."""
        return {found.question: found.verdict for found in self.findings if found.primary}

    def table(self, *, baselines: bool = False) -> DataFrame:
        """A row for each model, the best first, and a column for each headline number.

        The index is the model's name, and the columns are named as in ``results.csv``. The numbers
        are from the test split, and are means over any seeds. A policy study or a seed analysis
        has a row for each finding instead.

        Args:
            baselines: Add the codes built by hand, such as the plain difference.
        """
        from lamaudit.report.notebook import frame

        return frame(self, baselines)

    def _repr_html_(self) -> str:
        from lamaudit.report.notebook import html

        return html(self)

    def __repr__(self) -> str:
        tested = {name: word for name, word in self.verdicts.items() if word != "not-tested"}
        shown: dict[str, object] = {"kind": self.kind, "folder": self.folder and str(self.folder)}
        shown |= {"best": self.comparison["best"]} if self.comparison else {}
        told = [f"{name}={value!r}" for name, value in (shown | {"verdicts": tested}).items()]
        counts = {name: len(getattr(self, name)) for name in ("rows", "warnings", "failures")}
        told += [f"{name}: {count:,}" for name, count in counts.items() if count]
        return f"<Results {', '.join(told)}>"
