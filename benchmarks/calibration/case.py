"""A calibration case: a world, closed-form models of it, and the verdicts that would be true."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.dataset import Dataset
from lamaudit.measures.codes import Codes
from lamaudit.questions.question import ArmKey

GIVEN: ArmKey = ("given", "")
"""The only arm of a model that came trained. It has one cell, where other arms have one a seed."""


@dataclass(frozen=True, eq=False)
class Training:
    """What a model may learn from.

    Attributes:
        features: (S, D) the features of every state.
        pairs: (N, 2) the source and target states of its training pairs, real or destroyed.
        seed: Shared by the arms of one seed, and by no two repetitions.
        rng: A stream of this cell's own, for noise that other cells do not share.
    """

    dataset: Dataset
    features: Floats
    pairs: Indices
    seed: int
    rng: np.random.Generator


Encoder = Callable[[Indices, Indices], Floats | Codes]
"""Gives the (P, ...) codes of P source and P target states."""

Model = Callable[[Training], Encoder]
"""Arms and cases that name the same model on the same pairing share its scored cells."""


@dataclass(frozen=True, eq=False)
class World:
    """Data with a truth planted or removed.

    Attributes:
        change: Plants or removes the truth in one repetition's data.
        simulate: Makes a data set from a seed. Without it, the world is built on each of the real
            data sets that the command is given.
        settings: The pairing and scoring settings that depart from the defaults.
        recordings: The fewest and the most recordings that a repetition draws, and then splits.
            By default it splits them all, and draws 80.
    """

    name: str
    change: Callable[[Dataset, np.random.Generator], Dataset] = lambda dataset, rng: dataset
    simulate: Callable[[int], Dataset] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    recordings: tuple[int, int] | None = None


@dataclass(frozen=True)
class Truth:
    """What is known about one question's answer.

    Attributes:
        false: The verdicts that would be wrong.
        expected: For a clear positive, the verdict that should be reached.
        part: Where it is about a second verdict in the finding's details, that one's name.
    """

    false: tuple[str, ...]
    expected: str | None = None
    part: str = ""


@dataclass(frozen=True, eq=False)
class Case:
    """One line of the calibration.

    Attributes:
        arms: The model of each arm, such as ``{GIVEN: model}``. The verdicts are about the
            objective of the last one.
        truths: The questions to ask, by name, each with its truth.
        data: The name of the only data set that it is about, if there is one.
    """

    name: str
    world: World
    arms: Mapping[ArmKey, Model]
    truths: Mapping[str, Truth]
    repetitions: int = 100
    data: str = ""
