"""``Results`` in a notebook: as a pandas frame, and as a piece of HTML."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lamaudit.core.results import Results
from lamaudit.report.audit.models import headline_numbers, models_table
from lamaudit.report.bench import Board
from lamaudit.report.opening import Opening
from lamaudit.report.render import template

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(results: Results, baselines: bool) -> DataFrame:
    """See ``Results.table``."""
    import pandas as pd

    if results.kind == "bench":
        return pd.DataFrame(Board(results).numbers(baselines)).set_index("model")
    lineups, rows = Opening(results).lineups, []
    for lineup in lineups:
        for line in [*lineup.models, *lineup.baselines * baselines]:
            row: dict[str, Any] = {"model": line.name}
            if len(lineups) > 1 and lineup.comparison:
                row["data"] = lineup.comparison["data"]
            if line.entry:
                row |= {"standing": line.entry["standing"], "step": line.entry["step"]}
            rows.append(row | headline_numbers(line, lineup))
    if lineups:
        return pd.DataFrame(rows).dropna(axis="columns", how="all").set_index("model")
    columns = ["subject", "question", "verdict", "estimate", "low", "high"]
    findings = [
        (one.subject, one.question, one.verdict, one.estimate, *(one.interval or (None, None)))
        for one in results.findings
    ]
    return pd.DataFrame(findings, columns=columns).set_index("subject")


def html(results: Results) -> str:
    """The top of the page: the pick, the table and the answers. Its style applies to it alone."""
    if results.kind == "bench":
        return template("bench_notebook.html").render(board=Board(results))
    opening = Opening(results)
    table = opening.lineup and models_table(opening.lineup)
    return template("notebook.html").render(results=results, opening=opening, table=table)
