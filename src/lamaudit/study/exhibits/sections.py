"""The sections of an audit's report, in order. Each appears only where its rows exist."""

from __future__ import annotations

from lamaudit.core.exhibits import Section
from lamaudit.core.results import Results
from lamaudit.study.exhibits.action import action_section
from lamaudit.study.exhibits.bounds import bounds_section
from lamaudit.study.exhibits.collapse import collapse_section
from lamaudit.study.exhibits.control import control_section
from lamaudit.study.exhibits.data import data_section
from lamaudit.study.exhibits.decoders import decoders_section
from lamaudit.study.exhibits.destruction import destruction_section
from lamaudit.study.exhibits.effects import definitions_section, effects_section
from lamaudit.study.exhibits.geometry import geometry_section
from lamaudit.study.exhibits.horizons import horizons_section
from lamaudit.study.exhibits.index import Index
from lamaudit.study.exhibits.repair import repair_section
from lamaudit.study.exhibits.scored import scored_section
from lamaudit.study.exhibits.succession import succession_section
from lamaudit.study.exhibits.worlds import exact_section, outcomes_section

_BUILDERS = (
    control_section,
    scored_section,
    outcomes_section,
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
    data_section,
)


def sections(results: Results) -> list[Section]:
    """The exhibits of ``demo``, ``run``, ``score`` and ``collect``, and of merged reports."""
    index = Index(results)
    return [found for build in _BUILDERS if (found := build(index)) is not None]
