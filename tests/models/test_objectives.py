import numpy as np
import pytest
import torch

import lamaudit
from lamaudit.models.objectives import OBJECTIVES, objective_named
from lamaudit.models.settings import TrainingSettings


class Turning:
    """States are 2 x 2 rotations, the code is the turn between two, and decoding applies it."""

    composition = "rotation"

    def __init__(self, bias):
        self.bias = bias

    def embed(self, angles):
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)

    def __call__(self, source, target):
        return self.embed(target - source + self.bias)

    def decode(self, code, source):
        return source @ code - source


@pytest.fixture
def triples():
    return dict(
        zip("abc", torch.tensor(np.random.default_rng(0).normal(size=(3, 9, 1))), strict=True)
    )


@pytest.mark.parametrize("bias", [0.0, 0.3])
def test_composed_decoding_uses_the_models_own_composition_and_decoder(triples, bias):
    # Two steps overshoot by twice the bias, and rotations that far apart differ by this an entry.
    loss = lamaudit.constraint_loss(Turning(bias), triples, "composed-decoding", weight=2.0)
    assert loss.item() == pytest.approx(2.0 * (1 - np.cos(2 * bias)))


def test_composed_decoding_says_what_a_model_without_a_decoder_lacks(triples):
    with pytest.raises(lamaudit.InputError, match="`embed` and `decode`"):
        lamaudit.constraint_loss(
            lambda source, target: target - source, triples, "composed-decoding"
        )


def test_an_objective_names_only_settings_and_baselines_that_exist():
    for objective in OBJECTIVES.values():
        assert set(objective.settings) <= TrainingSettings.model_fields.keys()
        assert objective.baseline in OBJECTIVES


def test_objectives_are_found_by_name():
    assert objective_named("untrained") is objective_named("given") is OBJECTIVES["unconstrained"]
    with pytest.raises(lamaudit.InputError, match="Did you mean 'algebra'"):
        objective_named("algebr")
