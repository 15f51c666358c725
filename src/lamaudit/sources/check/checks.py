"""Slips in a model or a recipe that would spoil an audit without stopping it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices, to_array
from lamaudit.core.hashing import digest
from lamaudit.models.protocol import context_of
from lamaudit.models.stored_codes import Levels, agree, select
from lamaudit.sources.check.trial_data import Trial
from lamaudit.sources.encoding import PairEncoder, device_of, weights_of
from lamaudit.sources.recipe.function import UserRecipe

TRIAL_STEPS = 5
_IGNORES_OBJECTIVE = (
    "The model stays the same when the objective changes. If it has no algebraic loss, say so: "
    "remove the `objective` parameter, or run with --objectives unconstrained. If it should have "
    "one, add lamaudit.constraint_loss to your loss."
)


@dataclass(frozen=True)
class Check:
    """One thing that was tried.

    Attributes:
        message: What was seen and, if it failed, what to do.
        is_note: It passed, but the message has advice that the user should read.
    """

    name: str
    passed: bool
    message: str
    is_note: bool = False


def _check(name: str, passed: bool, good: str, bad: str) -> Check:
    return Check(name, passed, good if passed else bad)


def _algebra(encoder: PairEncoder, levels: Levels) -> Check:
    own, codes = encoder.composition, np.array(next(iter(levels.values())).values, np.float64)
    results = own.compose(codes, codes[::-1].copy()), own.invert(codes)
    return _check(
        "composition",
        all(part.shape == codes.shape and np.isfinite(part).all() for part in results),
        f"Its composition is {own.name}.",
        f"compose and invert must return finite codes of the shape that they get, {codes.shape}.",
    )


def _reads_context(encoder: PairEncoder, pairs: Indices) -> Check:
    from lamaudit.models.encode import code_levels, evaluating, model_inputs

    model, inputs = encoder.model, encoder.observations
    observe = partial(inputs, device=encoder.device)
    source, target, context = model_inputs(model, observe, pairs, inputs.timeline)

    def outcome(frames: Any) -> str:
        levels = code_levels(model(source, target, frames), len(pairs))
        return digest([to_array(code) for code in levels.values()])

    with evaluating(model):
        own, other = outcome(context), outcome(context.roll(3, 0))
    return _check(
        "reads-context",
        own != other,
        f"The code depends on the context, which is shaped {tuple(context.shape[1:])}.",
        "The code stays the same under another context: the model ignores it, or its quantiser "
        "gives these inputs one code (try real ones with --data).",
    )


def _require_finite_on_stills(encoder: PairEncoder, stills: Indices) -> None:
    """An audit takes such codes as zero, but a training step or a policy would not."""
    from lamaudit.models.encode import code_levels, evaluating, model_inputs

    observe = partial(encoder.observations, device=encoder.device)
    inputs = model_inputs(encoder.model, observe, stills, encoder.observations.timeline)
    with evaluating(encoder.model):
        levels = code_levels(encoder.model(*inputs), len(stills))
    if not all(code.isfinite().all() for code in levels.values()):
        raise FloatingPointError("the model's codes hold NaN or infinity")


def _decoder(encoder: PairEncoder, pairs: Indices) -> Iterator[Check]:
    from lamaudit.models.encode import model_method, predictor

    found = encoder.responses(pairs[: len(pairs) // 2 * 2].reshape(2, -1, 2))
    if predictor(encoder.model):
        yield _check(
            "predict",
            bool(np.isfinite([found["own"], found["other"], found["cycle"]]).all()),
            "Its `predict` gives finite targets, so its own decoder is measured too.",
            "Its `predict` gives NaN or infinity, or targets that it cannot encode.",
        )
    elif callable(model_method(encoder.model, "predict")):
        message = "Its `predict` is not used, since the second parameter is not named `code`."
        yield Check("predict", True, message)


def model_checks(encoder: PairEncoder, trial: Trial) -> Iterator[Check]:
    """Shapes, NaN, randomness, dependence on the batch, and ignored inputs."""
    pairs = trial.pairs
    inputs = tuple(encoder.observations(pairs[:, 0]).shape[1:])
    try:
        levels = encoder(pairs, seed=0)
        # An idle robot gives identical frames, on which a normalised difference is 0 / 0.
        _require_finite_on_stills(encoder, pairs[:, [0, 0]])
    except FloatingPointError as error:
        yield Check("finite", False, f"On distinct or identical inputs, {error}. Guard divisions.")
        return
    shapes = ", ".join(f"{name} {codes.values.shape[1:]}".strip() for name, codes in levels.items())
    yield Check("shapes", True, f"Inputs shaped {inputs} give codes shaped {shapes}.")
    yield Check("finite", True, "The codes are finite.")
    yield _algebra(encoder, levels)
    yield from _decoder(encoder, pairs)
    steady = agree(levels, encoder(pairs, seed=1))
    yield _check(
        "deterministic",
        steady,
        "The same pairs give the same codes.",
        "The same pairs give other codes in evaluation mode. Turn off dropout and noise, and "
        "return the mean of a distribution.",
    )
    if not steady:
        return
    apart = [encoder(part) for part in (pairs[:1], pairs[1:3], pairs[3:][::-1])]
    yield _check(
        "batch-independent",
        agree(levels, select(apart, pairs)),
        "A pair's code does not depend on the rest of its batch.",
        "A pair's code depends on the rest of its batch. Look for statistics over the first axis, "
        "or for batch normalisation that stays in training mode.",
    )
    for column, name in enumerate(("source", "target")):
        other = pairs.copy()
        other[:, column] = np.roll(pairs[:, column], 3)
        yield _check(
            f"reads-{name}",
            not agree(levels, encoder(other), tolerance=1e-7),
            f"The code depends on the {name}.",
            f"The code stays the same under another {name}: the model ignores it, or its "
            "quantiser gives these inputs one code (try real ones with --data).",
        )
    if context_of(encoder.model):
        yield _reads_context(encoder, pairs)


def recipe_checks(
    recipe: UserRecipe, trial: Trial, own: Mapping[str, Any], objective: str, device: str
) -> Iterator[Check]:
    """The model's checks, and whether the data, objective, seed and steps each reach the model.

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
        return PairEncoder(model, trial.observations, device_of(model, recipe.device(device)))

    def outcome(encoder: PairEncoder) -> str:
        codes = [level.values for level in encoder(trial.pairs).values()]
        return digest(weights_of(encoder.model), codes)

    first = trained()
    yield from (found := list(model_checks(first, trial)))
    if not all(check.passed for check in found if check.name == "finite"):
        return
    usual = outcome(first)
    repeats = outcome(trained()) == usual
    yield _check(
        "reproducible",
        repeats,
        "The same seed gives the same model.",
        "The same seed gives another model, so the checks that compare runs were left out. Build "
        "the model inside the recipe, and seed every generator of your own.",
    )
    if not repeats:
        return
    if objective != "unconstrained":
        ignored = outcome(trained(objective="unconstrained")) == usual
        message = _IGNORES_OBJECTIVE if ignored else "The model changes with the objective."
        yield Check("uses-objective", True, message, is_note=ignored)
    changes: dict[str, tuple[dict[str, Any], str]] = {
        "data": ({"pairing": "destroyed"}, "Train on `data`, and on nothing else."),
        "seed": ({"seed": 1, "global_seed": 0}, "Seed from it, as in torch.manual_seed(seed)."),
    }
    if (untrained := recipe.untrained(options)) is not None:
        changes["steps"] = ({"options": untrained}, "With steps=0, return the model untrained.")
    for name, (change, remedy) in changes.items():
        yield _check(
            f"uses-{name}",
            outcome(trained(**change)) != usual,
            f"The model changes with the {name}.",
            f"The model stays the same when the {name} changes. {remedy}",
        )
