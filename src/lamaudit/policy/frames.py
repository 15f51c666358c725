"""Demonstrations as the audit's kind of data set: every frame is a state."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.networks.backbones import unit_images
from lamaudit.policy.settings import PretrainingSettings

_THUMBNAIL = 16
_BLOCK = 256


def _thumbnails(images: Array) -> Floats:
    """(S, D) the space in which the swap matches step sizes, which no arm trains."""
    rows = []
    for first in range(0, len(images), _BLOCK):
        block = torch.tensor(images[first : first + _BLOCK])
        small = torch.nn.functional.adaptive_avg_pool2d(
            unit_images(block.flatten(0, 1)), _THUMBNAIL
        )
        rows.append(small.reshape(len(block), -1).numpy())
    return np.concatenate(rows)


def frame_pairings(
    name: str, data: Demonstrations, splits: Sequence[str], settings: PretrainingSettings
) -> Pairings:
    """The pairings of all transitions over ``gap`` frames, given each demonstration's split."""
    gap, numbers = settings.gap, np.arange(len(data.lengths))
    recording = np.repeat(numbers, data.lengths)
    frame = np.concatenate([np.arange(length) for length in data.lengths])
    frames_left = data.lengths[recording] - 1 - frame
    source = np.flatnonzero(frames_left >= gap)
    too_short = InputError(
        f"the demonstrations are too short or too still for triples with a gap of {gap} frames",
        "Lower --gap.",
        name,
    )
    if not len(source):
        raise too_short
    dataset = Dataset(
        name=name,
        recordings=tuple(f"demonstration {number}" for number in numbers),
        recording_split=np.array(splits),
        recording_group=numbers,
        state_recording=recording,
        state_frame=frame,
        source=source,
        target=source + gap,
        start=frame[source].astype(float),
        end=frame[source] + float(gap),
        following=np.where(frames_left[source] >= 2 * gap, np.arange(len(source)) + gap, -1),
        action=data.actions[data.windows(gap)[source]].reshape(len(source), -1),
        action_names=tuple(f"action {axis}" for axis in range(data.actions.shape[1])),
        features=_thumbnails(data.images),
        encoder="pixels",
    )
    pairings = Pairings(dataset, settings)
    if not all(len(pairings.starts(split)) for split in set(splits)):
        raise too_short
    return pairings
