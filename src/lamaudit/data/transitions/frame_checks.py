"""Signs that a camera did not work: blank or frozen recordings, and stale first frames."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.data.media.array_tracks import ArrayTrack
from lamaudit.data.media.images import difference
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Track

_NOISE_LEVELS = 4
_SAMPLED_RECORDINGS = 8


def stillness(track: Track, frames: Indices) -> str:
    """``blank`` or ``frozen`` if the track shows one picture on all these frames, else empty.

    Decoding stops at the first frame that differs. Damage is left for extraction to report.
    """
    if isinstance(track, ArrayTrack) and track.costly:
        return ""
    with suppress(InputError):
        images = track.read(np.unique(frames).tolist())
        first = next(images)
        blank = np.ptp(first, axis=(0, 1)).max() <= _NOISE_LEVELS
        if blank and all(difference(first, image) < 0.5 for image in images):
            return "blank"
        if not blank and all(np.array_equal(first, image) for image in images):
            return "frozen"
    return ""


def warn_of_stale_starts(tracks: Mapping[str, Track], log: ReadLog) -> None:
    """Warn if recordings open with a frame from before their reset. The first few are looked at.

    A first frame is stale if it is far closer to the previous recording's last frame than to its
    own second one, or if the step after it dwarfs the next two.
    """
    sample = [name for name, track in tracks.items() if track.length > 4][:_SAMPLED_RECORDINGS]
    stale, previous = [], None
    for name in sample:
        with suppress(InputError):
            *opening, last = tracks[name].read([0, 1, 2, 3, tracks[name].length - 1])
            jump, *later = map(difference, opening, opening[1:])
            left_over = previous is not None and 4 * difference(previous, opening[0]) < jump
            if jump > _NOISE_LEVELS and jump > (1.2 if left_over else 8) * max(later):
                stale.append(name)
            previous = last
    if len(stale) > 1 and 3 * len(stale) > len(sample):
        log.warn(
            "stale-first-frame",
            f"The first frame seems to be from before the reset in {len(stale)} of the "
            f"{len(sample)} recordings looked at ({some(stale, 3)}). --skip-frames 1 leaves out "
            "the first frame of every recording.",
        )
