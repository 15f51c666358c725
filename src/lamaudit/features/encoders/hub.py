"""DINOv2, V-JEPA 2 and VideoMAE, through transformers."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.features.cache import weights_digest
from lamaudit.features.encoders.hub_files import config_folder, fetch_weights, read_json
from lamaudit.features.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from lamaudit.features.encoders.protocol import Loaded, video_clip_length
from lamaudit.features.precision import cache_names
from lamaudit.features.settings import EncoderSettings, Pooling, Precision

IMAGE_MODELS = ("dinov2", "dinov2_with_registers")
VIDEO_MODELS = ("vjepa2", "videomae")


@dataclass(frozen=True)
class HubEncoder:
    """A model in a local folder, so that workers need no network."""

    label: str
    identity: str
    clip_length: int
    files: tuple[Path, ...]
    preprocessing: Preprocessing
    pooling: Pooling
    precision: Precision

    @property
    def cached_as(self) -> tuple[str, str | None]:
        return cache_names(self.identity, self.precision)

    def load(self, device: str) -> Loaded:
        from lamaudit.features.encoders.hub_networks import load_network
        from lamaudit.features.encoders.network import freeze

        network = load_network(self.files[0].parent, self.clip_length)
        return freeze(
            network, self.preprocessing, self.clip_length, self.pooling, self.precision, device
        )


def _side(size: Any, default: int) -> int:
    if isinstance(size, dict):
        return int(size.get("shortest_edge") or size.get("height") or default)
    return int(size or default)


def _preprocessing(folder: Path, config: dict[str, Any]) -> Preprocessing:
    """What the model's processor file says, and where it has none, what its makers use."""
    files = sorted(folder.glob("*preprocessor_config.json"))
    given = read_json(files[-1]) if files else {}
    is_image = config["model_type"] in IMAGE_MODELS
    size = 224 if is_image else config.get("crop_size") or config.get("image_size", 224)
    crop = _side(given.get("crop_size"), size)
    short = crop if config["model_type"] == "videomae" else int(crop * 256 / 224)
    return Preprocessing(
        max(crop, _side(given.get("size"), short)),
        crop,
        "bicubic" if is_image else "linear",
        tuple(given.get("image_mean") or IMAGENET_MEAN),
        tuple(given.get("image_std") or IMAGENET_STD),
    )


def hub_encoder(name: str, settings: EncoderSettings, cache: Path) -> HubEncoder:
    """The encoder for a Hub id (``owner/name`` or ``owner/name@revision``) or a model folder."""
    folder = config_folder(name)
    config = read_json(folder / "config.json")
    kind = config.get("model_type")
    if kind not in IMAGE_MODELS + VIDEO_MODELS:
        raise InputError(
            f"is a model of type {kind!r}, not DINOv2, V-JEPA 2 or VideoMAE",
            "Wrap it in a function, and pass --encoder FILE.py:NAME.",
            name,
        )
    try:
        preprocessing = _preprocessing(folder, config)
        tubelet = int(config.get("tubelet_size", 2))
        usual = int(config.get("num_frames", 16)) if kind == "videomae" else tubelet
    except (TypeError, ValueError, OverflowError) as error:
        cause = f"its configuration has a size that is not a number ({error})"
        raise InputError(cause, "Correct it, or download the model again.", folder) from error
    length = video_clip_length(name, settings, usual, tubelet) if kind in VIDEO_MODELS else 1
    files = tuple(fetch_weights(name, folder))
    weights = [weights_digest(file, cache) for file in files]
    pooling, precision = settings.pooling, settings.encoder_precision
    identity = digest(weights, config, astuple(preprocessing), length, pooling, precision)
    return HubEncoder(name, identity, length, files, preprocessing, pooling, precision)
