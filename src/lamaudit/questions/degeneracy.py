"""What is wrong with a code, and what a degenerate code does to the findings that rest on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lamaudit.core.formatting import number, percent
from lamaudit.core.index import Arm
from lamaudit.core.notices import WARNINGS, Severity
from lamaudit.core.results import Finding, Role, ScoredCell
from lamaudit.measures.algebra.errors import CLAMP, Residuals
from lamaudit.measures.content.action_content import ACTION_GAIN
from lamaudit.measures.content.collapse import ACTION_SHARE
from lamaudit.measures.content.motion import MOTION_GAIN, MOTION_SHARE
from lamaudit.questions.question import ON_WRONG_PAIRS, Evidence, Question, worded

COLLAPSED_RANK = 4.0
# Collapsed reference models on robot video reach 0.45, and a true displacement 0.83 or more.
_LEAST_ACTION_SHARE = 2 / 3
_MOST_RESIDUAL = 0.25
_OF_THE_ACTION, _OF_THE_MOTION = (ACTION_SHARE, ACTION_GAIN), (MOTION_SHARE, MOTION_GAIN)

LOW_RANK = "low-rank-code"
"""The warning for a code of few directions, where nothing tells collapse from a small action."""


def _few_directions(cell: ScoredCell, features: ScoredCell | None, part: str) -> str | None:
    """In words, a rank that is low, and under half of what the width and the features allow.

    That is no fault in a code that is mostly the action, or that gives most of it together with
    the scene. Without actions, the motion stands in.
    """
    rank, width = cell.value(f"{part}_effective_rank"), cell.value(f"{part}_width")
    cause, share, gain = "a linear function of the action", *map(cell.value, _OF_THE_ACTION)
    if share is None:
        cause, share, gain = "the motion", *map(cell.value, _OF_THE_MOTION)
    if rank is None or width is None or max(share or 0, gain or 0) >= _LEAST_ACTION_SHARE:
        return None
    offered = features.value(f"{part}_effective_rank") if features else None
    if rank >= min(COLLAPSED_RANK, width / 2, (offered or width) / 2):
        return None
    told = f"the {part} varies in {number(rank)} of {width:.0f} directions (effective rank)"
    if share is None:
        return told
    return f"{told}, and {cause} explains only {percent(share)} of the code"


def _decodes_a_rich_step(cell: ScoredCell) -> bool:
    """Whether the model's decoder shows that the code's quiet directions are in use too."""
    rank, residual = cell.value("step_effective_rank"), cell.value("residual_one_step", "real")
    return (rank or 0) >= 2 * COLLAPSED_RANK and residual is not None and residual <= _MOST_RESIDUAL


def _zero_share(cell: ScoredCell) -> float:
    """The share of zero codes on real pairs or, if it is larger, on the pairing trained on."""
    on_real = cell.value("code_zero_share") or 0
    items = cell.scores.items.get(f"reversibility.{cell.key.trained_on}")
    if items is None:
        return on_real
    return max(on_real, float((Residuals(*items).normaliser <= CLAMP).mean()))


def faults(cell: ScoredCell, features: ScoredCell | None) -> dict[str, str]:
    """What is wrong with one cell's code or state, in words, by warning code."""
    found = {"state-collapse": _few_directions(cell, features, "state")}
    zero, offset = _zero_share(cell), cell.value("code_offset_share") or 0
    if zero >= 0.25:
        found["zero-code"] = f"{percent(zero)} of the codes are zero"
    elif cell.value("code_effective_rank") == 0:
        found["constant-code"] = "the code is constant"
    elif offset >= 0.99:
        found["constant-code"] = (
            "the code is nearly constant, since an offset holds 99% or more of its energy. If what "
            "varies is meant to be small, subtract the mean code"
        )
    else:
        low_rank = _few_directions(cell, features, "code")
        can_tell = any(cell.value(share) is not None for share in (ACTION_SHARE, MOTION_SHARE))
        if low_rank and _decodes_a_rich_step(cell):
            found["few-large-directions"] = (
                f"the code's variance lies in {number(cell.value('code_effective_rank'))} "
                "directions (effective rank), though it decodes a change of state in "
                f"{number(cell.value('step_effective_rank'))}"
            )
        else:
            found["code-collapse" if can_tell or found["state-collapse"] else LOW_RANK] = low_rank
        if offset >= 0.5:
            found["code-offset"] = f"{percent(offset)} of the code's energy is a constant offset"
    if (usage := cell.value("code_usage")) is not None and usage < 0.5:
        found["low-code-usage"] = f"{percent(usage)} of the codebook is in use"
    tiny = cell.value("tiny_normaliser_share", cell.key.trained_on or "real") or 0
    if tiny > 0.1 and "zero-code" not in found:
        found["tiny-normalisers"] = f"{percent(tiny)} of triples have a tiny code from a to c"
    return {code: text for code, text in found.items() if text}


def with_cells(fault: str, cells: Sequence[ScoredCell]) -> str:
    """The first cell's fault, followed by the training runs that have a fault of its kind."""
    seeds: dict[str, dict[str, None]] = defaultdict(dict)
    for key in (cell.key for cell in cells if cell.key.role is not Role.GIVEN):
        pairing = ON_WRONG_PAIRS if key.trained_on == "destroyed" else "trained on real pairs"
        seeds[", ".join(filter(None, (key.objective, key.variant, pairing)))][key.seed] = None
    runs = [f"{arm}, seed{'s' * (len(of) > 1)} {', '.join(of)}" for arm, of in seeds.items()]
    if not runs:
        variants = [one for one in dict.fromkeys(cell.key.variant for cell in cells) if one]
        if len(variants) > 1:
            return f"{fault}. That is for the first of these: {'; '.join(variants)}"
        return ", for ".join([fault, *variants])
    return (
        f"{fault}. {'That is for the first of these runs' if len(cells) > 1 else 'The run'}: "
        + ("; ".join(runs))
    )


@dataclass(frozen=True)
class Degeneracy:
    """The worst fault among some cells.

    Attributes:
        brief: The fault in a few words.
        caveat: Sentences with its numbers, and the cells that have it.
        is_empty: Whether the code is constant or mostly zero, and so carries next to nothing.
        is_shown: False for a code of few directions, which may have collapsed or be the action.
    """

    brief: str
    caveat: str
    is_empty: bool
    is_shown: bool

    def mark(self, finding: Finding, question: Question) -> Finding:
        """The finding with the fault in its headline; withdrawn, if it needs a code.

        A doubt about the rank is kept out of a finding that holds for a code of any rank.
        """
        details = {**finding.details, "degenerate" if self.is_shown else "low_rank": self.caveat}
        if not (self.is_shown or question.needs_a_code):
            return replace(finding, details=details)
        if self.is_empty and question.needs_a_code and finding.verdict != "not-tested":
            return replace(
                finding,
                verdict="unresolved",
                **worded(f"There is no answer, because {self.brief}.", self.caveat),
                note="More seeds or recordings would not help: mend the training first.",
                details=details,
            )
        answer = finding.headline or finding.summary
        headline = f"{answer.removesuffix('.')}; but {self.brief}."
        rest = finding.summary[len(answer) :].strip()
        return replace(finding, **worded(headline, rest, self.caveat), details=details)


def _is_empty(code: str, cell: ScoredCell) -> bool:
    mostly_zero = _zero_share(cell) >= 0.5
    return code == "constant-code" or (code == "zero-code" and mostly_zero)


def degeneracy(evidence: Evidence, *arms: Arm) -> Degeneracy | None:
    """The worst fault in these arms that makes a code degenerate, or else ``LOW_RANK``."""
    found = [(cell, faults(cell, evidence.features)) for arm in arms for cell in arm.every_cell()]
    for code, (severity, brief) in WARNINGS.items():
        cases = {cell: each[code] for cell, each in found if code in each}
        is_shown = severity is Severity.DEGENERATE
        if cases and (is_shown or code == LOW_RANK):
            where = with_cells(next(iter(cases.values())), list(cases))
            is_everywhere = len(cases) == len(found)
            return Degeneracy(
                brief if is_everywhere else f"{brief} in {len(cases)} of {len(found)} runs",
                f"This rests on a degenerate code: {where}."
                if is_shown
                else f"It takes actions to tell a collapsed code from a small action: {where}.",
                any(_is_empty(code, cell) for cell in cases),
                is_shown,
            )
    return None
