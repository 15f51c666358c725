"""Numbers and lists as they are shown in tables and sentences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from lamaudit.core.terminal.progress import printable

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
TIMES = "\N{MULTIPLICATION SIGN}"

Format = Callable[[float | None], str]


def _shown(value: float | None, spec: str, unit: str = "") -> str:
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "\N{INFINITY}" if value > 0 else MINUS + "\N{INFINITY}"
    text = format(value, spec)
    if float(text.replace(",", "")) == 0:
        text = text.lstrip("+-")
    return (MINUS + text[1:] if text.startswith("-") else text) + unit


def number(value: float | None) -> str:
    """Three significant digits, so that a small error is never shown as zero."""
    if not value or not math.isfinite(value):
        return _shown(value, ".0f")
    power = math.floor(math.log10(abs(float(f"{value:.2e}"))))
    return _shown(value, f",.{max(0, 2 - power)}f" if -4 <= power < 6 else ".1e")


def decimals(value: float | None) -> str:
    """Three decimals, for rates, correlations and R-squared."""
    return _shown(value, ".3f")


def two_decimals(value: float | None) -> str:
    """Two decimals, for correlations whose intervals are wide."""
    return _shown(value, ".2f")


def signed(value: float | None) -> str:
    """Three decimals and a sign, for differences."""
    return _shown(value, "+.3f")


def count(value: float | None) -> str:
    """A whole number."""
    return _shown(value, ",.0f")


def fold(value: float | None) -> str:
    """A ratio, followed by a multiplication sign."""
    text = number(value)
    return text if text == MISSING else text + TIMES


def percent(value: float | None) -> str:
    """A share from 0 to 1, in percent."""
    return _shown(None if value is None else 100 * value, ".1f", "%")


def whole_percent(value: float | None) -> str:
    """The same without a decimal."""
    return _shown(None if value is None else 100 * value, ".0f", "%")


def change(value: float | None) -> str:
    """A relative change, in whole percent with its sign."""
    return _shown(None if value is None else 100 * value, "+,.0f", "%")


def span(interval: Sequence[float] | None, shown: Format = number) -> str:
    """The two ends of an interval or range."""
    if interval is None or all(math.isnan(end) for end in interval):
        return MISSING
    return f"{shown(interval[0])} to {shown(interval[1])}"


def size_in_bytes(amount: float) -> str:
    """Such as ``3.7 GB``, or ``0.2 MB``."""
    return f"{amount / 1e9:,.1f} GB" if amount >= 1e9 else f"{max(amount / 1e6, 0.1):.1f} MB"


def counted(amount: int, noun: str) -> str:
    """Such as ``1 seed`` and ``6 seeds``."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def one_line(text: str) -> str:
    """The text on one line, with control characters spelled out so that none can act."""
    return printable(" ".join(text.split()))
