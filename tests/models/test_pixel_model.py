"""The pixel model's designs, each against its definition written out pair by pair."""

import numpy as np
import pytest
import scipy.linalg
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import mse_loss

import lamaudit
from lamaudit.models.observations import Observations
from lamaudit.models.pixel.bottlenecks import nearest_rotation
from lamaudit.models.pixel.designs import DESIGNS, pixel_settings
from lamaudit.models.pixel.training import step_loss, train

TINY = {"hidden_width": 4, "batch": 6}
FRAMES = np.random.default_rng(0).integers(0, 256, (30, 1, 8, 8, 3), np.uint8)
OBSERVE = Observations(FRAMES, lamaudit.Pixels((8, 8)))
STATES = dict(zip("abc", np.arange(30).reshape(3, 10), strict=True))
DATA = lamaudit.TrainingData(OBSERVE, {**STATES, "source": STATES["a"], "target": STATES["b"]})
BATCH = DATA.batch(range(10))


def loss_of(method, objective, **changes):
    """A briefly trained model, and its loss where every draw of noise is 1."""
    model, settings = train(DATA, method, steps=26, **TINY), pixel_settings(method, changes)
    sides = ["ab", *DESIGNS[method].also_reconstructs]
    return model, step_loss(model, BATCH, sides, objective, settings, torch.ones_like)[0].item()


def numbers(model, side):
    return model.numbers(BATCH[side[0]], BATCH[side[1]])


def decoding_error(model, side, code):
    source, target = (BATCH[corner] for corner in side)
    predicted = source + model.step_size * model.decoded_change(source, code)
    return mse_loss(predicted, target) / model.step_size**2


def nearest(model, tokens):
    codebook = model.bottleneck.codebook
    return codebook[torch.cdist(tokens, codebook[None]).argmin(dim=-1)]


def test_lapa_decodes_noise_as_long_as_the_quantisation_error():
    model, loss = loss_of("lapa", "unconstrained")
    z = numbers(model, "ab")
    code = z + (z - nearest(model, z)).norm(dim=-1, keepdim=True) / z.shape[-1] ** 0.5
    assert loss == pytest.approx(decoding_error(model, "ab", code).item(), rel=1e-4)


def test_adaworld_decodes_a_sample_and_sums_the_divergence():
    model, loss = loss_of("adaworld", "unconstrained", bottleneck_weight=0.5)
    mean, log_variance = numbers(model, "ab").unbind(1)
    sd = log_variance.exp().sqrt()
    prior = kl_divergence(Normal(mean, sd), Normal(0, 1)).sum(dim=(1, 2)).mean()
    expected = decoding_error(model, "ab", mean + sd) + 0.5 * prior
    assert loss == pytest.approx(expected.item(), rel=1e-4)


def test_alam_decodes_three_quantised_codes_and_penalises_the_continuous_ones():
    model, loss = loss_of("alam", "algebra", algebra_weight=3, bottleneck_weight=1)
    z = {side: numbers(model, side) for side in ("ab", "bc", "ac", "ba")}
    decoded = [decoding_error(model, side, nearest(model, z[side])) for side in ("ab", "bc", "ac")]
    quantiser = sum(1.25 * mse_loss(one, nearest(model, one)) for one in z.values()) / 4
    algebra = mse_loss(z["ac"], z["ab"] + z["bc"]) + (z["ab"] + z["ba"]).square().mean()
    assert loss == pytest.approx((sum(decoded) / 3 + quantiser + 3 * algebra).item(), rel=1e-4)


@pytest.mark.parametrize("method", ["ac-lam", "rotvla"])
def test_the_composed_code_is_decoded_from_a_to_c(method):
    model, with_it = loss_of(method, "composed-decoding", algebra_weight=3)
    ab, bc = (model(BATCH[source], BATCH[target]) for source, target in ("ab", "bc"))
    if method == "rotvla":
        assert not torch.allclose(model.rotation_identity, torch.eye(ab.shape[-1]))
        composed = ab @ model.rotation_identity.T @ bc
    else:
        composed = ab["quantised"] + bc["quantised"]
    # At a weight of 1 it counts like each of the two single steps.
    expected = 3 * decoding_error(model, "ac", composed).item() / 2
    assert with_it - loss_of(method, "unconstrained")[1] == pytest.approx(expected, rel=1e-4)


def test_dlam_composes_and_reverses_both_moments():
    model, with_it = loss_of("dlam", "algebra", algebra_weight=3, bottleneck_weight=0)
    sides = ("ab", "bc", "ac", "ba")
    mean = {side: numbers(model, side)[:, 0] for side in sides}
    sd = {side: (numbers(model, side)[:, 1] / 2).exp() for side in sides}
    correlation = 0.9 * model.bottleneck.correlation.tanh()
    variance = (sd["ab"] ** 2 + sd["bc"] ** 2) / 2 + correlation * sd["ab"] * sd["bc"]
    expected = (
        mse_loss(mean["ac"], (mean["ab"] + mean["bc"]) / np.sqrt(2))
        + mse_loss(mean["ba"], -mean["ab"])
        + 0.1 * mse_loss(2 * sd["ac"].log(), variance.log())
        + 0.1 * mse_loss(2 * sd["ba"].log(), 2 * sd["ab"].log())
    )
    reconstruction = sum(decoding_error(model, side, mean[side]) for side in ("ab", "bc")) / 2
    assert with_it == pytest.approx((reconstruction + 3 * expected).item(), rel=1e-4)


def test_the_nearest_rotation_is_the_polar_factor_or_else_still_a_rotation():
    matrices = np.random.default_rng(1).normal(size=(20, 4, 4))
    rotations = nearest_rotation(torch.tensor(matrices)).numpy()
    assert np.linalg.det(rotations) == pytest.approx(1)
    for matrix, rotation in zip(matrices, rotations, strict=True):
        singular = np.linalg.svd(matrix, compute_uv=False)
        singular[-1] *= np.sign(np.linalg.det(matrix))
        assert np.trace(rotation.T @ matrix) == pytest.approx(singular.sum())
        if singular[-1] > 0:
            assert rotation == pytest.approx(scipy.linalg.polar(matrix)[0])


def test_a_model_depends_on_its_arguments_alone():
    def weights(seed=0, **changes):
        model = train(DATA, "adaworld", seed, steps=3, **TINY, **changes)
        return torch.cat([part.flatten() for part in model.parameters()])

    before, first = torch.get_rng_state(), weights()
    assert torch.equal(before, torch.get_rng_state())
    assert torch.equal(first, weights(on_checkpoint=lambda model, step: torch.randn(5)))
    assert not torch.equal(first, weights(seed=1))
    assert not torch.equal(first, weights(code_noise=0.5))


def test_where_transitions_do_not_chain_the_destroyed_target_is_what_is_reconstructed():
    def trained(**states):
        data = lamaudit.TrainingData(OBSERVE, DATA.states | states)
        return train(data, "lapa", steps=2, **TINY).decoder.paint.weight

    assert torch.equal(trained(), trained(b=STATES["c"]))
    assert not torch.equal(trained(), trained(target=STATES["c"]))


def test_masked_frames_are_what_is_decoded_and_never_what_is_encoded():
    model, settings = train(DATA, "adaworld", steps=2, **TINY), pixel_settings("adaworld", {})
    masked = {**BATCH, "masked_a": BATCH["c"], "masked_b": BATCH["c"]}
    settings = settings.changed(bottleneck_weight=0)
    loss, _ = step_loss(model, masked, ["ab"], "unconstrained", settings, torch.zeros_like)
    change = model.decoded_change(BATCH["a"], model(BATCH["a"], BATCH["b"]))
    assert loss.item() == pytest.approx(change.square().mean().item(), rel=1e-4)


@pytest.mark.parametrize(("network", "moves"), [("convolutional", False), ("flattening", True)])
def test_only_a_flattening_encoder_tells_where_a_change_happened(network, moves):
    blank = torch.zeros(2, 3, 48, 48)
    dots = blank.clone()
    dots[0, :, 20, 20] = dots[1, :, 24, 24] = 1
    data = lamaudit.TrainingData(lambda rows, device="cpu": dots[rows % 2], DATA.states)
    here, there = train(data, "adaworld", steps=0, network=network, **TINY)(blank, dots)
    assert ((here - there).abs().max() > 1e-4) == moves
