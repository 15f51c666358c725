"""Cases of ``action``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.questions.question import BASELINE, ArmKey
from lamaudit.stats import FULL_SEEDS

from .case import Case, Encoder, Model, Training, Truth
from .models import CODE_WIDTH, difference, named
from .worlds import AS_RECORDED, RESCALED_ACTION

# Given the source, a planted step has the variance 0.36 of 0.4. This noise hides 0.02 of the 0.4.
NOISE_AT_MARGIN = (1 / 0.008 - 1 / 0.36) ** -0.5


def leaking(step: Model) -> Model:
    """Add the source to a code, at a size from 1e-6 to 100 that each repetition draws."""

    def model(training: Training) -> Encoder:
        size = 10 ** random_stream("leak", training.seed // FULL_SEEDS).uniform(-6, 2)
        encode, pose = step(training), size * training.features
        return lambda source, target: np.hstack([encode(source, target), pose[source]])

    return named(model, f"leaking {step.__name__}")


def padded(training: Training) -> Encoder:
    """The code of ``difference``, made three times as wide with noise."""
    encode, rng = difference(training), training.rng
    return lambda source, target: np.hstack(
        [encode(source, target), rng.standard_normal((len(source), 2 * CODE_WIDTH))]
    )


def planted(columns: Sequence[int], noise: float = 0.0) -> Model:
    """The step of some of the planted coordinates."""

    def model(training: Training) -> Encoder:
        q, rng = training.features[:, columns], training.rng
        return lambda a, b: q[b] - q[a] + rng.normal(0, noise, q[a].shape)

    return named(model, f"planted {columns} {noise}")


def arms(unconstrained: Model, constrained: Model) -> dict[ArmKey, Model]:
    return {BASELINE: unconstrained, ("algebra", "real"): constrained}


NO_CHANGE = {"action": Truth(("lowers", "raises"))}
LARGEST, THE_OTHERS, WHOLE = planted([0]), planted([1, 2, 3]), planted([0, 1, 2, 3])

CASES = (
    Case(
        "The same step; the unconstrained code leaks the pose",
        AS_RECORDED,
        arms(leaking(difference), difference),
        NO_CHANGE,
    ),
    Case(
        "The same step; the unconstrained code is three times as wide",
        AS_RECORDED,
        arms(padded, difference),
        NO_CHANGE,
    ),
    Case(
        "A planted action; the loss costs exactly the margin",
        RESCALED_ACTION,
        arms(WHOLE, planted([0, 1, 2, 3], NOISE_AT_MARGIN)),
        {"action": Truth(("level", "raises"))},
    ),
    Case(
        "A planted action; the loss trades its largest dimension, and the pose, for three others",
        RESCALED_ACTION,
        arms(leaking(LARGEST), THE_OTHERS),
        {"action": Truth(("lowers", "level"), "raises")},
        repetitions=50,
    ),
    Case(
        "A planted action; the loss drops a dimension",
        RESCALED_ACTION,
        arms(WHOLE, THE_OTHERS),
        {"action": Truth(("raises", "level"), "lowers")},
        repetitions=50,
    ),
)
