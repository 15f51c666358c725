"""What the adapters refuse before they import a checkout. See test_adapters_upstream.py."""

import pytest
import torch

from lamaudit.core.errors import InputError
from lamaudit.models.adapters.load import ADAPTERS, adapter_digest, adapter_record, load_adapter
from lamaudit.models.protocol import Pixels
from lamaudit.usercode.checkpoints import Checkpoint


def checkout_of(name, folder):
    marker = folder / ADAPTERS[name].code / ADAPTERS[name].marker
    marker.parent.mkdir(parents=True)
    marker.write_text("raise RuntimeError")
    torch.save({"weight": torch.ones(2)}, folder / "weights.pt")
    (folder / "config.yaml").write_text("num_heads: 2")
    return marker


@pytest.mark.parametrize("name", ADAPTERS)
def test_wrong_paths_and_checkpoints_are_named(name, tmp_path):
    with pytest.raises(InputError, match=ADAPTERS[name].project):
        load_adapter(name, tmp_path, tmp_path / "weights.pt")
    checkout_of(name, tmp_path)
    with pytest.raises(InputError, match="--checkpoint"):
        load_adapter(name, tmp_path, tmp_path / "absent.pt")
    with pytest.raises(InputError, match="is not a checkpoint of"):
        load_adapter(name, tmp_path, tmp_path / "weights.pt")


def test_the_digest_covers_code_weights_and_size(tmp_path):
    marker, file = checkout_of("lapa", tmp_path), tmp_path / "weights.pt"
    digests = [adapter_digest("lapa", tmp_path, file), adapter_digest("lapa", tmp_path, file, 196)]
    for changed in (marker, file):
        changed.write_text("other")
        digests.append(adapter_digest("lapa", tmp_path, file))
    assert len(set(digests)) == 4


def test_alam_needs_the_heads_of_its_config_and_its_digest_covers_them(tmp_path):
    checkout_of("alam", tmp_path)
    file, config = tmp_path / "weights.pt", tmp_path / "config.yaml"
    shapes = {
        "action_latent": (1, 1, 7, 588),
        "vector_quantizer.embedding.weight": (4, 2),
        "to_codebook.weight": (2, 8),
    }
    torch.save({key: torch.zeros(shape) for key, shape in shapes.items()}, file)
    with pytest.raises(InputError, match="patches of 14"):
        load_adapter("alam", tmp_path, file, image_size=200)
    digests = {adapter_digest("alam", tmp_path, file)}
    refused = {
        "num_heads: 3": "divides the checkpoint's width, 8",
        "{num_heads: 2, _target_: models.tokenizer_v4.Tokenizer}": "has _target_ = models",
        "{num_heads: 2, model_dim: 16}": "model_dim = 16, but this adapter's ALAM has 8",
        "- num_heads": "has no num_heads",
        "num_heads: !!python/object/apply:int [2]": "not plain YAML",
    }
    for content, cause in refused.items():
        config.write_text(content)
        digests.add(adapter_digest("alam", tmp_path, file))
        with pytest.raises(InputError, match=cause):
            load_adapter("alam", tmp_path, file)
    assert len(digests) == 6
    config.unlink()
    with pytest.raises(InputError, match=r"has no config\.yaml beside it"):
        adapter_digest("alam", tmp_path, file)


# The least that has the constructor, the tensors and the habits of AdaWorld's model.
GAUSSIAN_MODEL = """
import torch
from types import SimpleNamespace as Part

class LatentActionModel(torch.nn.Module):
    def __init__(self, **sizes):
        super().__init__()
        self.sizes, self.mu_record = sizes, None
        self.encoder, self.decoder = (Part(pos_enc=Part(pos_enc=torch.ones(1))) for _ in "ed")

    def encode(self, videos):
        self.mu_record = (videos[:, 1] - videos[:, 0]).mean((1, 2))
        return {"z_mu": self.mu_record}
"""


@pytest.mark.parametrize(("name", "size"), [("adaworld", (256, 256)), ("dreamdojo", (240, 320))])
def test_adaworld_reads_its_heads_crops_and_keeps_no_codes(name, size, tmp_path, monkeypatch):
    marker = checkout_of(name, tmp_path)
    marker.write_text(GAUSSIAN_MODEL)
    marker.with_name("blocks.py").write_text("patchify = unpatchify = None")
    shapes = {
        "action_prompt": (1, 1, 1, 768),
        "action_up.weight": (96, 32),
        "encoder.transformer_blocks.0.temporal_attn.rotary_embedding.freqs": (12,),
    }
    weights = {f"lam.{key}": torch.zeros(shape) for key, shape in shapes.items()}
    torch.save({"state_dict": weights}, file := tmp_path / "weights.pt")
    monkeypatch.setattr(Checkpoint, "load_into", lambda *_: None)
    with pytest.raises(InputError, match=r"its model_dim is 96, where .* --image-size"):
        load_adapter(name, tmp_path, file)
    model = load_adapter(name, tmp_path, file, image_size=size[0])
    sizes = {"model_dim": 96, "latent_dim": 32, "patch_size": 16, "num_heads": 4}
    assert sizes.items() <= model.inner.sizes.items()
    assert model.pixels == Pixels(size, fit="crop")
    colours = torch.arange(15.0).reshape(5, 3)
    source = torch.zeros(5, 3, *size)
    assert torch.equal(model(source, source + colours[..., None, None])["mean"], colours)
    assert model.inner.mu_record is None

    agreeing = {"lam_num_heads": 4, "lam_dropout": 0.1, "lam_causal_temporal": False, "beta": 1}
    torch.save({"state_dict": weights, "hyper_parameters": agreeing}, file)
    load_adapter(name, tmp_path, file, image_size=size[0])
    for setting, value in {
        "lam_causal_temporal": True,
        "lam_num_heads": 2,
        "lam_mask": 0.5,
    }.items():
        torch.save({"state_dict": weights, "hyper_parameters": {**agreeing, setting: value}}, file)
        with pytest.raises(InputError, match=f"trained with {setting} = {value}"):
            load_adapter(name, tmp_path, file, image_size=size[0])
    if name == "adaworld":
        torch.save({"state_dict": weights, "datamodule_hyper_parameters": {"resolution": 64}}, file)
        with pytest.raises(InputError, match="trained with resolution = 64"):
            load_adapter(name, tmp_path, file, image_size=256)
        assert load_adapter(name, tmp_path, file).pixels.size == (64, 64)


def blocks(count, *prefixes):
    return {f"{prefix}.{number}.weight": (1,) for prefix in prefixes for number in range(count)}


def released_shapes(name):
    """The tensors from which sizes are read, as the makers' configurations shape them."""
    both = "encoder.transformer_blocks", "decoder.transformer_blocks"
    if name == "lapa":
        return {
            "vq.codebooks": (8, 32),
            "vq.cnn_encoder.2.weight": (32, 32, 3, 3),
            "to_patch_emb_first_frame.2.weight": (1024, 3072),
            "enc_spatial_transformer.layers.0.1.q_scale": (64,),
            "enc_spatial_transformer.layers.0.1.to_q.weight": (1024, 1024),
            **blocks(8, "enc_temporal_transformer.layers", "enc_spatial_transformer.layers"),
        }
    if name in ("adaworld", "dreamdojo"):
        return {
            "action_prompt": (1, 1, 1, 768),
            "action_up.weight": (1024, 32),
            "encoder.transformer_blocks.0.temporal_attn.rotary_embedding.freqs": (32,),
            **blocks(16 if name == "adaworld" else 24, *both),
        }
    own = {"action_latent": (1, 1, 7, 588), "vector_quantizer.embedding.weight": (256, 128)}
    own = own if name == "alam" else {"vq_action.codebook.weight": (16, 128)}
    return {**own, "to_codebook.weight": (128, 768), **blocks(12, *both)}


def saved(shapes, folder, config):
    (folder / "config.yaml").write_text(config)
    weights = {key: torch.zeros(1).expand(shape) for key, shape in shapes.items()}
    torch.save(weights, folder / "weights.pt")
    return folder / "weights.pt"


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("lapa", "256 x 256"),
        ("univla", "224 x 224"),
        ("alam", "224 x 224"),
        ("adaworld", "256 x 256"),
        ("dreamdojo", "240 x 320"),
    ],
)
def test_only_the_released_shape_gets_the_makers_values(name, frames, tmp_path):
    shapes = released_shapes(name)
    record = adapter_record(name, saved(shapes, tmp_path, "num_heads: 12"), None)
    assert record["frames"].startswith(frames) and "makers' own" in record["origins"]["frames"]
    shapes.popitem()
    with pytest.raises(InputError, match=r"does not say .* where the released model's is"):
        adapter_record(name, saved(shapes, tmp_path, "num_heads: 12"), None)


def test_univla_s_heads_and_frames_come_from_the_config_beside_it(tmp_path):
    checkout_of("univla", tmp_path)
    shapes = {**released_shapes("univla"), "to_codebook.weight": (128, 512)}
    with pytest.raises(InputError, match="how many attention heads"):
        adapter_record("univla", file := saved(shapes, tmp_path, "resolution: 28"), 224)
    before = adapter_digest("univla", tmp_path, file)
    saved(shapes, tmp_path, "model: {lam_num_heads: 16}\ndata: {resolution: 112}")
    record = adapter_record("univla", file, None)
    assert (record["sizes"]["num_heads"], record["frames"][:9]) == (16, "112 x 112")
    assert adapter_digest("univla", tmp_path, file) != before
    saved(shapes, tmp_path, "model: {lam_num_heads: 16, lam_model_dim: 768}")
    with pytest.raises(InputError, match="lam_model_dim = 768"):
        adapter_record("univla", file, 224)
