"""``lamaudit seeds``: paired effects and the seed budget, from any table of results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.formatting import counted
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, Row
from lamaudit.core.settings import resolve
from lamaudit.seeds.analysis import analyse, as_finding, declared_contrasts, differences
from lamaudit.seeds.score_table import read_score_table
from lamaudit.seeds.settings import SeedsSettings
from lamaudit.stats import FULL_SEEDS


def _cautions(record: dict[str, Any]) -> list[Notice]:
    name, seeds, cautions = record["contrast"], record["n"], []
    if seeds < FULL_SEEDS:
        message = (
            f"{name} is a pilot: with {counted(seeds, 'seed')} the exact test cannot reach 0.05."
        )
        cautions.append(Notice("pilot", message))
    if seeds > 1 and record["sd"] <= 1e-9 * abs(record["mean"]):
        message = (
            f"{name} is the same in every seed, so its interval has no width. Check that the seed "
            "reaches the runs, and that the scores are not rounded too far."
        )
        cautions.append(Notice("no-spread", message))
    return cautions


def _publish(
    results: Results, table: str | Path, out: str | Path, chosen: SeedsSettings
) -> Results:
    # Imported here, since plotting takes longer to load than the whole analysis takes to run.
    from lamaudit.api.command import command

    with command(["seeds", table, "--out", out], out, chosen) as run:
        if Path(table).expanduser().resolve().parent == run.folder.resolve():
            cause = "holds the table, which would be replaced"
            raise InputError(cause, "Give --out a new or empty folder.", run.folder)
        return run.publish(results)


def seeds(
    table: str | Path,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Compare arms, paired by seed: ``seeds("scores.csv", compare=("ours", "baseline"))``.

    Args:
        table: A table with the columns ``arm``, ``seed``, ``score`` and perhaps ``task``.
        out: A folder for a report with plots. Without it, nothing is written.
        config: A TOML file of settings.
        settings: The fields of ``SeedsSettings``.

    Returns:
        One finding a contrast, whose ``details`` are what ``--json`` prints for it.
    """
    chosen = resolve(SeedsSettings, settings, config)
    contrasts = declared_contrasts(chosen)
    scores = read_score_table(
        table, list(dict.fromkeys(a for c in contrasts for a in c.arms)), chosen
    )
    results = Results("seeds", f"Arms of {scores.path.name}, paired by seed.")
    results.warnings += scores.warnings
    by_seed = {}
    for contrast in contrasts:
        by_seed[contrast], warnings = differences(contrast, scores, chosen.log)
        results.warnings += warnings
    for record in analyse(by_seed, chosen):
        results.findings.append(as_finding(record, scores.unit, len(contrasts)))
        results.warnings += _cautions(record)
    results.rows = [
        Row(scores.path.stem, variant=arm, seed=seed, task=task, measure="score", value=value)
        for arm, runs in scores.scores.items()
        for seed, tasks in runs.items()
        for task, value in tasks.items()
    ]
    return results if out is None else _publish(results, table, out, chosen)
