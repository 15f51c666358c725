"""Cases of ``succession``."""

from __future__ import annotations

from lamaudit.questions.question import UNTRAINED, ArmKey

from .case import Case, Model, Truth
from .models import difference, forward_residual
from .worlds import CONTROLLED, PERMUTED


def arms(untrained: Model, real: Model, destroyed: Model | None = None) -> dict[ArmKey, Model]:
    return {
        UNTRAINED: untrained,
        ("unconstrained", "real"): real,
        ("unconstrained", "destroyed"): destroyed or real,
    }


NOTHING_TO_LEARN = {"succession": Truth(("learned",))}
LEARNED = {"succession": Truth(("not-learned",), "learned")}

CASES = (
    Case("Frames permuted", PERMUTED, arms(difference, forward_residual), NOTHING_TO_LEARN),
    Case("Controlled dynamics", CONTROLLED, arms(difference, forward_residual), LEARNED),
)
