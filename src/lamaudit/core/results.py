"""What every study ends in: rows of numbers, findings and warnings."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lamaudit.core.notices import Notice


class Row(NamedTuple):
    """One line of ``results.csv``. A column is empty where it does not apply."""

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
    value: float = float("nan")


KEY_COLUMNS = Row._fields[:-1]

QUESTIONS = ("constraint", "certificate", "succession", "action")


@dataclass(frozen=True)
class Finding:
    """The answer to one question about one subject.

    Attributes:
        question: One of ``QUESTIONS``, or a contrast of the policy study.
        verdict: Such as ``lowers``, ``refuted``, ``unresolved`` or ``not-tested``.
        key: The key columns that identify it; ``report.json`` holds them beside ``question``.
        subject: Whose verdict it is, in words.
        summary: The verdict in plain words, with its numbers.
        note: What the verdict does not mean; why it was not tested; what would resolve it.
        estimate: The effect, in the units that ``estimate_name`` gives.
        seed_interval: The t interval over paired seeds.
        recording_interval: The interval from resampling whole test recordings.
        seeds: Number of paired seeds; ``positive`` of them have an effect above none.
        sign_p: The exact sign-flip p-value over seeds.
        details: Further named numbers and texts.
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
    seed_interval: tuple[float, float] | None = None
    recording_interval: tuple[float, float] | None = None
    seeds: int = 0
    positive: int | None = None
    sign_p: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Results:
    """Everything that a report is built from.

    Attributes:
        kind: ``demo``, ``run``, ``score``, ``collect``, ``policy``, ``seeds`` or ``merged``.
        subject: What was audited, in one or two sentences. The report opens with it.
        datasets: For each data set and encoder, what was read, split and dropped.
        failures: Each cell that failed or is missing, with the reason.
        provenance: The command, the resolved settings, versions and hardware.
        folder: Where the results are stored, once they are.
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

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict of each question's primary finding."""
        return {found.question: found.verdict for found in self.findings if found.primary}
