"""Which sections a report shows, in order. Each appears only where its rows exist."""

from __future__ import annotations

from dataclasses import replace

from lamaudit.core.results import Results
from lamaudit.report import policy, seeds
from lamaudit.report.audit.action import action_section
from lamaudit.report.audit.comparison import models_sections
from lamaudit.report.audit.control import control_section, destruction_section, folds_section
from lamaudit.report.audit.data import data_section
from lamaudit.report.audit.demo import outcomes_section
from lamaudit.report.audit.diagnostics import bounds_section, collapse_section
from lamaudit.report.audit.effects import (
    decoders_section,
    definitions_section,
    effects_section,
    horizons_section,
)
from lamaudit.report.audit.geometry import geometry_section
from lamaudit.report.audit.layout import AuditIndex
from lamaudit.report.audit.pictures import pictures_sections
from lamaudit.report.audit.repair import repair_section
from lamaudit.report.audit.scored import exact_section, scored_section
from lamaudit.report.audit.succession import succession_section
from lamaudit.report.exhibits import Section

_BUILDERS = (
    folds_section,
    scored_section,
    exact_section,
    effects_section,
    succession_section,
    action_section,
    collapse_section,
    definitions_section,
    decoders_section,
    destruction_section,
    horizons_section,
    bounds_section,
    geometry_section,
    repair_section,
)


def _audit_sections(results: Results) -> list[Section]:
    """The exhibits of ``demo``, ``run``, ``score`` and ``collect``, and of merged reports."""
    index = AuditIndex(results)
    found = [control_section(index), outcomes_section(index), *models_sections(index)]
    under = "The paper's diagnostics" if index.scored and not index.main else ""
    details = [replace(one, under=under) for build in _BUILDERS if (one := build(index))]
    found += [*pictures_sections(index), *details, data_section(index)]
    return list(filter(None, found))


_EXPERIMENTS = {"seeds": seeds.sections, "policy": policy.sections}


def experiment(kind: str) -> str:
    """``seeds``, ``policy``, or ``audit`` for every other kind of results."""
    return kind if kind in _EXPERIMENTS else "audit"


def sections(results: Results) -> list[Section]:
    """The report's sections, with their tables and figures, for results of any kind."""
    return _EXPERIMENTS.get(results.kind, _audit_sections)(results)
