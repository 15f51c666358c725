"""The transformers encoders against the library's own forward pass, tiny and with real weights."""

import json
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from support.footage import as_states, noise
from support.upstream import relative_error

from lamaudit.core.errors import InputError
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.features.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from lamaudit.features.extract import with_features
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings

SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
FRAMES = noise(1, 9, size=(32, 32)).videos[0][:, 0]
INPUT = torch.tensor((FRAMES / 255 - IMAGENET_MEAN) / IMAGENET_STD).permute(0, 3, 1, 2).float()


def saved(folder, name, seed=0, **options):
    maker = getattr(transformers, name)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = maker(maker.config_class(**SIZES, image_size=32, **options)).eval()
        for parameter in model.requires_grad_(False).parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes))
    return model


def extracted(dataset, **settings):
    execution = ExecutionSettings(workers=1, device="cpu")
    return with_features(dataset, EncoderSettings(**settings), execution)[0]


def last_feature(folder, **settings):
    return extracted(as_states(FRAMES, [(0, 8)]), encoder=str(folder), **settings).features[1]


@pytest.mark.parametrize("processor", ["AVX2", "AVX512"])
@pytest.mark.parametrize(("name", "leading"), [("Dinov2Model", 1), ("Dinov2WithRegistersModel", 5)])
def test_dinov2_pooling(tmp_path, monkeypatch, name, leading, processor):
    # The processor decides which library multiplies.
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: processor)
    tokens = saved(tmp_path, name)(INPUT[8:]).last_hidden_state[0].numpy()
    patches = tokens[leading:]
    quarters = patches.reshape(2, 2, 2, 2, -1).mean((1, 3)).ravel()
    for pooling, expected in {"mean": patches.mean(0), "cls": tokens[0], "grid": quarters}.items():
        assert relative_error(last_feature(tmp_path, pooling=pooling), expected) < 1e-5
    reduced = last_feature(tmp_path, encoder_precision="bfloat16")
    assert 1e-5 < relative_error(reduced, patches.mean(0)) < 0.05


def test_vjepa2_clips(tmp_path):
    predictor = {"pred_hidden_size": 12, "pred_num_attention_heads": 1, "pred_num_hidden_layers": 1}
    model = saved(tmp_path, "VJEPA2Model", crop_size=32, **predictor)
    for settings, clip in [({}, [7, 8]), ({"clip_length": 4, "clip_stride": 2}, [2, 4, 6, 8])]:
        expected = model.get_vision_features(INPUT[None, clip])[0].mean(0).numpy()
        assert relative_error(last_feature(tmp_path, **settings), expected) < 1e-5
    with pytest.raises(InputError, match="multiple of 2"):
        last_feature(tmp_path, clip_length=3)
    with pytest.raises(InputError, match="no class token"):
        last_feature(tmp_path, pooling="cls")


def test_a_fine_tuned_videomae_gives_what_its_classifier_reads(tmp_path):
    model = saved(tmp_path, "VideoMAEForVideoClassification", num_frames=4, intermediate_size=32)
    logits = model.classifier(torch.tensor(last_feature(tmp_path)))
    assert relative_error(logits.numpy(), model(INPUT[None, 5:]).logits[0].numpy()) < 1e-5
    assert not np.allclose(last_feature(tmp_path, clip_length=2), last_feature(tmp_path))


def test_a_pretrained_videomae_gives_its_encoders_tokens(tmp_path):
    decoder = {"decoder_hidden_size": 12, "decoder_num_hidden_layers": 1, "use_mean_pooling": False}
    model = saved(tmp_path, "VideoMAEForPreTraining", num_frames=4, intermediate_size=32, **decoder)
    expected = model.videomae(INPUT[None, 5:]).last_hidden_state[0].mean(0).numpy()
    assert relative_error(last_feature(tmp_path), expected) < 1e-5


@pytest.mark.parametrize("name", ["VideoMAEModel", "VideoMAEForVideoClassification"])
def test_videomae_s_released_biases_are_read_whatever_transformers_does(
    tmp_path, monkeypatch, name
):
    saved(tmp_path, name, num_frames=4, intermediate_size=32)
    expected, file = last_feature(tmp_path), tmp_path / "model.safetensors"
    released = {
        key.replace("query.bias", "q_bias").replace("value.bias", "v_bias"): value
        for key, value in safetensors.torch.load(file.read_bytes()).items()
        if not key.endswith("key.bias")
    }
    file.unlink()
    safetensors.torch.save_file(released, file, {"format": "pt", "names": "as released"})
    # Part of transformers 5 has no rule for these names.
    if rules := sys.modules.get("transformers.conversion_mapping"):
        monkeypatch.setitem(rules._checkpoint_conversion_mapping_cache, "videomae", [])
    assert relative_error(last_feature(tmp_path), expected) < 1e-5


def test_changed_and_incomplete_weights_are_noticed(tmp_path):
    saved(tmp_path, "Dinov2Model")
    first = last_feature(tmp_path)
    saved(tmp_path, "Dinov2Model", seed=1)
    assert not np.allclose(last_feature(tmp_path), first)
    file = tmp_path / "model.safetensors"
    weights = safetensors.torch.load(file.read_bytes())
    del weights["layernorm.bias"]
    file.unlink()
    for content, message in [
        (safetensors.torch.save(weights, {"format": "pt"}), r"lacks .*layernorm\.bias"),
        (b"damaged", "cannot be loaded"),
    ]:
        file.write_bytes(content)
        with pytest.raises(InputError, match=message):
            last_feature(tmp_path)
    file.rename(tmp_path / "model-00001-of-00002.safetensors")
    with pytest.raises(InputError, match="no weights"):
        last_feature(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "vjepa2", "tubelet_size": "two"}')
    with pytest.raises(InputError, match="not a number"):
        last_feature(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="'bert', not DINOv2"):
        last_feature(tmp_path)


@pytest.mark.parametrize(("size", "resized"), [((24, 50), (36, 75)), ((90, 61), (53, 36))])
def test_linear_resizing_is_bilinear_to_a_grey_level(size, resized):
    frame = noise(1, 1, size=size).videos[0][0, 0]
    colours = torch.tensor(frame).permute(2, 0, 1)[None].float()
    whole = torch.nn.functional.interpolate(colours, resized, mode="bilinear")[0].permute(1, 2, 0)
    top, left = (round((side - 32) / 2) for side in resized)
    expected = whole[top : top + 32, left : left + 32].numpy()
    assert np.abs(Preprocessing(36, 32, "linear")(frame) - expected).max() < 1


@pytest.mark.system
def test_the_default_encoder_is_the_real_dinov2(shared_data, capsys):
    name = "facebook/dinov2-small"
    dataset = load_dataset(shared_data / "lerobot_v21_cr5", DataSettings(gap=60, max_recordings=1))
    found = extracted(dataset)
    assert found.encoder == name and f"{name} (the default" in capsys.readouterr().err

    frames = [views[0] for views in dataset.frames.read(0, dataset.state_frame.tolist())]
    processor = transformers.BitImageProcessorPil.from_pretrained(name)
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(name)(
            **processor(frames, return_tensors="pt")
        )
    print(error := relative_error(found.features, tokens[0][:, 1:].mean(1).numpy()))
    assert error < 1e-4

    # These were made from sharper originals, so only the best match is asked for.
    given = np.load(shared_data / "cr5_features.npz")
    others = given["pre"][given["recording"] == dataset.recordings[0]][::6].astype(np.float32)
    ours = found.features[: len(others)]
    similarity = (ours - ours.mean(0)) @ (others - others.mean(0)).T
    assert similarity.argmax(1).tolist() == list(range(len(others)))
