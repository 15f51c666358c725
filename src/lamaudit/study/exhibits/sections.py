"""The sections of an audit's report, in order."""

from __future__ import annotations

from lamaudit.core.exhibits import Section
from lamaudit.core.results import Results


def sections(results: Results) -> list[Section]:
    return []
