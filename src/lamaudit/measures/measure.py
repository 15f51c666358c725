"""What a measure is, and how an audit is told to take one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.pairing.pairings import Pairings

T = TypeVar("T")
_BUILT: WeakKeyDictionary[Pairings, dict[object, Any]] = WeakKeyDictionary()


class Measure(Protocol):
    """Built from the data alone, so that every model is asked about the same pairs.

    It may also have ``on_features() -> Scores``: what the frozen features give with no model. And
    it may have ``fit_shared()``, which makes ahead of time the fits that no model changes.
    """

    def pairs(self) -> Indices:
        """The (P, 2) state pairs whose codes it needs."""

    def score(self, codes: Codes) -> Scores:
        """Its numbers; none, where the model lacks something that it needs."""


@dataclass(frozen=True)
class MeasureSpec:
    """A measure's name, and how to build it for a data set.

    Attributes:
        settings: The scoring settings that change its numbers. They enter the hash of the scores.
        every_level: Take it on every code level of a model, and not on the first alone.
        applies: Whether a model offers what it needs, such as a decoder.
    """

    name: str
    build: Callable[[Samples, ScoringSettings], Measure]
    settings: tuple[str, ...] = ()
    every_level: bool = False
    applies: Callable[[Codes], bool] = lambda codes: True


def once_per_data(build: Callable[[Samples], T], samples: Samples) -> T:
    """``build(samples)``, shared by every measure, model and realisation while the data lives.

    What is built may depend on the real transitions alone, and must not hold ``samples``.
    """
    built, key = (
        _BUILT.setdefault(samples.pairings, {}),
        (build, samples.limit, samples.probe_limit),
    )
    if key not in built:
        built[key] = build(samples)
    shared: T = built[key]
    return shared


def add_ratio(scores: Scores, name: str, by_split: Mapping[str, Floats]) -> None:
    """Add a number that is a ratio of sums over pairs, given as (2, n) items for each split.

    The test split gives the row, and the items ``name``; another gives the items ``name.split``.
    A ratio of nothing to nothing is 0.
    """
    for split, items in by_split.items():
        scores.items[name if split == "test" else f"{name}.{split}"] = items
    top, bottom = by_split["test"].sum(axis=1)
    scores.add(name, top / bottom if bottom > 0 else 0.0)


def add_fitted(
    scores: Scores, name: str, by_split: Mapping[str, Floats], missed: float = 0.0
) -> None:
    """As ``add_ratio``, for a number that depends on a fit, with what that adds to its error.

    The items ``name.fit`` are independent parts of that standard error. The first is half of
    ``missed``, and the others are how far each fit's own test value is from the mean of them.

    Args:
        by_split: (1 + fits, 2, n) the items of the number, and then those of each fit by itself.
        missed: How much of the number a fit on so many pairs could have failed to find.
    """
    add_ratio(scores, name, {split: items[0] for split, items in by_split.items()})
    top, bottom = by_split["test"][1:].sum(axis=2).T
    values = top / np.where(bottom > 0, bottom, np.inf)
    spread = (values - values.mean()) / np.sqrt(len(values) * (len(values) - 1) or 1)
    scores.items[f"{name}.fit"] = np.append(missed / 2, spread)
