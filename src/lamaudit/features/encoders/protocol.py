"""What extraction asks of an encoder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Image
from lamaudit.features.settings import EncoderSettings


@dataclass(frozen=True)
class Loaded:
    """An encoder that is ready to run.

    Attributes:
        prepare: Resizes and crops one frame; done once however many clips hold the frame.
        encode: (B, T, height, width, 3) prepared frames, after ``stage``, to (B, D) features.
        batch: The largest B. On a CPU it is 1, which is no slower, and keeps a feature from
            depending on what else was encoded with it.
        stage: Copies a batch to the device. Like ``prepare``, it may run on another thread.
    """

    prepare: Callable[[Image], Array]
    encode: Callable[[Any], Floats]
    batch: int = 1
    stage: Callable[[Array], Any] = np.asarray


class Encoder(Protocol):
    """The description of an encoder: hashable, small, and made without importing torch."""

    @property
    def label(self) -> str:
        """Its name in reports."""

    @property
    def identity(self) -> str:
        """A hash of the weights, the code and the settings that decide a clip's feature."""

    @property
    def clip_length(self) -> int:
        """How many frames it sees of a state."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files behind ``identity``, which must not change while jobs wait."""

    @property
    def cached_as(self) -> str:
        """Its name in the cache."""

    def __hash__(self) -> int: ...

    def load(self, device: str) -> Loaded:
        """Read the weights from local files."""


def video_clip_length(name: str, settings: EncoderSettings, usual: int, tubelet: int) -> int:
    """The clip length of a video transformer that joins ``tubelet`` frames in each token."""
    if settings.pooling == "cls":
        raise InputError("has no class token", "Use --pooling mean or grid.", name)
    length = settings.clip_length or usual
    if length % tubelet:
        raise InputError(
            f"takes frames {tubelet} at a time, so a clip cannot have {length}",
            f"Give --clip-length a multiple of {tubelet}.",
            name,
        )
    return length
