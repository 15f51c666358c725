"""Numbers as people write them: decimal commas, grouped thousands, typographic signs."""

from __future__ import annotations

import math
import re

_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u2212\u2012\u2013\u2010\u2011"), "-"),
    **dict.fromkeys(map(ord, "\xa0\u2007\u2009\u202f"), " "),
}


def _pattern(decimal: str) -> re.Pattern[str]:
    other = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?) ?(?=[{decimal}]?\d)(?P<whole>{grouped}|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?"
    )


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The finite number that ``text`` spells with this decimal mark, or None."""
    # The apostrophe in front is a spreadsheet's mark for a number kept as text.
    plain = text.translate(_TYPOGRAPHY).strip().removeprefix("'")
    found = _PATTERNS[decimal].fullmatch(plain)
    if not found:
        return None
    whole = re.sub(r"\D", "", found["whole"])
    value = float(f"{found['sign']}0{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
    return value if math.isfinite(value) else None
