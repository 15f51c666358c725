"""Building the transformers models."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from lamaudit.core.errors import InputError, require
from lamaudit.features.encoders.hub import weight_files
from lamaudit.features.encoders.network import Network
from lamaudit.usercode.checkpoint_files import read_files


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Keep each worker's loading bar and report off the terminal; we check the report below."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _pretrained(transformers: Any, folder: Path, clip_length: int) -> tuple[Any, dict[str, Any]]:
    config = transformers.AutoConfig.from_pretrained(folder, local_files_only=True)
    maker = transformers.AutoModel
    if config.model_type == "videomae":
        # Its positions are computed, not learned, so it can be built for any length.
        config.num_frames = clip_length
        if "VideoMAEForVideoClassification" in (config.architectures or ()):
            maker = transformers.VideoMAEForVideoClassification
    model, report = maker.from_pretrained(
        folder, config=config, local_files_only=True, output_loading_info=True
    )
    return model, report


def _fill_videomae_biases(model: Any, folder: Path, missing: set[str]) -> set[str]:
    """Read ``q_bias`` and ``v_bias``, as part of transformers 5 does not. Returns what it set."""
    filled: dict[str, torch.Tensor] = {}
    for name, bias in read_files(weight_files(folder)).items():
        layer, _, kind = name.removeprefix("videomae.").rpartition(".")
        if kind == "q_bias":
            # VideoMAE's keys have no bias.
            filled |= {f"{layer}.query.bias": bias, f"{layer}.key.bias": torch.zeros_like(bias)}
        elif kind == "v_bias":
            filled[f"{layer}.value.bias"] = bias
    model.base_model.load_state_dict(filled, strict=False)
    return {name for name in missing if name.removeprefix("videomae.") in filled}


def load_network(folder: Path, clip_length: int) -> Network:
    """The model in a folder."""
    transformers, remedy = require("transformers", "encoders"), "Download the model again."
    try:
        with _quiet(transformers.logging), torch.random.fork_rng(devices=[]):
            model, report = _pretrained(transformers, folder, clip_length)
    except Exception as error:  # Each format of weights has errors of its own.
        raise InputError(f"the model cannot be loaded ({error})", remedy, folder) from error
    # transformers fills what is missing with random numbers.
    missing = {key for key in report["missing_keys"] if not key.startswith("predictor.")}
    if missing and model.config.model_type == "videomae":
        missing -= _fill_videomae_biases(model, folder, missing)
    if missing:
        raise InputError(f"lacks {len(missing)} weights, such as {min(missing)}", remedy, folder)
    config = model.config
    patch = config.patch_size
    if config.model_type == "vjepa2":
        encoder = model.encoder
        return Network(encoder, lambda clips: encoder(clips).last_hidden_state, patch)
    if config.model_type == "videomae":
        norm = getattr(model, "fc_norm", None)
        return Network(model, lambda clips: model.base_model(clips)[0], patch, norm=norm)
    leading = 1 + getattr(config, "num_register_tokens", 0)
    return Network(model, lambda clips: model(clips[:, 0]).last_hidden_state, patch, leading)
