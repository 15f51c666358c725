"""What a measure is, and how an audit is told to take one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from lamaudit.core.arrays import Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings


class Measure(Protocol):
    """Built from the data alone, so that every model is asked about the same pairs.

    It may also have ``on_features() -> Scores``: what the frozen features give with no model.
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
