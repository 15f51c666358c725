"""The warnings that the scores give rise to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lamaudit.audit.baselines import SWAP
from lamaudit.audit.scoring import Scored
from lamaudit.core.formatting import counted, decimals, number, percent
from lamaudit.core.notices import Notice
from lamaudit.questions.action import PROBES
from lamaudit.questions.degeneracy import faults
from lamaudit.questions.subjects import Subject

FEW_TEST_RECORDINGS = 5

_MEANINGS = {
    "state-collapse": "A collapsed state makes reconstruction look excellent, and can lose action "
    "content; compare with a fixed state.",
    "code-collapse": "The errors then describe one or two directions.",
    "zero-code": "A zero code scores a perfect 0 while carrying nothing.",
    "constant-code": "A constant code scores exactly 1 and 2, whatever the data.",
    "code-offset": "An offset alone pushes the errors toward 1 and 2; read the centred errors.",
    "low-code-usage": "The errors of a code with few entries mostly reflect its coarseness.",
    "tiny-normalisers": "Eq. (1) divides by that norm, so means diverge; read the medians.",
}


def _cell_faults(cell: Scored, features: Scored | None) -> dict[str, str]:
    found = faults(cell, features)
    tiny = cell.value("tiny_normaliser_share", cell.key.trained_on or "real") or 0
    if tiny > 0.1 and "zero-code" not in found:
        found["tiny-normalisers"] = f"{percent(tiny)} of triples have a tiny |z_ac|"
    return found


def model_warnings(subject: Subject, features: Scored | None) -> Iterator[Notice]:
    """One warning for each kind of fault among a subject's trained cells."""
    cells = [
        cell
        for (objective, _, _), arm in subject.arms.items()
        for of_seed in arm.values()
        for cell in of_seed
        if objective != "untrained"
    ]
    affected: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for cell in cells:
        for code, text in _cell_faults(cell, features).items():
            affected[code].append((cell.key.objective, text))
    for code, cases in affected.items():
        where = f"For {subject.name}:"
        if len(cells) > 1:
            objectives = ", ".join(dict.fromkeys(objective for objective, _ in cases))
            where = (
                f"In {len(cases)} of {len(cells)} cells ({objectives}) of {subject.name}; in one,"
            )
        yield Notice(code, f"{where} {cases[0][1]}. {_MEANINGS[code]}")


def _swap_warnings(name: str, swaps: Sequence[Scored]) -> Iterator[Notice]:
    def swap_mean(measure: str) -> float:
        return float(np.mean([cell.value(measure, "destroyed") or 0 for cell in swaps] or [0]))

    if (nearer := swap_mean("nearer_is_true_share")) > 0.65:
        ratio = number(swap_mean("swap_magnitude_ratio"))
        yield Notice(
            "distance-cue",
            f"In {name}, picking the nearer state finds the true successor {percent(nearer)} of "
            f"the time, and the median impostor step is {ratio} times the true one. "
            "The destroyed arms differ in step size as well as in order.",
        )
    if (edges := swap_mean("real_edge_share_any")) > 0.2:
        yield Notice(
            "real-edges",
            f"In {name}, under the {swaps[0].key.triple_rule} rule, {percent(edges)} of destroyed "
            "triples keep a side that is a true successor pair, forward or reversed. The "
            "destruction is partial.",
        )


def data_warnings(
    name: str, scored: Sequence[Scored], features: Scored | None, test_groups: int
) -> Iterator[Notice]:
    """What weakens the control, the probe or the intervals on this data set."""
    swaps = [cell for cell in scored if cell.key.family == SWAP]
    for rule in dict.fromkeys(cell.key.triple_rule for cell in swaps):
        yield from _swap_warnings(name, [cell for cell in swaps if cell.key.triple_rule == rule])
    for probe, unit in PROBES.items() if features else ():
        assert features is not None
        source, step = features.value(f"{probe}_source"), features.value(f"{probe}_difference")
        if source is not None and step is not None and source > max(step, 0.1):
            yield Notice(
                "probe-reads-pose",
                f"In {name}, the source frame alone gives a probe {unit} of {decimals(source)}, "
                f"above the feature difference's {decimals(step)}. A code can score by carrying "
                "pose: read its gain over the source.",
            )
    if test_groups < FEW_TEST_RECORDINGS:
        yield Notice(
            "few-test-recordings",
            f"{name} has {counted(test_groups, 'independent test recording')}, so the intervals "
            "over recordings are wide and rough.",
        )
