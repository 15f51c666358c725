"""What can be told of checkpoints before they are ranked: their steps, and which are the same."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

from lamaudit.audit.scoring import CODES_HASH
from lamaudit.core.notices import Notice
from lamaudit.core.results import ScoredCell

_UNITS = {"": 1, "k": 10**3, "m": 10**6}
_NUMBER = (
    r"(?P<digits>\d{1,3}(?:(?:[_,]\d{3})*[_,]000)+|\d+(?:\.\d+)?(?:e\+?\d\d?)?)(?P<unit>[km]?)"
)
_STEPS = r"(?:global|train(?:ing)?)?(?:steps?|iters?|iterations?|updates?)"
_AFTER_ITS_WORD = re.compile(rf"(?<![a-z]){_STEPS}[-_= ]?{_NUMBER}(?![a-z\d]|\.\d)")
_BEFORE_ITS_WORD = re.compile(
    rf"(?:^|(?<=[-_/])){_NUMBER}[-_]?(?:steps|iters|iterations|updates)(?![a-z])"
)
_ALONE = re.compile(
    rf"(?:(?:\D*[-_./])?(?P<word>checkpoint|ckpt|model|lam|vae|weights|snapshot)[-_.]?|\D*/)?"
    rf"{_NUMBER}(?:[./]\D*)?"
)
_OF_SOMETHING_ELSE = re.compile(r"(?<![a-z])(?:time|frame|warmup|max|num|n|accum|decay|lr)[-_]$")
_MAY_GO_ON = re.compile(r"[_,]\d")
_DATES_FROM = 10**7


def _value(found: re.Match[str]) -> int | None:
    """The number; None for a fraction, or for what may be a part of a longer one, as in 1_5M."""
    digits, before, after = found["digits"], found.string[: found.start()], found.end()
    if len(digits) < 4 and not found["unit"] and _MAY_GO_ON.match(found.string, after):
        return None
    if found.re is _BEFORE_ITS_WORD and re.search(r"\d[-_]$", before):
        return None
    number = Decimal(re.sub("[_,]", "", digits)) * _UNITS[found["unit"]]
    is_fraction = not found["unit"] and re.fullmatch(r"\d+\.\d+", digits)  # Or 10.000 is 10,000.
    return None if is_fraction or number != int(number) else int(number)


def step_in_name(name: str) -> int | None:
    """The step in a checkpoint's name, such as ``epoch=1-step=500.ckpt`` or ``lam_400k.pt``.

    It is None wherever a number may be something else: an epoch, a seed, a size or a date.
    """
    name = name.lower()
    named = [
        _value(found)
        for pattern in (_AFTER_ITS_WORD, _BEFORE_ITS_WORD)
        for found in pattern.finditer(name)
        if not _OF_SOMETHING_ELSE.search(name[: found.start()])
    ]
    if named:
        return named[0] if len(set(named)) == 1 else None
    if (alone := _ALONE.fullmatch(name)) is None:
        return None
    may_be_a_size = alone["unit"] == "m" and alone["word"] not in ("checkpoint", "ckpt")
    step = None if may_be_a_size else _value(alone)
    return step if alone["unit"] or (step or 0) < _DATES_FROM else None


def with_same_codes(scored: Mapping[str, ScoredCell]) -> list[list[str]]:
    """The names of each group of models whose first code levels are equal on every pair."""
    groups = defaultdict(list)
    for name, cell in scored.items():
        if CODES_HASH in cell.scores.items:
            groups[cell.scores.items[CODES_HASH].tobytes()].append(name)
    return [names for names in groups.values() if len(names) > 1]


def same_codes_warnings(scored: Mapping[str, ScoredCell]) -> Iterator[Notice]:
    """A warning for each of those groups."""
    for *others, last in with_same_codes(scored):
        yield Notice(
            "identical-checkpoints",
            f"{', '.join(others)} and {last} give the very same codes, so they are not ranked "
            "against each other. Unless they are copies, their weights were not loaded: "
            "load_state_dict(..., strict=False) passes over keys with a prefix such as `module.` "
            "or `_orig_mod.`.",
        )
