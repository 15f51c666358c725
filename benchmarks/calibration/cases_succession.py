"""Cases of ``succession``."""

from __future__ import annotations

from lamaudit.questions.question import UNTRAINED, ArmKey

from .case import Case, Model, Truth
from .models import difference, forward_residual, named, with_noise
from .worlds import AS_RECORDED, CONTROLLED, PERMUTED, PLANTED_TURN, RANDOM_WALK


def arms(real: Model, destroyed: Model, objective: str = "algebra") -> dict[ArmKey, Model]:
    return {UNTRAINED: difference, (objective, "real"): real, (objective, "destroyed"): destroyed}


SLIGHT_NOISE = named(lambda training: with_noise(training, 0.1), "slight noise")
HEAVY_NOISE = named(lambda training: with_noise(training, 2.0), "heavy noise")
FITTED = arms(forward_residual, forward_residual)
FITTED_WITHOUT_LOSS = arms(forward_residual, forward_residual, "unconstrained")
NOTHING_LEARNED = {"succession": Truth(("learned",))}
LEARNED = {"succession": Truth(("not-learned",), "learned")}

CASES = (
    Case("Frames permuted; a fitted model", PERMUTED, FITTED, NOTHING_LEARNED),
    Case(
        "Frames permuted; a fitted model with no algebraic loss",
        PERMUTED,
        FITTED_WITHOUT_LOSS,
        NOTHING_LEARNED,
    ),
    Case(
        "Frames permuted; the verdict on direction",
        PERMUTED,
        FITTED,
        {"succession": Truth(("learned",), part="direction")},
    ),
    Case(
        "Training only adds noise, and more on wrong pairs",
        AS_RECORDED,
        arms(SLIGHT_NOISE, HEAVY_NOISE),
        NOTHING_LEARNED,
    ),
    Case(
        "A data-blind code; the retrained model is spoiled",
        AS_RECORDED,
        arms(difference, HEAVY_NOISE),
        NOTHING_LEARNED,
    ),
    Case("A random walk; a fitted model", RANDOM_WALK, FITTED, NOTHING_LEARNED),
    Case("Planted dynamics; no algebraic loss", PLANTED_TURN, FITTED_WITHOUT_LOSS, LEARNED, 30),
    Case("Controlled dynamics", CONTROLLED, FITTED, LEARNED, 30),
)
