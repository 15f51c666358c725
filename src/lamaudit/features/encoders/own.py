"""The user's own encoder: ``--encoder FILE.py:NAME``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.locks import locked
from lamaudit.core.storage.store import Entry, Store
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.precision import without_tf32
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.trial import Trial, Tried, run_trials
from lamaudit.usercode.behaviour import FirstOutputs, known_by, modules_behind, weights_hash
from lamaudit.usercode.user_code import UserCode, seeded

_FRAMES_IN_A_GPU_BATCH = 32
_CONTRACT = (
    "An encoder takes a uint8 tensor (B, height, width, 3), with a time axis after B if "
    "--clip-length is above 1, and returns numbers shaped (B, ...)."
)


@dataclass(frozen=True)
class EncoderTrial:
    """What an encoder is tried on.

    Attributes:
        frames: Gives a few (n, height, width, 3) frames of the data.
        execution: Where the work runs.
    """

    frames: Callable[[], Array]
    execution: ExecutionSettings


def _built(code: UserCode, device: str) -> Any:
    import torch

    with code.running():
        found = code.load()
        with seeded(0):  # So that every worker draws the same weights for a random projection.
            function = found() if isinstance(found, type) else found
        if not callable(function):
            raise InputError("is not callable", _CONTRACT, code.label)
        if isinstance(function, torch.nn.Module):
            function.to(device)
    return function


def _loaded(
    function: Any, code: UserCode, clip_length: int, device: str, modules: list[Any]
) -> Loaded:
    """The encoder, ready to run. ``modules`` gains those that it uses."""
    import torch

    from lamaudit.features.staging import stager
    from lamaudit.usercode.modules import evaluating

    def encode(clips: Array | torch.Tensor) -> Floats:
        frames = torch.as_tensor(clips if clip_length > 1 else clips[:, 0])
        with code.running(), without_tf32(), evaluating(modules, preserve=False):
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
    cached_as: str
    code: UserCode = field(compare=False)
    trial_frames: Array = field(compare=False)
    first: FirstOutputs = field(compare=False)

    def load(self, device: str) -> Loaded:
        again = partial(_outputs, self.code, self.clip_length, self.trial_frames, device)
        self.first.require_repeated(again, device, self.label)
        return _loaded(_built(self.code, device), self.code, self.clip_length, device, [])


def _trial_frames(trial: EncoderTrial, store: Store) -> Array:
    """The first frames of this size that the cache ever saw, so that other data changes nothing."""
    frames = trial.frames()
    key = f"trial-frames/{digest(frames.shape[1:], 'several recordings')}"
    with locked(store.root / ".trial.lock", wait=True):
        if not store.intact(key):
            store.write(key, Entry({"frames": frames}))
        return store.read(key).arrays["frames"]


def _outputs(code: UserCode, length: int, frames: Array, device: str) -> Entry:
    """Its features of clips of these frames, and a hash of its weights."""
    clips = (np.arange(len(frames))[:, None] + np.arange(length)) % len(frames)
    with seeded(0, device):
        function = _built(code, device)
        modules = modules_behind(function)
        encode = _loaded(function, code, length, device, modules).encode
        features = np.concatenate([encode(frames[clip][None]) for clip in clips])
    return Entry({"features": features}, {"weights": weights_hash(modules)})


def _tried(code: UserCode, length: int, frames: Array, device: str) -> Entry:
    try:
        return _outputs(code, length, frames, device)
    except LamauditError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{code.label} raised {type(error).__name__}: {error}"
        raise LamauditError(f"extraction: {cause}") from error


def own_encoder(
    spec: str, settings: EncoderSettings, cache: Path, trial: EncoderTrial
) -> OwnEncoder:
    """The encoder for ``FILE.py:NAME``, known by its file and by what it returns."""
    code, length, store = UserCode.of(spec), settings.clip_length or 1, Store(cache / "features")
    frames = _trial_frames(trial, store)
    name = digest(code.source_hash, length, frames)
    only = Trial(code.label, lambda: name, partial(_tried, code, length, frames))
    (tried,) = run_trials([only], store, trial.execution, f"Trying {code.label}")
    if not isinstance(tried, Tried):
        raise tried
    identity = known_by(store, name, tried.entry)
    assert code.file is not None
    return OwnEncoder(
        code.label,
        identity,
        length,
        (code.file,),
        identity,
        code,
        frames,
        FirstOutputs(tried.entry, tried.hardware),
    )
