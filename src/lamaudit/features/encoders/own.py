"""The user's own encoder: ``--encoder FILE.py:NAME``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.locks import locked
from lamaudit.core.progress import say
from lamaudit.core.store import Entry, Store
from lamaudit.features.cache import weights_digest
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.precision import same_features, without_tf32
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.devices import confined_to
from lamaudit.usercode.loading import split_spec
from lamaudit.usercode.released import named_weights
from lamaudit.usercode.user_code import UserCode, seeded

_FRAMES_IN_A_GPU_BATCH = 32
_CONTRACT = (
    "An encoder takes a uint8 tensor (B, height, width, 3), with a time axis after B if "
    "--clip-length is above 1, and returns numbers shaped (B, ...)."
)


@dataclass(frozen=True)
class EncoderTrial:
    """How the calling process tries an encoder.

    Attributes:
        frames: Gives a few (n, height, width, 3) frames of the data.
        device: Gives the device to try it on.
    """

    frames: Callable[[], Array]
    device: Callable[[], str]


def _load(code: UserCode, clip_length: int, device: str) -> Loaded:
    import torch

    from lamaudit.features.staging import stager

    with code.watched():
        found = code.load()
        with seeded(0):  # So that every worker draws the same weights for a random projection.
            function = found() if isinstance(found, type) else found
        if not callable(function):
            raise InputError("is not callable", _CONTRACT, code.label)
        if isinstance(function, torch.nn.Module):
            function.eval().to(device)

    def encode(clips: Array | torch.Tensor) -> Floats:
        frames = torch.as_tensor(clips if clip_length > 1 else clips[:, 0])
        with code.watched(), without_tf32(), torch.no_grad():
            result = function(frames.to(device))
        if isinstance(result, torch.Tensor):
            result = result.float().cpu().numpy()
        shape = getattr(result, "shape", None)
        if not isinstance(result, np.ndarray) or result.shape[:1] != (len(clips),):
            got = f"a {type(result).__name__}" if shape is None else f"the shape {shape}"
            cause = f"returned {got} for an input shaped {tuple(frames.shape)}"
            raise InputError(cause, _CONTRACT, code.label)
        return result.reshape(len(clips), -1).astype(np.float32)

    batch = 1 if device == "cpu" else max(1, _FRAMES_IN_A_GPU_BATCH // clip_length)
    return Loaded(np.asarray, encode, batch, stager(device))


@dataclass(frozen=True)
class OwnEncoder:
    """A function, a module, or a class that is built without arguments."""

    label: str
    identity: str
    clip_length: int
    files: tuple[Path, ...]
    cached_as: tuple[str, str | None]
    code: UserCode = field(compare=False)

    def load(self, device: str) -> Loaded:
        return _load(self.code, self.clip_length, device)


def _first_stored(
    store: Store, key: str, array: Array, fits: Callable[[Array], bool] = lambda _: True
) -> Array:
    """The array under a key. ``array`` takes its place if there is none that ``fits``."""
    with locked(store.root / ".trial.lock", wait=True):
        if store.intact(key) and fits(stored := store.read(key).arrays["array"]):
            return stored
        store.write(key, Entry({"array": array}))
        return array


def _trial_features(
    code: UserCode, length: int, trial: EncoderTrial, store: Store
) -> tuple[str, Floats] | None:
    """A hash of a few fixed frames, and their features; None if it cannot run here."""
    try:
        # The first frames of this size that the cache ever saw, so that other data changes nothing.
        frames, device = trial.frames(), trial.device()
        frames = _first_stored(store, f"trial-frames/{digest(frames.shape[1:])}", frames)
        clips = (np.arange(len(frames))[:, None] + np.arange(length)) % len(frames)
        with confined_to(device), seeded(0, device):
            encode = _load(code, length, device).encode
            return digest(frames), np.concatenate([encode(frames[clip][None]) for clip in clips])
    # A login node may lack the GPU. A fault of the encoder or the data is reported by its job.
    except (Exception, SystemExit) as error:
        say(
            f"{code.label} could not be tried here ({type(error).__name__}), so the cache knows it "
            "by its files alone."
        )
        return None


def own_encoder(
    spec: str, settings: EncoderSettings, cache: Path, trial: EncoderTrial
) -> OwnEncoder:
    """The encoder for ``FILE.py:NAME``, known by the files that it uses and by what it returns."""
    code, length, store = UserCode.of(spec), settings.clip_length or 1, Store(cache / "features")
    tried = _trial_features(code, length, trial, store)
    code = code.identified(store, load=False)
    with code.watched():
        identity = digest(code.identity, length, "traced")
    if tried is not None:
        frames, features = tried
        key = f"trial-features/{digest(identity, frames)}"
        features = _first_stored(store, key, features, lambda old: same_features(old, features))
        identity = digest(identity, features)
    released = None
    if code.is_released:
        weights = dict.fromkeys(weights_digest(file, cache) for file in named_weights(spec))
        released = digest(code.identity, list(weights), length)
    files = (split_spec(spec)[0], *map(Path, code.files()))
    return OwnEncoder(code.label, identity, length, files, (identity, released), code)
