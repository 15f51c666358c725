"""The audit: the one path from a code source to results, for every route."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.audit.comparison import (
    NO_COMPARISON,
    compare_models,
    compared_cells,
    require_measurable,
)
from lamaudit.audit.conclusions import conclude
from lamaudit.audit.hand_built import hand_built_groups
from lamaudit.audit.jobs import announce, data_tasks, group_tasks, run_tasks
from lamaudit.audit.pictures import add_pictures
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Scorer, measures_for
from lamaudit.audit.source import CodeSource
from lamaudit.core.results import Results
from lamaudit.questions.question import Question


def audit(data: Prepared, source: CodeSource, questions: Sequence[Question]) -> Results:
    """Score a source's cells on one data set, and answer the questions.

    Only what the store lacks is trained, encoded or scored. A cell that fails is listed in
    ``failures``, and the others are used.

    Args:
        data: The data set with its pairings, the audit's settings and its store.
        source: Yields the cells, and their codes.
        questions: They decide which measures are taken.

    Raises:
        Unfinished: A detached or sharded run has left work to others.
    """
    groups = source.groups(data)
    cells = [cell for group in groups for cell in group.models]
    scorer = Scorer(data, measures_for(questions, data.settings.objectives, cells))
    compared = compared_cells(cells)
    if by := source.compare_by():
        require_measurable(by, scorer)

    of_models = group_tasks(groups, scorer)
    announce(of_models, source, scorer)
    of_references = group_tasks(hand_built_groups(data, groups), scorer) + data_tasks(cells, scorer)
    scored, failures = run_tasks(of_models + of_references, data, f"Auditing {data.name}")

    comparison = compare_models(compared, scored, scorer, by) if compared else None
    if comparison and (best := comparison["best"]) is not None:
        cells.sort(key=lambda cell: cell != compared[best])  # Its verdicts become the primary ones.
    results = conclude(scored, cells, scorer, questions, source.how_to_add_pairs)
    results.failures, results.comparison = failures, comparison
    if compared and not comparison:
        results.warnings.append(NO_COMPARISON)
    source.add_notes(data, results)
    if data.settings.pictures:
        add_pictures(results, source.with_frames(data), scorer.samples(), scored)
    return results
