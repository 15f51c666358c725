"""Demonstrations, end to end in a few arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.policy.benchmarks.protocol import Demonstration

_ACTION_LIMIT = 1 + 1e-4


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

    def windows(self, length: int) -> Indices:
        """(T, length) the steps from each step on; a demonstration's last repeats to fill them."""
        last = np.repeat(np.cumsum(self.lengths) - 1, self.lengths)
        steps = np.arange(len(last))[:, None] + np.arange(length)
        return np.asarray(np.minimum(steps, last[:, None]))
