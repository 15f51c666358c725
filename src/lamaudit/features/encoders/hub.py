"""DINOv2, V-JEPA 2 and VideoMAE: finding a transformers model, and downloading it if need be."""

from __future__ import annotations

import json
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require
from lamaudit.core.hashing import digest
from lamaudit.core.terminal.progress import say
from lamaudit.features.cache import weights_digest
from lamaudit.features.encoders.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from lamaudit.features.encoders.protocol import Loaded, video_clip_length
from lamaudit.features.precision import cache_name
from lamaudit.features.settings import EncoderSettings, Pooling, Precision

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_KINDS = "pixels, a Hub id, a model folder, vjepa2.1:FILE, videomaev2:FILE or FILE.py:NAME"
IMAGE_MODELS = ("dinov2", "dinov2_with_registers")
VIDEO_MODELS = ("vjepa2", "videomae")


def read_json(path: Path) -> dict[str, Any]:
    """One of a model's configuration files."""
    remedy = "Give a folder as `save_pretrained` writes it, or download the model again."
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read ({error})", remedy, path) from error
    if not isinstance(values, dict):
        raise InputError("is not a model configuration", remedy, path)
    return values


def weight_files(folder: Path) -> list[Path]:
    """The files of weights that transformers would read; none, if a part is missing."""
    for pattern in _WEIGHTS:
        files = sorted(folder.glob(pattern))
        # A part is named like model-00001-of-00003.safetensors.
        if files and int(files[0].stem.partition("-of-")[2] or 1) <= len(files):
            return files
    return []


def _snapshot(name: str, patterns: list[str], *, local: bool) -> Path:
    hub = require("huggingface_hub", "encoders")
    repository, _, revision = name.partition("@")
    return Path(
        hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns, local_files_only=local
        )
    )


def _downloaded(name: str) -> Path | None:
    for pattern in _WEIGHTS:
        try:
            folder = _snapshot(name, ["*.json", pattern], local=True)
        except (OSError, ValueError):
            continue
        if weight_files(folder) and any(folder.glob("*preprocessor_config.json")):
            return folder
    return None


def _download(name: str, patterns: list[str]) -> Path:
    try:
        return _snapshot(name, patterns, local=False)
    except InputError:
        raise
    except Exception as error:  # The Hub's client raises errors of several libraries.
        reason = str(error).strip().split("\n")[0]
        remedy = f"Check the name and the network. An encoder is {_KINDS}."
        raise InputError(f"the encoder {name!r} cannot be downloaded ({reason})", remedy) from error


def config_folder(name: str) -> Path:
    """The folder of a model's configuration. A model on disk is used without asking the Hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path.absolute()
    if name.count("/") != 1 or name.startswith((".", "/", "~")) or path.exists():
        raise InputError(f"unknown encoder {name!r}", f"An encoder is {_KINDS}.")
    return _downloaded(name) or _download(name, ["*.json"])


def fetch_weights(name: str, folder: Path) -> list[Path]:
    """The weights that belong in ``config_folder(name)``."""
    if not weight_files(folder) and not Path(name).expanduser().is_dir():
        say(f"Downloading {name}.")
        for pattern in _WEIGHTS:
            if weight_files(_download(name, [pattern])):
                break
    if not (files := weight_files(folder)):
        remedy = "Give a model with model.safetensors or pytorch_model.bin, and all their parts."
        raise InputError("has no weights", remedy, name)
    return files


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
    def cached_as(self) -> str:
        return cache_name(self.identity, self.precision)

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
