"""Codes and states whose errors mean little."""

from __future__ import annotations

from lamaudit.audit.scoring import Scored
from lamaudit.core.formatting import number, percent

COLLAPSED_RANK = 4.0
DEGENERATE = ("zero-code", "constant-code", "code-collapse")
"""The faults that keep a certificate from surviving."""


def _collapsed(cell: Scored, features: Scored | None, part: str) -> str | None:
    """Few directions, and under half of what its width and the input features would allow."""
    rank, width = cell.value(f"{part}_effective_rank"), cell.value(f"{part}_width")
    if rank is None or width is None:
        return None
    offered = features.value(f"{part}_effective_rank") if features else None
    if rank >= min(COLLAPSED_RANK, width / 2, (offered or width) / 2):
        return None
    return f"the {part}'s effective rank is {number(rank)} of {width:.0f}"


def faults(cell: Scored, features: Scored | None) -> dict[str, str]:
    """What is wrong with one cell's code or state, by warning code."""
    found = {"state-collapse": _collapsed(cell, features, "state")}
    zero, offset = cell.value("code_zero_share") or 0, cell.value("code_offset_share") or 0
    usage = cell.value("code_usage")
    if zero >= 0.25:
        found["zero-code"] = f"{percent(zero)} of the codes are zero"
    elif offset >= 0.99 or cell.value("code_effective_rank") == 0:
        found["constant-code"] = "the code is constant, or nearly so"
    else:
        found["code-collapse"] = _collapsed(cell, features, "code")
        if offset >= 0.5:
            found["code-offset"] = f"{percent(offset)} of the code's energy is a constant offset"
    if usage is not None and usage < 0.5:
        found["low-code-usage"] = f"{percent(usage)} of the codebook is in use"
    return {code: text for code, text in found.items() if text}
