import colorsys
from itertools import permutations

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy import stats
from support import reaching

from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.storage.store import Entry, Store
from lamaudit.policy import steps
from lamaudit.policy.arms import PLAIN
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.networks.augmentation import augment, change_colours, shift, turn_hue
from lamaudit.policy.networks.backbones import (
    read_backbone,
    resnet_backbone,
    small_backbone,
    transfer,
)
from lamaudit.policy.networks.policy import Episode
from lamaudit.policy.networks.transformer import TransformerPolicy
from lamaudit.policy.pretraining import StateEncoder, encoder_weights
from lamaudit.policy.results import policy_warnings
from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings
from lamaudit.policy.study import design_study


@pytest.fixture(scope="module")
def transformer():
    torch.manual_seed(0)
    return TransformerPolicy(torch.randn(768), 2, (16, 16), (7, 2), 7).eval()


def observations(steps):
    return torch.randint(256, (1, steps, 2, 16, 16, 3), dtype=torch.uint8), torch.randn(1, steps, 9)


def test_the_transformer_has_liberos_size(transformer):
    assert sum(parameter.numel() for parameter in transformer.parameters()) == 5_383_307


@torch.no_grad()
def test_a_rollout_sees_what_training_sees_and_nothing_later(transformer):
    images, proprio = observations(12)
    episodes = [Episode(None)]
    stepwise = [transformer.predict(images[:, t], proprio[:, t], episodes).mean for t in range(12)]
    assert torch.allclose(
        torch.stack(stepwise[:10], 1), transformer(images[:, :10], proprio[:, :10]).mean, atol=1e-5
    )
    last = transformer(images[:, 2:], proprio[:, 2:]).mean[:, -1]
    assert torch.allclose(stepwise[-1], last, atol=1e-5)


@torch.no_grad()
def test_the_attention_is_pytorch_s(transformer):
    layer = transformer.eval().layers[0]
    tokens = torch.randn(2, 5, 64, generator=torch.Generator().manual_seed(0))
    heads = layer.qkv(layer.attention_norm(tokens)).unflatten(-1, (3, 6, 64)).permute(2, 0, 3, 1, 4)
    attended = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
    middle = tokens + layer.merge(attended.transpose(1, 2).flatten(2))
    found = layer(tokens, torch.ones(5, 5, dtype=torch.bool).tril())
    torch.testing.assert_close(found, middle + layer.mlp(layer.mlp_norm(middle)))


@torch.no_grad()
def test_actions_are_drawn_from_the_mixture():
    torch.manual_seed(0)
    blind = TransformerPolicy(torch.randn(768), 0, (16, 16), (9,), 7).eval()
    blind.head.means.bias.normal_(0, 2)
    blind.head.logits.bias.normal_(0, 2)
    images, proprio = (part[:, 0].expand(1500, *part.shape[2:]) for part in observations(1))
    drawn = blind.act(images, proprio, [Episode(np.random.default_rng(n)) for n in range(1500)])
    mixture = blind.predict(images[:1], proprio[:1], [Episode(None)])
    assert torch.allclose(drawn.mean(0), mixture.mean, atol=0.08)
    assert torch.allclose(drawn.std(0), mixture.stddev, atol=0.08)


@pytest.mark.parametrize("amount", [-0.3, 0.0, 0.17])
def test_hue_turns_as_in_the_standard_library(amount):
    pixels = torch.cat([torch.rand(50, 3), torch.eye(3), torch.ones(1, 3), torch.zeros(1, 3)])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels.tolist()]
    expected = torch.tensor([colorsys.hsv_to_rgb((h + amount) % 1, s, v) for h, s, v in hsv])
    assert torch.allclose(turn_hue(pixels[..., None, None], amount)[..., 0, 0], expected, atol=1e-5)


def test_one_augmentation_serves_all_frames_of_a_sample():
    torch.manual_seed(0)
    augmented = augment(torch.rand(3, 16, 16).expand(2, 4, -1, -1, -1))
    assert torch.allclose(augmented[0, 0], augmented[0, 3])
    assert not torch.allclose(augmented[0], augmented[1])


def augment_one(images, order, amounts, top, left):
    """LIBERO's augmentation of one sample, a change at a time."""
    for change in order:
        grey = torch.einsum("nchw,c->nhw", images, torch.tensor([0.2989, 0.587, 0.114]))[:, None]
        if change == 3:
            images = turn_hue(images, amounts[change])
        else:
            base = (0, grey.mean((2, 3), keepdim=True), grey)[change]
            images = (base + (1 + amounts[change]) * (images - base)).clamp(0, 1)
    padded = torch.nn.functional.pad(images, (4,) * 4, mode="replicate")
    return padded[..., top : top + images.shape[2], left : left + images.shape[3]]


def test_a_batch_is_augmented_as_each_sample_would_be_in_its_own_order():
    torch.manual_seed(0)
    orders = torch.tensor(list(permutations(range(4))))
    samples, amounts = torch.rand(24, 2, 3, 9, 12), 0.6 * torch.rand(24, 4) - 0.3
    corners = torch.randint(8, (24, 2))
    found = shift(change_colours(samples, orders.argsort(1).T, amounts.T), corners.T - 4)
    expected = list(map(augment_one, samples, orders, amounts, *corners.T))
    assert torch.allclose(found, torch.stack(expected), atol=1e-5)


def test_the_batched_draws_have_the_distribution_of_the_draws_for_each_sample():
    torch.manual_seed(0)
    rng, count, image = np.random.default_rng(0), 3000, torch.rand(1, 3, 9, 9)

    def draw():
        order = rng.permutation(4) if rng.random() < 0.9 else ()
        return augment_one(
            image, order, rng.uniform(-0.3, 0.3, 4).tolist(), *rng.integers(8, size=2)
        )

    looped = torch.stack([draw() for _ in range(count)])
    batched = augment(image.expand(count, -1, -1, -1, -1))
    summaries = [
        lambda images: images[:, 0, 0, 4, 4],
        lambda images: images[:, 0, 2, 0, 8],
        lambda images: images.mean((1, 2, 3, 4)),
        lambda images: images.std(2).mean((1, 2, 3)),
        lambda images: images.mean(2).std((1, 2, 3)),
    ]
    for summary in summaries:
        samples = (summary(one).numpy().round(3) for one in (looped, batched))
        assert stats.ks_2samp(*samples).pvalue > 0.01
    # The middle pixel of a sample that kept its colours tells its shift.
    matches = (batched[:, 0, :, 4, 4, None, None] - image[0]).abs().amax(1) < 1e-5
    assert matches.sum().item() == pytest.approx(0.1 * count, abs=50)
    for shifts in matches.nonzero()[:, 1:].T:
        assert set(shifts.tolist()) == set(range(8))


@pytest.mark.parametrize("kind", ["convolutional", "transformer"])
def test_each_camera_of_a_policy_starts_with_the_pretrained_encoder_s_features(kind, tmp_path):
    rng, store, seen = np.random.default_rng(0), Store(tmp_path), []
    images = rng.integers(256, size=(12, 2, 16, 16, 3), dtype=np.uint8)
    proprio, actions = rng.uniform(-1, 1, (2, 12, 2)).astype(np.float32)
    sizes = {"gap": 1, "steps": 2, "batch": 4, "demos": 2, "pretrain_demos": 2}
    settings = PolicySettings(policy=kind, **sizes).changed(epochs=0)
    study = design_study(reaching.Reaching(), settings)
    data = Demonstrations(images, proprio, actions, np.array([6, 6]))
    store.write(study.demonstrations_key("reach"), Entry(vars(data)))
    store.write(study.instruction_key("reach"), Entry({"embedding": np.ones(768, np.float32)}))
    pretrained = steps.pretrain_arm(study, PLAIN, 0, store, "cpu")
    store.write(study.pretrained_key(PLAIN, 0), pretrained)
    started = steps.fine_tune(study, PLAIN, 0, "reach", store, "cpu")
    assert started.meta["transfer"]["fresh"] == []

    policy, _ = steps._new_policy(study, store, PLAIN, 0, "reach")
    policy.load_state_dict({name: torch.tensor(one) for name, one in started.arrays.items()})
    readers = policy.views if kind == "convolutional" else [e.keypoints for e in policy.encoders]
    encoder = StateEncoder(images, settings)
    encoder.load_state_dict(encoder_weights(pretrained.arrays))
    for reader in (*readers, encoder.head):
        reader.register_forward_pre_hook(lambda _, given: seen.append(given[0].flatten(1)))
    frames = torch.tensor(images)
    with torch.no_grad():
        policy.eval().act(frames, torch.tensor(proprio), [Episode(rng) for _ in frames])
        encoder.eval()(frames)
    first, second, expected = seen
    assert not torch.allclose(first, second, atol=1e-2)
    assert torch.allclose(torch.cat([first, second], 1), expected, atol=1e-4)


def test_the_paper_s_transfer_moves_29_of_32_tensors_into_each_camera():
    paper = resolve(PolicySettings, {"preset": "paper"}, None, BENCHMARK_PRESETS["libero-goal"])
    policy = TransformerPolicy(torch.zeros(768), 2, (16, 16), (7, 2), 7)
    encoder = StateEncoder(np.zeros((1, 2, 16, 16, 3)), paper)
    pretrained = {name: torch.full_like(t, 3) for name, t in encoder.state_dict().items()}
    before = {name: tensor.clone() for name, tensor in policy.state_dict().items()}
    record = transfer(pretrained, policy.backbones())
    assert len(record.moved) == 29
    assert set(record.left) == {"backbone.conv1.weight", "head.weight", "head.bias"}
    assert record.fresh == ["conv1.weight"]
    warned = policy_warnings(design_study(reaching.Reaching(), paper), [], [], [vars(record)])
    assert [notice.code for notice in warned] == ["checkpoint-selection", "partial-transfer"]
    for name, tensor in policy.state_dict().items():
        copied = ".backbone." in name and not name.endswith("backbone.conv1.weight")
        assert (tensor == 3).all() if copied else torch.equal(tensor, before[name]), name


@pytest.mark.parametrize("prefix", ["", "module.encoder."])
def test_a_users_resnet_fills_the_whole_backbone(tmp_path, prefix):
    weights = {prefix + k: v.bfloat16() for k, v in resnet_backbone(3).state_dict().items()}
    weights[prefix + "layer3.0.conv1.weight"] = torch.zeros(2, 2, 3, 3)
    save_file(weights, tmp_path / "mine.safetensors")
    backbone = resnet_backbone(3)
    record = transfer(read_backbone(tmp_path / "mine.safetensors", resnet_backbone(3)), [backbone])
    assert (len(record.moved), record.fresh) == (30, [])
    assert list(record.left) == [prefix + "layer3.0.conv1.weight"]
    assert torch.equal(backbone.conv1.weight, weights[prefix + "conv1.weight"].float())


def test_backbones_that_cannot_be_used_are_refused(tmp_path):
    def refusal(weights, save=save_file):
        save(weights, tmp_path / "file")
        with pytest.raises(InputError) as caught:
            read_backbone(tmp_path / "file", small_backbone(3))
        return str(caught.value)

    good = small_backbone(3).state_dict()
    assert "pickles are not read" in refusal(good, torch.save)
    assert "conv2.weight (32, 16, 3, 3)" in refusal(resnet_backbone(3).state_dict())
    assert "not finite" in refusal({**good, "conv2.weight": good["conv2.weight"] / 0})
    stacked = small_backbone(6).state_dict()
    assert "no conv1.weight that fits" in refusal(stacked)
    assert read_backbone(tmp_path / "file", small_backbone(3), partial=True).keys() == good.keys()
    for owners in (("student.", "teacher."), ("", "ema.")):
        two = {owner + name: t.clone() for owner in owners for name, t in good.items()}
        assert "more than one backbone" in refusal(two)
