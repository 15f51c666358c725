"""What a user's model receives for a state: its features as stored, or its frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lamaudit.core.arrays import Array, Indices, pair_numbers
from lamaudit.core.hashing import digest
from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import Dataset
from lamaudit.data.media.frames import frames_key
from lamaudit.models.protocol import Pixels
from lamaudit.pairing.context import Timeline

if TYPE_CHECKING:
    from torch import Tensor

    from lamaudit.features.frame_store import FrameStore

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_SD = np.array([0.229, 0.224, 0.225], np.float32)


def arrange(frames: Array, pixels: Pixels) -> Array:
    """uint8 frames (B, cameras, height, width, 3), scaled and laid out as ``pixels`` says."""
    # The layout comes first, since bytes move faster than floats.
    if pixels.cameras == "channels":
        frames = np.concatenate(list(frames.swapaxes(0, 1)), axis=-1)
    channels = frames.shape[-1]
    shape = (channels, 1, 1) if pixels.layout == "chw" else (channels,)
    frames = np.ascontiguousarray(np.moveaxis(frames, -1, -3) if pixels.layout == "chw" else frames)
    if pixels.scale == "byte":
        return frames
    scaled: Array = frames / np.float32(255)
    if pixels.scale == "signed":
        scaled *= 2
        scaled -= 1
    if pixels.scale == "imagenet":
        scaled -= np.resize(_IMAGENET_MEAN, shape)
        scaled /= np.resize(_IMAGENET_SD, shape)
    return scaled


def as_frames(batch: Array, pixels: Pixels) -> Array:
    """The inverse of ``arrange``. Values out of range are clipped."""
    frames = np.nan_to_num(np.moveaxis(batch, -3, -1) if pixels.layout == "chw" else batch)
    if pixels.cameras == "channels":
        frames = np.stack(np.split(frames, frames.shape[-1] // 3, axis=-1), axis=1)
    if pixels.scale == "imagenet":
        frames = frames * _IMAGENET_SD + _IMAGENET_MEAN
    if pixels.scale == "signed":
        frames = (frames + 1) / 2
    scaled = frames * np.float32(1 if pixels.scale == "byte" else 255)
    return np.asarray(np.rint(scaled).clip(0, 255), np.uint8)


@dataclass(frozen=True, eq=False)
class Observations:
    """A model's inputs by state.

    Attributes:
        table: ``table[states]`` gives features or, with ``pixels``, frames.
        timeline: Finds the context of a pair.
    """

    table: Any
    pixels: Pixels | None = None
    timeline: Timeline | None = None

    def __call__(self, states: Indices, device: str = "cpu") -> Tensor:
        import torch

        from lamaudit.features.staging import stager

        rows = self.table[states]
        batch = arrange(rows, self.pixels) if self.pixels else np.array(rows, np.float32)
        return torch.as_tensor(stager(device)(batch), device=device)


@dataclass(frozen=True, eq=False)
class StackedFrames:
    """``table[states]`` with several frames a state, in the place of the cameras.

    Attributes:
        rows: (states, frames) the rows of ``table`` that each state is made of.
    """

    table: Any
    rows: Indices

    def __getitem__(self, states: Indices) -> Array:
        frames: Array = self.table[self.rows[states].ravel()]
        return frames.reshape(len(states), -1, *frames.shape[2:])


def _shown(dataset: Dataset, frame_stack: int) -> tuple[Dataset, Indices | None]:
    """The data set with a state for every frame of its stacks, and ``StackedFrames.rows``."""
    if frame_stack == 1 or dataset.frames is None:
        return dataset, None
    earlier = np.maximum(dataset.state_frame[:, None] - np.arange(frame_stack)[::-1], 0)
    wanted = pair_numbers(dataset.state_recording[:, None], earlier)
    distinct, places = np.unique(wanted, return_inverse=True)
    recording, frame = np.divmod(distinct, 1 << 32)
    shown = replace(dataset, state_recording=recording, state_frame=frame)
    return shown, places.reshape(earlier.shape)


def frame_store(dataset: Dataset, pixels: Pixels, cache_dir: Path | None = None) -> FrameStore:
    """The store of all frames that a model with these ``pixels`` is shown."""
    from lamaudit.features.frame_store import FrameStore

    shown = _shown(dataset, pixels.frame_stack)[0]
    return FrameStore(shown, pixels.size, cache_dir, crop=pixels.fit == "crop")


def frame_table(
    dataset: Dataset, pixels: Pixels, cache_dir: Path | None = None, fill: bool = True
) -> Any:
    """The frames by state. With ``fill`` they are decoded to disk now, and else when needed."""
    store, rows = frame_store(dataset, pixels, cache_dir), _shown(dataset, pixels.frame_stack)[1]
    if fill:
        store.fill()
    return store if rows is None else StackedFrames(store, rows)


def frames_digest(dataset: Dataset, frame_stack: int = 1) -> str:
    """A hash of the picture of every state, and of the earlier frames in its stack."""
    frames, shown = dataset.frames, _shown(dataset, frame_stack)[0]
    assert frames is not None
    recordings = range(len(dataset.recordings))
    each = tracked(f"Hashing {dataset.name}", recordings, len(recordings))
    contents = [frames_key(frames, one, shown.state_frames(one)) for one in each]
    return digest(contents, dataset.state_recording, dataset.state_frame)


def observations(
    dataset: Dataset, pixels: Pixels | None, cache_dir: Path | None = None, context: int = 0
) -> tuple[Observations, str]:
    """The inputs of a model on a data set, and a hash of them. Frames are decoded to disk now.

    Args:
        context: The frames that the model takes before a source. It enters the hash alone.
    """
    timeline = Timeline(dataset)
    earlier = (context, timeline.identity) if context else ()
    if pixels is None:
        return Observations(dataset.features, None, timeline), digest(dataset.features, *earlier)
    table = frame_table(dataset, pixels, cache_dir)
    content = frames_digest(dataset, pixels.frame_stack)
    identity = digest(content, upgrade.for_key(vars(pixels)), *earlier)
    return Observations(table, pixels, timeline), identity
