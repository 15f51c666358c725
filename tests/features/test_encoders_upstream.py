"""The video encoders against their makers' preprocessing and models.

Set the variables that support/upstream.py names, and run
``pytest -s -m "release or system" tests/features``. With random weights on a CPU, V-JEPA 2.1 ViT-B
(commit 45d025f) and VideoMAEv2 ViT-S (29eab1e) agreed within a relative 1e-7. With released ones,
V-JEPA 2 ViT-L and DINOv2-small agreed within 2e-6. No other size was run. The input must equal
the makers' to the last grey level, since one level moved V-JEPA 2's features by 5%.
"""

import numpy as np
import pytest
import torch
from support.footage import as_states
from support.upstream import given_path, makers_result, process_state, real_frames, relative_error

from lamaudit.features.cache import cache_folder
from lamaudit.features.encoders.checkout import FAMILIES
from lamaudit.features.encoders.choose import choose_encoders
from lamaudit.features.extract import with_features
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings

pytestmark = pytest.mark.release
VJEPA2 = "facebook/vjepa2-vitl-fpc64-256"


def clip_feature(frames, **settings):
    """The feature of the clip that is exactly these frames."""
    padded = np.concatenate([frames[:1], frames, frames[-1:]])
    dataset = as_states(padded, [(len(frames), len(frames) + 1)])
    chosen = EncoderSettings(clip_length=len(frames), **settings)
    return with_features(dataset, chosen, ExecutionSettings(workers=1))[0].features[0]


def grey_levels_apart(preprocessing, frames, makers_input):
    theirs = (makers_input.transpose(1, 2, 3, 0) * preprocessing.std + preprocessing.mean) * 255
    return np.abs(np.stack([preprocessing(frame) for frame in frames]) - theirs).max()


@pytest.mark.parametrize(
    ("family", "project", "length"), [("vjepa2.1", "VJEPA2", 2), ("videomaev2", "VIDEOMAEV2", 16)]
)
def test_a_checkout_encoder_equals_the_makers(family, project, length, shared_data, tmp_path):
    checkout = given_path(f"LAMAUDIT_{project}_CHECKOUT")
    frames = real_frames(shared_data, length)
    expected = makers_result(family.replace(".", ""), checkout, tmp_path, frames)
    settings = {
        "encoder": f"{family}:{tmp_path}/weights.pt",
        "encoder_checkout": (tmp_path, checkout),
    }
    before = process_state(checkout)
    error = relative_error(clip_feature(frames, **settings), expected["features"][0])
    levels = grey_levels_apart(FAMILIES[family].preprocessing, frames, expected["input"])
    print(family, "features", error, "grey levels", levels)
    assert error < 1e-4 and levels < 1e-3
    assert process_state(checkout) == before
    if "single" in expected:
        assert relative_error(clip_feature(frames[-1:], **settings), expected["single"][0]) < 1e-4


@pytest.mark.parametrize("size", [(1080, 1920), (639, 360), (96, 96)])
def test_preprocessing_of_other_shapes(size, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (1, *size, 3), dtype=np.uint8)
    checkout = given_path("LAMAUDIT_VJEPA2_CHECKOUT")
    expected = makers_result("vjepa2_input", checkout, tmp_path, frames)["input"]
    (encoder,) = choose_encoders(EncoderSettings(encoder=VJEPA2), cache_folder())
    assert grey_levels_apart(encoder.preprocessing, frames, expected) < 1e-3


def test_real_vjepa2_equals_transformers_on_the_makers_input(shared_data, tmp_path):
    from transformers import AutoModel

    frames = real_frames(shared_data, 2)
    checkout = given_path("LAMAUDIT_VJEPA2_CHECKOUT")
    clip = torch.from_numpy(makers_result("vjepa2_input", checkout, tmp_path, frames)["input"])
    with torch.no_grad():
        tokens = AutoModel.from_pretrained(VJEPA2).get_vision_features(clip.transpose(0, 1)[None])
    error = relative_error(clip_feature(frames, encoder=VJEPA2), tokens[0].mean(0).numpy())
    print("vjepa2 features", error)
    assert error < 1e-3


@pytest.mark.parametrize("encoder", ["facebook/dinov2-small", VJEPA2])
def test_bfloat16_blurs_steps_more_than_features(encoder, shared_data):
    dataset = as_states(
        real_frames(shared_data, 71, step=1), [(t, t + 10) for t in (30, 40, 50, 60)]
    )
    exact, reduced = (
        with_features(
            dataset,
            EncoderSettings(encoder=encoder, encoder_precision=precision),
            ExecutionSettings(workers=1),
        )[0].features
        for precision in ("float32", "bfloat16")
    )
    features = relative_error(reduced, exact)
    steps = relative_error(np.diff(reduced, axis=0), np.diff(exact, axis=0))
    print(encoder, "bfloat16: features", features, "steps", steps)
    assert 0 < features < steps < 0.3
