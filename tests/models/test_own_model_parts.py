import numpy as np
import pytest
import torch

from lamaudit import Pixels, constraint_loss
from lamaudit.core.errors import InputError
from lamaudit.measures.references import quantised_difference_code
from lamaudit.models.observations import arrange

GENERATOR = torch.Generator().manual_seed(0)
NAMES = ("a", "b", "c", "negative_a", "negative_b", "negative_c")
BATCH = {name: torch.randn(7, 2, 3, 3, generator=GENERATOR) for name in NAMES}
UNIT = torch.linalg.qr(torch.randn(3, 3, generator=GENERATOR))[0]


def code(source, target):
    return torch.tanh(target - 2 * source)


@pytest.mark.parametrize(
    ("attributes", "compose", "invert"),
    [
        ({}, lambda x, y: x + y, lambda x: -x),
        ({"composition": "scaled-additive"}, lambda x, y: (x + y) / 2**0.5, lambda x: -x),
        ({"composition": "rotation"}, lambda x, y: x @ y, lambda x: x.mT),
        (
            {"composition": "rotation", "rotation_identity": UNIT},
            lambda x, y: x @ UNIT.T @ y,
            lambda x: UNIT @ x.mT @ UNIT,
        ),
        ({"compose": torch.maximum, "invert": torch.cos}, torch.maximum, torch.cos),
    ],
)
def test_the_losses_follow_the_models_composition(attributes, compose, invert):
    def model(source, target):
        return {"ids": source.long(), "code": code(source, target)}

    def error(a, b, c):
        def norm(values):
            return values.flatten(1).norm(dim=1)

        additivity = norm(code(a, c) - compose(code(a, b), code(b, c))) / norm(code(a, c))
        return (additivity + norm(code(b, a) - invert(code(a, b))) / norm(code(a, b))).mean()

    vars(model).update(attributes)
    true, false = (error(*map(BATCH.get, names)) for names in (NAMES[:3], NAMES[3:]))
    torch.testing.assert_close(constraint_loss(model, BATCH, "algebra", 0.5), true / 2)
    torch.testing.assert_close(constraint_loss(model, BATCH, "repair", 1, 9), true + 9 - false)
    assert constraint_loss(model, BATCH, "unconstrained") == 0


def test_a_misspelt_objective_is_not_taken_for_unconstrained():
    with pytest.raises(InputError, match="Did you mean 'algebra'"):
        constraint_loss(code, BATCH, "algebraic")


@pytest.mark.parametrize(
    ("pixels", "shape", "place", "expected"),
    [
        (Pixels((4, 5)), (6, 6, 4, 5), (0, 4, 2, 3), 0.2),
        (Pixels((4, 5), "hwc", "signed"), (6, 4, 5, 6), (0, 2, 3, 4), -0.6),
        (Pixels((4, 5), "hwc", "byte", "stacked"), (6, 2, 4, 5, 3), (0, 1, 2, 3, 1), 51),
        (
            Pixels((4, 5), "chw", "imagenet", "stacked"),
            (6, 2, 3, 4, 5),
            (0, 1, 1, 2, 3),
            -0.256 / 0.224,
        ),
    ],
)
def test_frames_arrive_as_declared(pixels, shape, place, expected):
    frames = np.zeros((6, 2, 4, 5, 3), np.uint8)
    frames[0, 1, 2, 3, 1] = 51
    arranged = arrange(frames, pixels)
    assert arranged.shape == shape and arranged[place] == pytest.approx(expected, rel=1e-5)
    assert arranged.dtype == (np.uint8 if pixels.scale == "byte" else np.float32)


@pytest.mark.parametrize("arguments", [(224,), ((0, 8),), ((8, 8), "nchw"), ((8, 8), "chw", "01")])
def test_a_wrong_declaration_is_refused(arguments):
    with pytest.raises(InputError):
        Pixels(*arguments)


def test_the_quantised_difference_is_fitted_on_training_pairs_alone():
    states = np.array([[0, 0], [1, 5], [3, -5], [100, 100.0]])
    training, asked = np.array([[0, 1], [0, 2]]), np.array([[0, 1], [0, 3], [1, 0]])
    codes = quantised_difference_code(states, asked, training, tokens=2, codebook_size=2)
    assert codes.values.tolist() == [[1, 5], [3, 5], [1, -5]]
