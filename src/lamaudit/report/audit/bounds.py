"""Proposition 1 on the trained models."""

from __future__ import annotations

from lamaudit.core.formatting import percent
from lamaudit.report.audit.index import Index
from lamaudit.report.audit.layout import ERRORS, Column, arm_table, section
from lamaudit.report.exhibits import Section


def bounds_section(index: Index) -> Section | None:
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
