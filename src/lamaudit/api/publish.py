"""The last step of every command: store the results, and make the report from what was stored."""

from __future__ import annotations

from pathlib import Path

from lamaudit.api.provenance import config_text
from lamaudit.core.memory import collector_paused
from lamaudit.core.results import Results
from lamaudit.core.storage.results_io import (
    REPORT_FILE,
    ROWS_FILE,
    read_results,
    report_text,
    rows_text,
)
from lamaudit.report.outputs import write_outputs
from lamaudit.report.render import render
from lamaudit.report.sections import sections


def draw(results: Results, folder: Path) -> None:
    """Make the report, from results that were read from ``results.csv`` and ``report.json``."""
    if results.kind == "bench":
        from lamaudit.report.bench import render as render_bench

        render_bench(results, folder)
    else:
        render(results, sections(results), folder)


@collector_paused()
def publish(results: Results, folder: str | Path, page: bool = True) -> Results:
    """Write the results and their settings, and return them as stored.

    Args:
        page: Also draw their report. If not, that of any earlier results is removed.
    """
    folder = Path(folder).expanduser()
    rows = rows_text(results.rows)
    files = {ROWS_FILE: rows, REPORT_FILE: report_text(results, rows)}
    if "settings" in results.provenance:
        files["config.toml"] = config_text(results.provenance["settings"])
    # The numbers are stored first, so that they survive whatever stops the drawing.
    write_outputs(folder, files, is_last=not page)
    stored = read_results(folder)
    if page:
        draw(stored, folder)
    return stored
