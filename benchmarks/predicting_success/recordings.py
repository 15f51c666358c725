"""A setting's demonstrations. They are rendered once, and the distractor is pasted on them."""

import io
from functools import cache

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.core.storage.files import atomic_path

from .worlds import SIDE, Episode

_DISC_RADIUS, _DISC_STEP, _DISC_COLOUR = 4.5, 4.0, np.array([60, 230, 60])  # In pixels of 64.


def write(path, content):
    """Write bytes, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def disc_places(number, length):
    """(length, 2) the disc's (x, y) in a recording: a random walk that bounces off the edges."""
    rng, span = random_stream("disc", number), SIDE - 2 * _DISC_RADIUS
    walk = rng.uniform(0, span, 2) + rng.normal(0, _DISC_STEP, (length, 2)).cumsum(axis=0)
    return _DISC_RADIUS + span - np.abs(walk % (2 * span) - span)


def with_disc(frames, places):
    """(T, cameras, SIDE, SIDE, 3) frames, with the disc at the same place in every view."""
    across, down = (np.arange(SIDE) + 0.5 - places[:, axis, None] for axis in (0, 1))
    distance = np.hypot(across[:, None], down[:, :, None])
    cover = (_DISC_RADIUS + 0.5 - distance).clip(0, 1)[:, None, :, :, None].astype(np.float32)
    return np.rint(frames + cover * (_DISC_COLOUR.astype(np.float32) - frames)).astype(np.uint8)


def _episode(out, setting, number):
    path = out / "demonstrations" / setting.world.name / f"{number}.npz"
    if not path.exists():
        np.savez(stream := io.BytesIO(), **setting.world.demonstration(number)._asdict())
        write(path, stream.getvalue())
    with np.load(path) as stored:
        found = Episode(**stored)
    if not setting.distractor:
        return found
    return found._replace(frames=with_disc(found.frames, disc_places(number, len(found.frames))))


@cache
def episodes(out, setting):
    """The episodes to train on, and those that are held out."""
    every = [_episode(out, setting, number) for number in range(sum(setting.recordings))]
    return every[: setting.recordings[0]], every[setting.recordings[0] :]
