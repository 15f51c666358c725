"""Our transformer against LIBERO's own class.

Set LAMAUDIT_LIBERO_CHECKOUT to a clone, and LAMAUDIT_UPSTREAM_PYTHON to a Python with torchvision,
robomimic 0.2.0, termcolor, einops, easydict and PyYAML. Then run ``pytest -s -m release`` on this
file. At commit 8f1084e, outputs agreed within 5e-7, the loss exactly, and gradients within 5e-5.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from support.portable_dropout import dropout
from support.upstream import given_path, relative_error

from lamaudit.policy.networks import augmentation, transformer
from lamaudit.policy.networks.policy import Episode

pytestmark = pytest.mark.release

TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("libero"), np.random.default_rng(0)
    given = {
        "images": rng.integers(0, 256, (2, 12, 2, 128, 128, 3), np.uint8),
        "proprio": rng.standard_normal((2, 12, 9), np.float32),
        "actions": rng.uniform(-1, 1, (2, 12, 7)).astype(np.float32),
        "language": np.tanh(rng.standard_normal(768, np.float32)),
    }
    np.savez(folder / "given.npz", **given)
    script = Path(__file__).parents[1] / "support" / "libero_side.py"
    python, checkout = map(given_path, ("LAMAUDIT_UPSTREAM_PYTHON", "LAMAUDIT_LIBERO_CHECKOUT"))
    subprocess.run([python, "-B", script, checkout, folder], check=True)
    tensors = {name: torch.tensor(values) for name, values in given.items()}
    weights = torch.load(folder / "weights.pt", weights_only=True)
    return tensors, weights, dict(np.load(folder / "expected.npz"))


def build(given, weights=None):
    policy = transformer.TransformerPolicy(given["language"], 2, (128, 128), (7, 2), 7)
    if weights is not None:
        policy.load_official(weights)
    return policy


def window(given):
    return [given[name][:, :10] for name in ("images", "proprio", "actions")]


def assert_same(name, found, expected):
    error = np.abs(found.detach().numpy() - expected).max()
    print(f"{name}: {error:.1e}")
    assert error < TOLERANCE


def assert_same_mixture(prefix, mixture, expected):
    modes = mixture.component_distribution
    assert_same("means", modes.mean, expected[f"{prefix}_mean"])
    assert_same("spreads", modes.stddev, expected[f"{prefix}_sd"])
    assert_same("logits", mixture.mixture_distribution.logits, expected[f"{prefix}_logits"])


def under_our_names(expected, prefix):
    theirs = {k.removeprefix(prefix): v for k, v in expected.items() if k.startswith(prefix)}
    # Named parameters list the gripper's layer under its second name.
    theirs = {k.replace("proprio_mlp", "encoders.1"): v for k, v in theirs.items()}
    return transformer.from_official_names(theirs)


@torch.no_grad()
def test_outputs_and_loss_agree(official):
    given, weights, expected = official
    policy = build(given, weights).eval()
    assert_same_mixture("window", policy(*window(given)[:2]), expected)
    assert_same("loss", policy.loss(*window(given)), expected["eval_loss"])


@torch.no_grad()
def test_a_rollout_agrees_after_the_window_has_slid(official):
    given, weights, expected = official
    policy, episodes = build(given, weights).eval(), [Episode(None), Episode(None)]
    for step in range(12):
        mixture = policy.predict(given["images"][:, step], given["proprio"][:, step], episodes)
    assert_same_mixture("rollout", mixture, expected)


def test_a_training_step_agrees_with_dropout_and_batch_statistics(official, monkeypatch):
    given, weights, expected = official
    monkeypatch.setattr(transformer, "augment", lambda images: images)
    monkeypatch.setattr(torch.nn.functional, "dropout", dropout)
    policy = build(given, weights).train()
    torch.manual_seed(1)
    loss = policy.loss(*window(given))
    assert_same("training loss", loss, expected["train_loss"])
    loss.backward()
    gradients = under_our_names(expected, "gradient/")
    ours = torch.cat([p.grad.flatten() for _, p in policy.named_parameters()])
    theirs = np.concatenate([gradients[name].ravel() for name, _ in policy.named_parameters()])
    print(f"gradients, relative: {relative_error(ours.numpy(), theirs):.1e}")
    assert relative_error(ours.numpy(), theirs) < 1e-4


def test_initial_weights_have_the_same_scale(official):
    given, _, expected = official
    torch.manual_seed(0)
    scales = under_our_names(expected, "initial/")
    for name, parameter in build(given).named_parameters():
        if parameter.numel() > 2000:
            assert parameter.std().item() == pytest.approx(scales[name], rel=0.05), name


@pytest.mark.parametrize("amount", [-0.3, 0.2])
def test_colour_changes_agree_with_torchvision(official, amount):
    given, _, expected = official
    images = given["images"][0, 0].movedim(-1, -3).float() / 255
    names = ("brightness", "contrast", "saturation", "hue")
    for name, amounts in zip(names, amount * torch.eye(4), strict=True):
        changed = augmentation.change_colours(
            images[None], torch.arange(4)[:, None], amounts[:, None]
        )
        assert_same(name, changed[0], expected[f"{name}{amount}"])
