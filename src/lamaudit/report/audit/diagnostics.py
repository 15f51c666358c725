"""What can explain a low error: a collapsed code, or the bounds of Proposition 1."""

from __future__ import annotations

from lamaudit.core.formatting import count, percent
from lamaudit.report.audit.layout import (
    ERRORS,
    AuditIndex,
    Column,
    arm_table,
    section,
)
from lamaudit.report.exhibits import Section, Table


def _ranks(index: AuditIndex) -> Table | None:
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


def _levels(index: AuditIndex) -> Table | None:
    """Each code level of the models that have several, and the use of a codebook."""
    entries = [
        (subject, f"{role} ({other.model.level})" if other.model.level else role, other)
        for subject, role, arm in index.compared(index.described)
        if subject.model.level or arm.runs("distinct_codes")
        for other in index.levels(arm)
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


def collapse_section(index: AuditIndex) -> Section | None:
    return section(
        "Collapse",
        "A state of one or two directions is easy to reconstruct and to compose, and carries "
        "little. A constant code scores exactly 1 and 2, and a zero code a perfect 0. Read the "
        "errors only where these numbers look healthy.",
        _ranks(index),
        _levels(index),
    )


def bounds_section(index: AuditIndex) -> Section | None:
    arms = index.compared(index.described)
    bounds = arm_table(
        index,
        "bounds",
        "Reconstruction residuals and the bounds that they imply",
        "The residual ε is relative to the step's norm; the reference models never reconstruct a "
        "two-step pair in training. The cap is the bound (3ε or 2ε) as an error on the decoded "
        "transition. Holds is the share of test triples within it, and used the median share of it "
        "that they take up.",
        arms,
        [
            Column(("Residual ε", "1 step"), "residual_one_step", percent),
            Column(("Residual ε", "2 steps"), "residual_two_step", percent),
            *(
                column
                for error in ERRORS
                for column in (
                    Column((error.capitalize(), "cap"), f"{error}_cap"),
                    Column((error.capitalize(), "holds"), f"{error}_bound_holds", percent),
                    Column((error.capitalize(), "used"), f"{error}_bound_used", percent),
                )
            ),
        ],
    )
    decoder = arm_table(
        index,
        "decoder",
        "The linear decoder and the bounds on the code",
        "These bounds divide 3ε and 2ε by the decoder's least singular value, so they exist only "
        "at full column rank, and are weak where the condition number is large.",
        arms,
        [
            Column(("Decoder", "rank"), "decoder_rank"),
            Column(("Decoder", "least singular"), "decoder_least_singular_value"),
            Column(("Decoder", "condition"), "decoder_condition"),
            *(
                Column((error.capitalize(), part), f"{error}_code_bound_{part}", percent)
                for error in ERRORS
                for part in ("holds", "used")
            ),
        ],
    )
    coordinates = arm_table(
        index,
        "coordinates",
        "The errors in other coordinates",
        "On the code z, on its decoded transition, and the largest relative change under five "
        "random maps z → Az of condition number 10, which a linear decoder can undo.",
        [entry for entry in arms if entry[2].runs("additivity_decoded")],
        [
            column
            for error in ERRORS
            for column in (
                Column((error.capitalize(), "z"), error),
                Column((error.capitalize(), "dec(z)"), f"{error}_decoded"),
                Column(
                    (error.capitalize(), "z → Az"),
                    f"{error}_reparameterised_change",
                    percent,
                    "real",
                ),
            )
        ],
    )
    return section(
        "What reconstruction alone implies",
        "A model that reconstructs each pair to within ε satisfies both identities to within 3ε "
        "and 2ε, whatever the order of the frames (the paper's Proposition 1). A small cap means "
        "that reconstruction by itself forces a small error. A large cap means that it explains "
        "nothing.",
        bounds,
        decoder,
        coordinates,
    )
