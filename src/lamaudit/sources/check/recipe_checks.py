"""Slips in a recipe, which show when it is trained several times for a few steps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.sources.check.checks import Check, checked, model_checks
from lamaudit.sources.check.trial_data import Trial
from lamaudit.sources.encoding import PairEncoder, weights_of
from lamaudit.sources.recipe.function import UserRecipe

TRIAL_STEPS = 5
_ROUNDING, _SHARE_OF_TRAINING, _ABOVE_NOISE = 1e-5, 0.1, 2
_IGNORES_OBJECTIVE = (
    "The model stays the same when the objective changes. If it has no algebraic loss, say so: "
    "remove the `objective` parameter, or run with --objectives unconstrained. If it should have "
    "one, add lamaudit.constraint_loss to your loss."
)
_NOT_SEEDED = (
    "The same seed gives another model, so the checks that compare runs were left out. Build the "
    "model inside the recipe, and seed every generator of your own."
)
_CANNOT_TELL = (
    "The same seed gives another model, which a GPU's own nondeterminism may explain. The checks "
    "that compare runs were left out; --device cpu has them."
)


class _Outcome(NamedTuple):
    """What one training gave."""

    weights: Sequence[Array]
    codes: Sequence[Array]

    def distances(self, other: _Outcome) -> Floats:
        """(2,) the mean absolute difference of the weights and of the codes, over their size."""
        return np.array([_distance(*parts) for parts in zip(self, other, strict=True)])


def _distance(one: Sequence[Array], other: Sequence[Array]) -> float:
    if [part.shape for part in one] != [part.shape for part in other]:
        return math.inf
    apart = size = 0.0
    for parts in zip(one, other, strict=True):
        first, second = (np.nan_to_num(part.astype(float), posinf=0, neginf=0) for part in parts)
        apart, size = apart + np.abs(first - second).sum(), size + np.abs(first).sum()
    return apart / (size or 1)


def recipe_checks(
    recipe: UserRecipe, trial: Trial, own: Mapping[str, Any], objective: str, device: str
) -> Iterator[Check]:
    """The model's checks, and whether the data, objective, seed and steps each reach the model.

    Two trainings on a GPU need not agree bit for bit. So they may differ by a small share of what
    training changes, and any other change must exceed the difference between them.

    Args:
        own: The recipe's own arguments.
        objective: The one to train on; ``unconstrained`` if it has no algebraic loss.
    """
    from lamaudit.models.training_data import TrainingData

    options = recipe.options({"steps": TRIAL_STEPS}, own)

    def trained(
        pairing: str = "real", objective: str = objective, seed: int = 0, **changes: Any
    ) -> PairEncoder:
        data = TrainingData(trial.observations, trial.states[pairing], context=recipe.context)
        model = recipe.model(
            data, objective, seed, **{"options": options, **changes}, device=device
        )
        return PairEncoder(recipe.wrapped(model, device), trial.observations)

    def outcome(encoder: PairEncoder) -> _Outcome:
        codes = [np.asarray(level.values) for level in encoder(trial.pairs).values()]
        states = map(weights_of, encoder.model.modules)
        return _Outcome([part.copy() for state in states for part in state.values()], codes)

    first = trained()
    yield from (found := list(model_checks(first, trial)))
    if not all(check.passed for check in found if check.name == "finite"):
        return
    usual = outcome(first)
    noise = usual.distances(outcome(trained()))
    changes: dict[str, tuple[dict[str, Any], str]] = {
        "data": ({"pairing": "destroyed"}, "Train on `data`, and on nothing else."),
        "seed": ({"seed": 1, "global_seed": 0}, "Seed from it, as in torch.manual_seed(seed)."),
    }
    if (untrained := recipe.untrained(options)) is not None:
        changes["steps"] = ({"options": untrained}, "With steps=0, return the model untrained.")

    # Rounding can flip a quantiser's token, so the weights decide where they differ at all.
    part = 0 if noise[0] else 1
    if noise[part] > _ROUNDING:
        other = outcome(trained(**changes["seed" if untrained is None else "steps"][0]))
        if not noise[part] < _SHARE_OF_TRAINING * usual.distances(other)[part]:
            devices = {first.model.device, *(one.device for one in first.model.placements)}
            may_be_sound = devices != {"cpu"} and (
                untrained is None or not other.distances(outcome(trained(options=untrained)))[0]
            )
            message = _CANNOT_TELL if may_be_sound else _NOT_SEEDED
            yield Check("reproducible", may_be_sound, message, is_note=may_be_sound)
            return
    nearly = ", up to rounding" if noise.any() else ""
    yield Check("reproducible", True, f"The same seed gives the same model{nearly}.")

    def changes_with(**change: Any) -> bool:
        return bool((usual.distances(outcome(trained(**change))) > _ABOVE_NOISE * noise).any())

    if objective != "unconstrained":
        ignored = not changes_with(objective="unconstrained")
        message = _IGNORES_OBJECTIVE if ignored else "The model changes with the objective."
        yield Check("uses-objective", True, message, is_note=ignored)
    for name, (change, remedy) in changes.items():
        yield checked(
            f"uses-{name}",
            changes_with(**change),
            f"The model changes with the {name}.",
            f"The model stays the same when the {name} changes. {remedy}",
        )
