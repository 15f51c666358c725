"""The user's own encoder: ``--encoder FILE.py:NAME``."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.features.cache import weights_digest
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.settings import EncoderSettings
from lamaudit.usercode.loading import (
    absolute_spec,
    load_object,
    source_digest,
    source_files,
    split_spec,
    syntax_tree,
)

_WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".npy", ".npz")
_FRAMES_IN_A_GPU_BATCH = 32
_CONTRACT = (
    "An encoder takes a uint8 tensor (B, height, width, 3), with a time axis after B if "
    "--clip-length is above 1, and returns numbers shaped (B, ...)."
)


@dataclass(frozen=True)
class OwnEncoder:
    """A function, a module, or a class that is built without arguments."""

    label: str
    identity: str
    clip_length: int
    files: tuple[Path, ...]
    spec: str

    def load(self, device: str) -> Loaded:
        import torch

        # Seeded, so that every worker draws the same weights for a random projection.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            found = load_object(self.spec, self.identity)
            function = found() if isinstance(found, type) else found
        if not callable(function):
            raise InputError("is not callable", _CONTRACT, self.label)
        if isinstance(function, torch.nn.Module):
            function.eval().to(device)

        @torch.no_grad()
        def encode(clips: Array) -> Floats:
            frames = torch.from_numpy(clips if self.clip_length > 1 else clips[:, 0])
            result = function(frames.to(device))
            if isinstance(result, torch.Tensor):
                result = result.float().cpu().numpy()
            shape = getattr(result, "shape", None)
            if not isinstance(result, np.ndarray) or result.shape[:1] != (len(clips),):
                got = f"a {type(result).__name__}" if shape is None else f"the shape {shape}"
                cause = f"returned {got} for an input shaped {tuple(frames.shape)}"
                raise InputError(cause, _CONTRACT, self.label)
            return result.reshape(len(clips), -1).astype(np.float32)

        batch = 1 if device == "cpu" else max(1, _FRAMES_IN_A_GPU_BATCH // self.clip_length)
        return Loaded(np.asarray, encode, batch)


def named_weights(spec: str) -> list[Path]:
    """The files of weights that the source names in a string, beside it or in this folder."""
    return [
        path
        for file in source_files(spec)
        for node in ast.walk(syntax_tree(file))
        if isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and node.value.endswith(_WEIGHT_SUFFIXES)
        and "\n" not in node.value
        for folder in (file.parent, Path.cwd())
        if (path := folder / Path(node.value).expanduser()).is_file()
    ]


def own_encoder(spec: str, settings: EncoderSettings, cache: Path) -> OwnEncoder:
    """The encoder for ``FILE.py:NAME``. Its identity covers the source and the weights it names."""
    path, name = split_spec(spec)
    length = settings.clip_length or 1
    weights = named_weights(spec)
    contents = list(dict.fromkeys(weights_digest(file, cache) for file in weights))
    identity = digest(source_digest(spec), contents, length)
    files = (*source_files(spec), *weights)
    return OwnEncoder(f"{path.name}:{name}", identity, length, files, absolute_spec(spec))
