"""The stored ranking of several trained models: the ``comparison`` of ``report.json``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict


class ComparedModel(TypedDict):
    """One row of a comparison. A number is None where the model has none.

    Attributes:
        key: The key columns of its findings; empty if it failed.
        step: The training step of a checkpoint, where it is known.
        standing: ``best``, ``tied``, ``better on test`` or ``worse``; or why it cannot be best:
            ``not above a constant``, ``degenerate``, ``copies the state``, ``not measured``,
            ``same codes`` or ``failed``. It is ``unresolved`` where the model could be best, but
            none is.
        interval: The 95% interval of ``test``, over recordings.
        difference: ``test`` minus the best model's.
        difference_interval: Its interval, at the comparison's ``confidence``.
        beside: Its test score on the comparison's ``beside`` measure.
        leakage: Its verdict on that question; empty if it was not asked.
        warnings: The codes of the warnings that say its code is degenerate, or its decoder faulty.
    """

    name: str
    family: str
    key: dict[str, str]
    step: int | None
    standing: str
    validation: float | None
    test: float | None
    interval: Sequence[float] | None
    difference: float | None
    difference_interval: Sequence[float] | None
    beside: float | None
    leakage: str
    warnings: list[str]


NoBest = Literal[
    "not-measured",
    "copies",
    "constant",
    "few-recordings",
    "seen-validation",
    "same-codes",
    "no-measure",
]


class Comparison(TypedDict):
    """Several trained models, ranked on one data set.

    Attributes:
        by: The measure, as ``results.csv`` names it; ``title`` is its name for readers.
        beside: The other of the two default measures, if one of them was chosen to rank.
        best: The best model on the validation recordings; None unless the test recordings show
            that it beats a constant code. ``why_none`` then says why.
        tied: The other models that could be best, and are not shown to be worse.
        constant: The test score that the best model had to beat, if it is one of this measure.
        confidence: That of each ``difference_interval``.
        note: Sentences to show with the pick: what its measure cannot tell or, where ``why_none``
            is ``no-measure``, what would decide. No model then has a number.
        others: The same on each further data set, encoder or gap.
    """

    by: str
    beside: str | None
    best: str | None
    why_none: NoBest | None
    tied: list[str]
    title: str
    higher_is_better: bool
    data: str
    constant: float | None
    confidence: float
    models: list[ComparedModel]
    note: str
    others: list[Comparison]


def every_comparison(*comparisons: Comparison | None) -> list[Comparison]:
    """These comparisons and their ``others``, in one list."""
    return [each for one in comparisons if one for each in (one, *one["others"])]


def joined_comparisons(comparisons: Sequence[Comparison]) -> Comparison | None:
    """The first comparison, with the rest as its ``others``."""
    alone: list[Comparison] = [{**one, "others": []} for one in comparisons]
    return {**alone[0], "others": alone[1:]} if alone else None
