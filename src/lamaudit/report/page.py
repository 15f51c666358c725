"""``report.html``: one file that needs no network and runs no script."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from lamaudit.core.results import QUESTIONS, Results
from lamaudit.report.exhibits import Section, Strong, Table
from lamaudit.report.grid import column_groups, column_titles, row_groups
from lamaudit.report.verdicts import answers, evidence, overview, prose_and_code

_TITLES = {
    "demo": "Audit of simulated worlds",
    "score": "Scores of a trained model",
    "policy": "Downstream policy study",
    "seeds": "Paired effects and seed budget",
}


def _in_words(value: Any) -> str:
    """A setting or a fact of provenance, on one line."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(inner)}" for name, inner in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value)) or "none"
    return "not set" if value is None else str(value)


def _grouped(pairs: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, member in pairs:
        groups.setdefault(name, []).append(member)
    return groups


def page_html(results: Results, sections: Sequence[Section], svgs: Mapping[str, bytes]) -> str:
    """The page, with each figure's SVG (by figure name) inside it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lamaudit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda exhibit: isinstance(exhibit, Table)
    environment.tests["strong"] = lambda cell: isinstance(cell, Strong)
    environment.filters.update(
        column_groups=column_groups,
        column_titles=column_titles,
        row_groups=row_groups,
        evidence=evidence,
        prose_and_code=prose_and_code,
        in_words=_in_words,
        slug=lambda text: re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-"),
    )
    return environment.get_template("page.html").render(
        title=_TITLES.get(results.kind, "Audit of algebraic errors"),
        results=results,
        answers=answers(results.findings),
        overview=overview(results.findings),
        questions=QUESTIONS,
        sections=sections,
        images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
        warnings=_grouped([(notice.code, notice.message) for notice in results.warnings]),
        failures=_grouped([(reason, cell) for cell, reason in results.failures.items()]),
    )
