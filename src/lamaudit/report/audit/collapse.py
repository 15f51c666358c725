"""Signs that a state or a code has collapsed."""

from __future__ import annotations

from lamaudit.core.formatting import count, percent
from lamaudit.report.audit.index import Index
from lamaudit.report.audit.layout import ERRORS, Column, arm_table, section
from lamaudit.report.exhibits import Section, Table


def _ranks(index: Index) -> Table | None:
    return arm_table(
        index,
        "collapse",
        "Effective ranks and degenerate codes",
        "Rank is the effective number of directions that vary. Zero is the share of codes that "
        "vanish, and offset the share of the code's energy in a constant. Tiny norms is the share "
        "of triples whose normaliser is under a tenth of a typical step's. Centred is additivity "
        "with the offset removed.",
        index.compared(index.described),
        [
            Column(("State", "rank"), "state_effective_rank"),
            Column(("State", "width"), "state_width", count),
            Column(("Code", "rank"), "code_effective_rank"),
            Column(("Code", "width"), "code_width", count),
            Column(("Code", "zero"), "code_zero_share", percent),
            Column(("Code", "offset"), "code_offset_share", percent),
            Column("Tiny norms", "tiny_normaliser_share", percent),
            Column("Centred", "additivity_centred"),
        ],
    )


def _levels(index: Index) -> Table | None:
    """Each code level of the models that have several, and the use of a codebook."""
    entries = [
        (case, f"{role} ({other.model.level})" if other.model.level else role, other)
        for case, role, arm in index.compared(index.described)
        if case.model.level or arm.runs("distinct_codes")
        for other in index.arms(arm.objective)
        if (other.model[:-1], other.variant, other.trained_on)
        == (arm.model[:-1], arm.variant, arm.trained_on)
    ]
    return arm_table(
        index,
        "code_levels",
        "Code levels and codebook use",
        "Verdicts rest on a model's first level. Used is the share of codebook entries that occur "
        "on test pairs, and the perplexity their effective number, both averaged over tokens.",
        entries,
        [
            *(Column(error.capitalize(), error) for error in ERRORS),
            Column(("Codebook", "used"), "code_usage", percent),
            Column(("Codebook", "perplexity"), "code_perplexity"),
            Column(("Codebook", "distinct codes"), "distinct_codes", count),
        ],
    )


def collapse_section(index: Index) -> Section | None:
    return section(
        "Collapse",
        "A state of one or two directions is easy to reconstruct and to compose, and carries "
        "little. A constant code scores exactly 1 and 2, and a zero code a perfect 0. Read the "
        "errors only where these numbers look healthy.",
        _ranks(index),
        _levels(index),
    )
