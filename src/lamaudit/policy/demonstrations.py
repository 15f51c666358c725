"""Demonstrations, end to end in a few arrays, and as the audit's kind of data set."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.benchmarks.protocol import Demonstration
from lamaudit.policy.networks.backbones import unit_images
from lamaudit.policy.settings import PretrainingSettings

_ACTION_LIMIT = 1 + 1e-4
_THUMBNAIL = 16
_BLOCK = 256


def _fault(one: Demonstration, first: Demonstration) -> str | None:
    images, proprio, actions = one
    if images.dtype != np.uint8 or images.ndim != 5 or images.shape[-1] != 3:
        return f"images are {images.dtype} {images.shape}, not uint8 (T, cameras, H, W, 3)"
    if proprio.ndim != 2 or actions.ndim != 2:
        return f"proprio {proprio.shape} and actions {actions.shape} are not (T, P) and (T, A)"
    if not 0 < len(images) == len(proprio) == len(actions):
        return f"it has {len(images)} frames, {len(proprio)} states and {len(actions)} actions"
    if any(mine.shape[1:] != theirs.shape[1:] for mine, theirs in zip(one, first, strict=True)):
        return "its shapes differ from the first demonstration's"
    if not (np.isfinite(proprio).all() and np.isfinite(actions).all()):
        return "it has a value that is not finite"
    if np.abs(actions).max() > _ACTION_LIMIT:
        return f"an action reaches {np.abs(actions).max():.3g}, outside -1..1"
    return None


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """The fields of :class:`Demonstration`, joined along time, and each one's length."""

    images: Array
    proprio: Floats
    actions: Floats
    lengths: Indices

    @classmethod
    def gather(cls, given: Iterable[Demonstration], count: int, task: str) -> Demonstrations:
        """Check and join the first ``count`` demonstrations of a task."""
        kept: list[Demonstration] = []
        for number, one in zip(range(count), given, strict=False):
            kept.append(Demonstration(*map(np.asarray, one)))
            if fault := _fault(kept[-1], kept[0]):
                raise InputError(fault, "See docs/policy.md.", f"{task}, demonstration {number}")
        if len(kept) < count:
            raise InputError(
                f"has {len(kept)} demonstrations, and {count} are needed",
                "Lower --demos, --pretrain-demos or --probe-demos.",
                task,
            )
        images, proprio, actions = map(np.concatenate, zip(*kept, strict=True))
        lengths = np.array([len(one.actions) for one in kept])
        return cls(images, proprio.astype(np.float32), actions.astype(np.float32), lengths)

    @classmethod
    def join(cls, parts: Sequence[Demonstrations]) -> Demonstrations:
        """Several tasks' demonstrations as one set."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    @property
    def cameras(self) -> int:
        return int(self.images.shape[1])

    @property
    def image_size(self) -> tuple[int, int]:
        return self.images.shape[2], self.images.shape[3]

    def first(self, count: int) -> Demonstrations:
        """The first ``count`` demonstrations."""
        end = self.lengths[:count].sum()
        return Demonstrations(
            self.images[:end], self.proprio[:end], self.actions[:end], self.lengths[:count]
        )

    def at(self, steps: Indices, actions: Floats, lengths: Indices) -> Demonstrations:
        """The observations at some steps with other actions, as demonstrations of ``lengths``."""
        return Demonstrations(self.images[steps], self.proprio[steps], actions, lengths)

    def windows(self, length: int) -> Indices:
        """(T, length) the steps from each step on; a demonstration's last repeats to fill them."""
        last = np.repeat(np.cumsum(self.lengths) - 1, self.lengths)
        steps = np.arange(len(last))[:, None] + np.arange(length)
        return np.asarray(np.minimum(steps, last[:, None]))


def thumbnails(images: Array) -> Floats:
    """(S, D) small frames, as features that no arm trains."""
    rows = []
    for first in range(0, len(images), _BLOCK):
        block = torch.tensor(images[first : first + _BLOCK])
        small = torch.nn.functional.adaptive_avg_pool2d(
            unit_images(block.flatten(0, 1)), _THUMBNAIL
        )
        rows.append(small.reshape(len(block), -1).numpy())
    return np.concatenate(rows)


def _too_short(name: str, gap: int, what: str) -> InputError:
    cause = f"the demonstrations are too short{what} with a gap of {gap} frames"
    return InputError(cause, "Lower --gap.", name)


def transitions(
    name: str,
    data: Demonstrations,
    splits: Sequence[str],
    gap: int,
    observes_after_action: bool = False,
) -> Dataset:
    """All transitions over ``gap`` frames, each with the actions that made it. A state is a step.

    Args:
        splits: Each demonstration's split.
        observes_after_action: Each action stands beside the frame that follows it, so that a
            transition's actions start one row after its source.
    """
    numbers = np.arange(len(data.lengths))
    recording = np.repeat(numbers, data.lengths)
    frame = np.concatenate([np.arange(length) for length in data.lengths])
    frames_left = data.lengths[recording] - 1 - frame
    source = np.flatnonzero(frames_left >= gap)
    if not len(source):
        raise _too_short(name, gap, " for a transition")
    return Dataset(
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
        action=data.actions[data.windows(gap)[source + observes_after_action]].reshape(
            len(source), -1
        ),
        action_names=tuple(f"action {axis}" for axis in range(data.actions.shape[1])),
    )


def frame_pairings(
    name: str,
    data: Demonstrations,
    splits: Sequence[str],
    settings: PretrainingSettings,
    observes_after_action: bool = False,
) -> Pairings:
    """The real and destroyed pairings of the ``transitions``."""
    dataset = transitions(name, data, splits, settings.gap, observes_after_action)
    dataset = replace(dataset, features=thumbnails(data.images), encoder="pixels")
    pairings = Pairings(dataset, settings)
    if not all(len(pairings.starts(split)) for split in set(splits)):
        raise _too_short(name, settings.gap, " or too still for triples")
    return pairings
