"""Which exhibits a report shows."""

from __future__ import annotations

from lamaudit.core.results import Results
from lamaudit.report import seeds
from lamaudit.report.audit import sections as audit
from lamaudit.report.exhibits import Section
from lamaudit.report.policy import sections as policy

_EXPERIMENTS = {"seeds": seeds.sections, "policy": policy.sections}


def experiment(kind: str) -> str:
    """``seeds``, ``policy``, or ``audit`` for every other kind of results."""
    return kind if kind in _EXPERIMENTS else "audit"


def sections(results: Results) -> list[Section]:
    """The report's sections, with their tables and figures, for results of any kind."""
    return _EXPERIMENTS.get(results.kind, audit.sections)(results)
