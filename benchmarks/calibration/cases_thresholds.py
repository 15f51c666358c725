"""Codes of true actions whose numbers lie just to one side of a question's threshold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lamaudit.data.dataset import Dataset
from lamaudit.measures.fitting.ridge import principal_axes
from lamaudit.measures.targets import probed_actions

from .case import GIVEN, Case, Encoder, Model, Training, Truth, World
from .cases_codes import FEW, SIZES, true_action
from .models import named
from .worlds import NUISANCE, add_distractor


def _only_the_distractor(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """The source then tells nothing of the action, so the true gain is known."""
    return replace(dataset, features=add_distractor(dataset, rng).features[:, -NUISANCE:])


WORLD = World("near a threshold", _only_the_distractor, settings=SIZES, recordings=FEW)


def _every_pair(training: Training) -> tuple[np.ndarray, np.ndarray]:
    return training.dataset.source, training.dataset.target


def _noisy(encode: Encoder, share: float, training: Training) -> Encoder:
    """The code with so much noise added that it is this share of the variance, over all splits."""
    noise = np.std(encode(*_every_pair(training)), axis=0) * np.sqrt(1 / share - 1)
    return lambda a, b: encode(a, b) + noise * training.rng.standard_normal((len(a), len(noise)))


def change_share(share: float) -> Model:
    def model(training: Training) -> Encoder:
        shown = training.features[:, :1]
        return _noisy(lambda source, target: shown[target] - shown[source], share, training)

    return model


def state_share(share: float) -> Model:
    def model(training: Training) -> Encoder:
        encode, scene, (source, target) = (
            true_action(training),
            training.features,
            _every_pair(training),
        )
        ratio = np.var(encode(source, target), axis=0).sum() / scene[source].var(axis=0).sum()
        scene = scene * np.sqrt(ratio * share / (1 - share))
        return lambda source, target: np.hstack([encode(source, target), scene[source]])

    return model


def action_gain(gain: float) -> Model:
    """The leading axis of the standardised action, in noise."""

    def model(training: Training) -> Encoder:
        actions = probed_actions(training.dataset).astype(float)
        actions = actions[:, np.ptp(actions, axis=0) > 0]
        actions = (actions - actions.mean(axis=0)) / actions.std(axis=0)
        variances, axes = principal_axes(actions)
        leading = np.zeros((len(training.features), 1))
        leading[training.dataset.target] = actions @ axes[:, :1]
        share = gain * variances.sum() / variances[0]
        return _noisy(lambda a, b: leading[b] * (a != b)[:, None], share, training)

    return model


def transfer_share(share: float) -> Model:
    return lambda training: _noisy(true_action(training), share, training)


_BELOW_AND_ABOVE = {
    "informative": (change_share, 0.01, 0.04),
    "leakage": (state_share, 0.08, 0.13),
    "action-content": (action_gain, 0.015, 0.03),
    "transfer": (transfer_share, 0.47, 0.53),
}

CASES = tuple(
    Case(
        f"A true {make.__name__.replace('_', ' ')} of {value}",
        WORLD,
        {GIVEN: named(make(value), f"{question} {value}")},
        {question: Truth((false,))},
        repetitions=20,
    )
    for question, (make, *values) in _BELOW_AND_ABOVE.items()
    for value, false in zip(values, ("yes", "no"), strict=True)
)
