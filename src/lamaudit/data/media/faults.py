"""Cameras that are blank or frozen, and recordings that open with a stale frame."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.data.media.array_tracks import ArrayTrack
from lamaudit.data.media.frames import file_states
from lamaudit.data.media.images import difference
from lamaudit.data.notes import Notes
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Track

_NOISE_LEVELS = 4
_SAMPLED_RECORDINGS = 8


def stillness(track: Track, frames: Indices, notes: Notes) -> str:
    """``blank`` or ``frozen`` if the track shows one picture on all these frames, else empty."""
    if isinstance(track, ArrayTrack) and track.costly:
        return ""

    def over(numbers: list[int]) -> str:
        states = partial(file_states, [(track, numbers)])
        return notes.get("stillness", states, partial(_stillness, track, numbers))

    # The first transition nearly always settles it.
    return over(frames[0].tolist()) and over(np.unique(frames).tolist())


def _stillness(track: Track, numbers: list[int]) -> str:
    """Decoding stops at the first frame that differs. Damage is left for extraction to report."""
    with suppress(InputError):
        images = track.read(numbers)
        first = next(images)
        blank = np.ptp(first, axis=(0, 1)).max() <= _NOISE_LEVELS
        if blank and all(difference(first, image) < 0.5 for image in images):
            return "blank"
        if not blank and all(np.array_equal(first, image) for image in images):
            return "frozen"
    return ""


def _ends(track: Track) -> list[int]:
    return [0, 1, 2, 3, track.length - 1]


def _stale_starts(tracks: Mapping[str, Track]) -> list[str]:
    stale, previous = [], None
    for name, track in tracks.items():
        with suppress(InputError):
            *opening, last = track.read(_ends(track))
            jump, *later = map(difference, opening, opening[1:])
            left_over = previous is not None and 4 * difference(previous, opening[0]) < jump
            if jump > _NOISE_LEVELS and jump > (1.2 if left_over else 8) * max(later):
                stale.append(name)
            previous = last
    return stale


def warn_of_stale_starts(tracks: Mapping[str, Track], log: ReadLog) -> None:
    """Warn if recordings open with a frame from before their reset. The first few are looked at.

    A first frame is stale if it is far closer to the previous recording's last frame than to its
    own second one, or if the step after it dwarfs the next two.
    """
    sample = [name for name, track in tracks.items() if track.length > 4][:_SAMPLED_RECORDINGS]
    looked_at = {name: tracks[name] for name in sample}
    states = partial(file_states, [(track, _ends(track)) for track in looked_at.values()])
    stale = log.notes.get(["stale starts", sample], states, partial(_stale_starts, looked_at))
    if len(stale) > 1 and 3 * len(stale) > len(sample):
        log.warn(
            "stale-first-frame",
            f"The first frame seems to be from before the reset in {len(stale)} of the "
            f"{len(sample)} recordings looked at ({some(stale, 3)}). --skip-frames 1 leaves out "
            "the first frame of every recording.",
        )
