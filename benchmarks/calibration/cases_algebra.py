"""Cases of ``constraint`` and ``certificate``."""

from __future__ import annotations

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.questions.question import BASELINE, ArmKey
from lamaudit.stats import FULL_SEEDS

from .case import Case, Encoder, Model, Training, Truth
from .models import named, projection, with_noise
from .worlds import AS_RECORDED, PERMUTED, PLANTED, PLANTED_ACTION


def bent(size: float) -> Model:
    """A step that is distorted by its source. It never reads its training pairs."""

    def model(training: Training) -> Encoder:
        states = training.features @ projection(training, "step")
        gain = 1 + size * np.tanh(training.features @ projection(training, "bend"))
        return lambda source, target: gain[source] * (states[target] - states[source])

    return named(model, f"bent {size}")


def uneven(name: str, sign: int = 0) -> Model:
    """A noisy step. The noise's size differs from run to run and, by ``sign``, between recordings.

    Over recordings and seeds, all of these models are equally good.
    """

    def model(training: Training) -> Encoder:
        dataset, rng = training.dataset, random_stream("recordings", training.seed // FULL_SEEDS)
        by_recording = sign * rng.normal(0, 0.15, len(dataset.recordings))
        size = 0.2 * np.exp(by_recording[dataset.state_recording] + training.rng.normal(0, 0.1))
        return with_noise(training, size)

    return named(model, name)


def needs_order(training: Training) -> Encoder:
    """A step that is as noisy as the planted coordinate is hard to predict in its pairs."""
    before, after = training.features[training.pairs.T, :PLANTED]
    return with_noise(training, 0.4 * (1 - np.sum(before * after) / np.sum(before**2)))


def arms(unconstrained: Model, real: Model, destroyed: Model | None = None) -> dict[ArmKey, Model]:
    twin = {("algebra", "destroyed"): destroyed} if destroyed else {}
    return {BASELINE: unconstrained, ("algebra", "real"): real, **twin}


NO_CHANGE = {"constraint": Truth(("lowers", "raises"))}
ORDINARY, STRONG_BEND, SLIGHT_BEND = uneven("ordinary"), bent(0.8), bent(0.2)

CASES = (
    Case(
        "The loss changes nothing; seeds and recordings both vary",
        AS_RECORDED,
        arms(uneven("one", 1), uneven("other", -1)),
        NO_CHANGE,
    ),
    Case(
        "Data-blind codes; the loss quarters the error",
        AS_RECORDED,
        arms(STRONG_BEND, SLIGHT_BEND, SLIGHT_BEND),
        {
            "constraint": Truth(("raises",), "lowers"),
            "certificate": Truth(("survives",), "refuted"),
        },
        repetitions=50,
    ),
    Case(
        "Data-blind codes; the loss gains less than wrong pairs cost",
        AS_RECORDED,
        arms(bent(0.28), SLIGHT_BEND, SLIGHT_BEND),
        {"certificate": Truth(("survives",))},
    ),
    Case(
        "Frames permuted; the retrained model equals the unconstrained one",
        PERMUTED,
        arms(ORDINARY, SLIGHT_BEND, uneven("retrained")),
        {"certificate": Truth(("survives", "refuted"))},
    ),
    Case(
        "Planted dynamics, which the low error needs",
        PLANTED_ACTION,
        arms(named(lambda t: with_noise(t, 0.15), "noise 0.15"), needs_order, needs_order),
        {"certificate": Truth(("refuted",), "survives")},
        repetitions=50,
    ),
)
