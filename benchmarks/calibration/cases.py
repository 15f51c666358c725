"""Every case of the calibration. The cases of a question, or of a few, have a file of their own."""

from __future__ import annotations

from . import (
    cases_action,
    cases_algebra,
    cases_codes,
    cases_hard,
    cases_succession,
    cases_thresholds,
)

CASES = (
    *cases_algebra.CASES,
    *cases_succession.CASES,
    *cases_action.CASES,
    *cases_codes.CASES,
    *cases_hard.CASES,
    *cases_thresholds.CASES,
)
