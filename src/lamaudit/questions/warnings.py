"""Warnings about the models, the swap and the data, from their scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lamaudit.core.formatting import counted, decimals, number, percent
from lamaudit.core.index import ModelKey
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role, ScoredCell
from lamaudit.measures.content.probes import PROBE_UNITS
from lamaudit.measures.reduction import WIDEST
from lamaudit.measures.references import DIFFERENCE, SWAP
from lamaudit.pairing.context import Timeline
from lamaudit.questions.degeneracy import LOW_RANK, faults, with_cells
from lamaudit.questions.question import Evidence
from lamaudit.questions.thresholds import baseline_name

FEW_TEST_RECORDINGS = 5
_MEANINGS = {
    "state-collapse": "A collapsed state makes reconstruction look excellent, and can lose action "
    "content; compare with a fixed state.",
    "code-collapse": "The errors then describe one or two directions.",
    LOW_RANK: "A collapsed code has so few, and so has an action of two or three dimensions. "
    "Actions or labels would tell which this is, and in `lamaudit score` so would frames.",
    "few-large-directions": "The code has not collapsed, but its errors mostly describe those few "
    "directions.",
    "zero-code": "A zero code scores a perfect 0 while carrying nothing.",
    "constant-code": "A constant code scores exactly 1 and 2, whatever the data.",
    "code-offset": "An offset alone pushes the errors toward 1 and 2; read the centred errors.",
    "low-code-usage": "The errors of a code with few entries mostly reflect its coarseness.",
    "tiny-normalisers": "The error divides by that code's norm, so means diverge; read medians.",
}
_HOW_CODES_WERE_READ = {
    "code_is_tokens": Notice(
        "token-code",
        "the code holds whole numbers, so it is measured as tokens: one-hot, with a column for "
        "each entry in use. Its algebraic errors then say little. For those, return the "
        "codebook's rows, and the indices as `ids`. If the numbers are quantities, return them as "
        "floats that are centred on zero.",
    ),
    "code_is_nondeterministic": Notice(
        "nondeterministic-code",
        "the code is random or depends on its batch, and --allow-nondeterministic took it as it "
        "is. That noise lowers what the probes read, and raises the algebraic errors.",
    ),
    "frame_stack": Notice(
        "stacked-frames",
        "each end of a pair is a stack of consecutive frames, in the recording's own order for a "
        "reversed pair too. A stack shows motion, and two stacks that overlap show which came "
        "first. So succession is easier than from single frames, and leakage is measured at "
        "the source alone.",
    ),
}


def _reading_warnings(evidence: Evidence) -> Iterator[Notice]:
    for arm in evidence.index.with_role(Role.TRAINED, Role.GIVEN):
        for measure, notice in _HOW_CODES_WERE_READ.items():
            if any(cell.value(measure) for cell in arm.every_cell()):
                yield Notice(notice.code, f"For {evidence.model_name(arm.model)}: {notice.message}")


def _model_warnings(evidence: Evidence) -> Iterator[Notice]:
    """For each model, one warning for each kind of fault among its trained cells."""
    affected: dict[tuple[ModelKey, str], list[tuple[ScoredCell, str]]] = defaultdict(list)
    for arm in evidence.index.with_role(Role.TRAINED, Role.GIVEN):
        for cell in arm.every_cell():
            for code, text in faults(cell, evidence.features).items():
                affected[arm.model, code].append((cell, text))
    for (model, code), cases in affected.items():
        where = with_cells(cases[0][1], [cell for cell, _ in cases])
        yield Notice(code, f"For {evidence.model_name(model)}: {where}. {_MEANINGS[code]}")


def _width_warnings(evidence: Evidence) -> Iterator[Notice]:
    for part, code in (("code", "wide-code"), ("state", "wide-state")):
        rows = (row for cell in evidence.cells for row in cell.scores.rows)
        width = max((row.value for row in rows if row.measure == f"{part}_width"), default=0)
        if width > WIDEST:
            yield Notice(
                code,
                f"A {part} has {width:,.0f} numbers, so all that reads it but the algebraic errors "
                f"reads a fixed random projection to {WIDEST:,}. That keeps distances to about "
                "1%, and can hide a few quiet dimensions among many loud ones. The algebraic "
                "errors are exact.",
            )


def _context_warnings(name: str, evidence: Evidence) -> Iterator[Notice]:
    if not any(cell.value("context_frames") for cell in evidence.cells):
        return
    yield Notice(
        "context",
        "A model with context gets the frames before the source, one gap apart; for a reversed "
        "pair, those after it. So its direction score is that of the whole clip, its adjacency "
        "score uses only impostors that are later than the source, and what its code carries of "
        "the earlier frames counts as leakage.",
    )
    if (uneven := Timeline(evidence.pairings.dataset).uneven_share()) > 0.1:
        yield Notice(
            "uneven-context",
            f"In {name}, {percent(uneven)} of transitions have no state one gap before their "
            "source, so the nearest earlier one is their context. Back-to-back windows, or a "
            "--stride that divides the gap, give the spacing that a model expects.",
        )


def _swap_warnings(name: str, swaps: Sequence[ScoredCell]) -> Iterator[Notice]:
    def swap_mean(measure: str) -> float:
        return float(np.mean([cell.value(measure, "destroyed") or 0 for cell in swaps]))

    if (nearer := swap_mean("nearer_is_true_share")) > 0.65:
        ratio = number(swap_mean("swap_magnitude_ratio"))
        yield Notice(
            "distance-cue",
            f"In {name}, picking the nearer state finds the true successor {percent(nearer)} of "
            f"the time, and the median impostor step is {ratio} times the true one. "
            "The wrong pairs differ from the real ones in step size as well as in order.",
        )
    if (edges := swap_mean("real_edge_share_any")) > 0.2:
        yield Notice(
            "real-edges",
            f"In {name}, under the {swaps[0].key.triple_rule} rule, {percent(edges)} of destroyed "
            "triples keep a side that is a true successor pair, forward or reversed. The "
            "destruction is partial.",
        )


def _pose_warnings(name: str, difference: ScoredCell) -> Iterator[Notice]:
    for probe, unit in PROBE_UNITS.items():
        source, step = difference.value(f"{probe}_source"), difference.value(f"{probe}_code")
        if source is not None and step is not None and source > max(step, 0.1):
            yield Notice(
                "probe-reads-pose",
                f"In {name}, the source frame alone gives a probe {unit} of {decimals(source)}, "
                f"above the {decimals(step)} of {baseline_name(difference)}. A code can score by "
                "carrying pose: read its gain over the source.",
            )


def _data_warnings(name: str, evidence: Evidence) -> Iterator[Notice]:
    pairings, dataset = evidence.pairings, evidence.pairings.dataset
    if (groups := len(np.unique(dataset.group[pairings.starts("test")]))) < FEW_TEST_RECORDINGS:
        yield Notice(
            "few-test-recordings",
            f"{name} has {counted(groups, 'independent test recording')}, so the intervals "
            "over recordings are wide and rough.",
        )
    if dropped := pairings.dropped():
        listed = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        yield Notice("dropped", f"Left out of every arm on {name}: {listed}.")
    if dataset.label is not None and (unlabelled := int((dataset.label == "").sum())):
        yield Notice(
            "unlabelled",
            f"In {name}, {unlabelled:,} transitions have no label. A probe of labels leaves them "
            "out; anchoring to labels treats them as one more class.",
        )


def audit_warnings(name: str, evidence: Evidence) -> Iterator[Notice]:
    """Every warning of an audit on the data set called ``name``."""
    dataset = evidence.pairings.dataset
    yield from (Notice(each.code, f"{dataset.name}: {each.message}") for each in dataset.warnings)
    yield from _model_warnings(evidence)
    yield from dict.fromkeys(_reading_warnings(evidence))
    yield from _width_warnings(evidence)
    yield from _context_warnings(name, evidence)
    for arm in evidence.index.with_role(Role.REFERENCE):
        if arm.model.family == SWAP:
            yield from _swap_warnings(name, arm.every_cell())
    for difference in [cell for cell in evidence.hand_built if cell.key.family == DIFFERENCE][:1]:
        yield from _pose_warnings(name, difference)
    yield from _data_warnings(name, evidence)
