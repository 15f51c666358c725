"""What ``constraint`` and ``certificate`` share: comparing two arms' algebraic errors."""

from __future__ import annotations

from dataclasses import replace

from lamaudit.core.arrays import Floats
from lamaudit.core.index import Arm, Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.measures.algebra import log_error
from lamaudit.questions.question import Evidence, compare
from lamaudit.questions.warnings import degeneracy
from lamaudit.stats.effect import Effect

DEFINITIONS = {
    "additivity": "",
    "additivity_expectation": "ALAM's expectation",
    "additivity_ratio": "AC-LAM's ratio of expectations",
}
"""The published definitions of the additivity error, in words. The paper's comes first."""


def error_ratio(
    one: Arm, other: Arm, measure: str, subject: Subject, evidence: Evidence
) -> Effect | None:
    """The logarithm of one arm's error over another's, each on the pairing it was trained on."""
    resampling = evidence.resampling(subject, "triples")

    def statistic(cell: ScoredCell) -> Floats:
        return log_error(resampling, cell.scores, measure, cell.key.trained_on or "real")

    return compare(one, other, statistic, resampling)


def flag_degenerate(finding: Finding, evidence: Evidence, *arms: Arm) -> Finding:
    """The finding, with a caveat if a code of one of these arms is degenerate."""
    if not (fault := degeneracy(evidence, *arms)):
        return finding
    caveat = f"A compared code is degenerate in at least one seed: {fault}."
    details = {**finding.details, "degenerate": caveat}
    return replace(finding, note=f"{finding.note} {caveat}".strip(), details=details)
