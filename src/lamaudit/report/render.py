"""Writes everything that is made from stored results: page, summary, tables and figures."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jinja2

from lamaudit.core.results import Results
from lamaudit.questions import QUESTIONS
from lamaudit.report.exhibits import (
    Faint,
    Section,
    Strong,
    Table,
    column_groups,
    column_titles,
    row_groups,
    top_and_rest,
)
from lamaudit.report.latex import figure_tex, paragraph_tex, table_tex
from lamaudit.report.methods import methods_paragraph, scope
from lamaudit.report.opening import Opening, headline
from lamaudit.report.outputs import METHODS_FILE, PAGE_FILE, SUMMARY_FILE, write_outputs
from lamaudit.report.summary import summary_markdown
from lamaudit.report.verdicts import evidence, is_fault, prose_and_code

T = TypeVar("T")

_TITLES = {
    "demo": "Demo",
    "score": "What the codes carry",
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


def _grouped(pairs: Sequence[tuple[str, T]]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for name, member in pairs:
        groups.setdefault(name, []).append(member)
    return groups


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lamaudit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda exhibit: isinstance(exhibit, Table)
    environment.tests["strong"] = lambda cell: isinstance(cell, Strong)
    environment.tests["faint"] = lambda cell: isinstance(cell, Faint)
    environment.globals.update(is_fault=is_fault, questions=QUESTIONS)
    plain = (column_groups, column_titles, row_groups, top_and_rest, evidence, headline)
    environment.filters.update(
        {function.__name__: function for function in plain},
        prose_and_code=prose_and_code,
        in_words=_in_words,
        slug=lambda text: re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-"),
    )
    return environment


def template(name: str) -> jinja2.Template:
    """One of the files in ``templates``."""
    return _environment().get_template(name)


def page_html(results: Results, sections: Sequence[Section], svgs: Mapping[str, bytes]) -> str:
    """The page, with each figure's SVG (by figure name) inside it."""
    return template("page.html").render(
        opening=Opening(results),
        title=_TITLES.get(results.kind, "Audit of a latent action model"),
        results=results,
        methods=methods_paragraph(results),
        sections=sections,
        folds=_grouped([(one.under or one.title, one) for one in sections if not one.main]),
        images={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
        warnings=_grouped([(notice.code, notice.message) for notice in results.warnings]),
        failures=_grouped([(reason, cell) for cell, reason in results.failures.items()]),
    )


def render(results: Results, sections: Sequence[Section], folder: Path) -> None:
    """Write the report's files, and remove the tables and figures that it no longer has."""
    exhibits = [exhibit for section in sections for exhibit in section.exhibits]
    names = [(type(exhibit), exhibit.name) for exhibit in exhibits]
    if len(set(names)) < len(names):
        raise ValueError(f"two exhibits share a name: {[name for _, name in names]}")
    files: dict[str, str | bytes] = {}
    svgs, data_and_seeds = {}, scope(results)
    for exhibit in exhibits:
        if isinstance(exhibit, Table):
            files[f"tables/{exhibit.name}.tex"] = table_tex(exhibit, data_and_seeds)
        else:
            from lamaudit.report.figures import draw  # Importing matplotlib takes most of a second.

            pdf, svgs[exhibit.name] = draw(exhibit)
            files[f"figures/{exhibit.name}.pdf"] = pdf
            files[f"figures/{exhibit.name}.svg"] = svgs[exhibit.name]
            files[f"figures/{exhibit.name}.tex"] = figure_tex(exhibit, data_and_seeds)
    files[METHODS_FILE] = paragraph_tex(methods_paragraph(results))
    files[SUMMARY_FILE] = summary_markdown(results)
    files[PAGE_FILE] = page_html(results, sections, svgs)
    write_outputs(folder, files)
