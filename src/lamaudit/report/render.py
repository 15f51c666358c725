"""Writes everything that is made from stored results: page, summary, tables and figures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata, resources

from lamaudit.core.hashing import digest
from lamaudit.core.results import Results
from lamaudit.report.exhibits import Figure, Section, Table
from lamaudit.report.latex import table_tex
from lamaudit.report.outputs import Outputs
from lamaudit.report.page import page_html
from lamaudit.report.summary import summary_markdown

PAGE_FILE = "report.html"


def _write_figure(figure: Figure, painter: str, outputs: Outputs) -> bytes:
    """Write the figure, unless its files already show it, and return its SVG."""
    source = digest(painter, [asdict(panel) for panel in figure.panels], figure.columns)
    pdf_name, svg_name = f"figures/{figure.name}.pdf", f"figures/{figure.name}.svg"
    if (svg := outputs.reuse(svg_name, source)) and outputs.reuse(pdf_name, source):
        return svg
    from lamaudit.report.figures import draw  # Importing matplotlib takes most of a second.

    pdf, svg = draw(figure)
    outputs.write(pdf_name, pdf, source)
    outputs.write(svg_name, svg, source)
    return svg


def render(results: Results, sections: Sequence[Section], outputs: Outputs) -> None:
    """Write the report's files, and remove the tables and figures that it no longer has."""
    exhibits = [exhibit for section in sections for exhibit in section.exhibits]
    names = [(type(exhibit), exhibit.name) for exhibit in exhibits]
    if len(set(names)) < len(names):
        raise ValueError(f"two exhibits share a name: {[name for _, name in names]}")
    drawing_code = (resources.files("lamaudit.report") / "figures.py").read_bytes()
    painter = digest(drawing_code, metadata.version("matplotlib"))
    svgs = {}
    for exhibit in exhibits:
        if isinstance(exhibit, Table):
            outputs.write(f"tables/{exhibit.name}.tex", table_tex(exhibit))
        else:
            svgs[exhibit.name] = _write_figure(exhibit, painter, outputs)
    outputs.write("summary.md", summary_markdown(results))
    outputs.write(PAGE_FILE, page_html(results, sections, svgs))
    outputs.remove_stale()
