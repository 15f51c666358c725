"""Cameras whose every row stacks the last few frames, as agents store their observations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise

import numpy as np

from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Image
from lamaudit.data.recording import Track

_ROWS_A_TRACK, _PAIRS = 12, 12


def _row_pairs(tracks: Iterable[Track], seen: list[Image]) -> Iterator[tuple[Image, Image]]:
    """Successive rows that differ, from the middle of each track. ``seen`` gets a first row."""
    for track in tracks:
        first = max(0, (track.length - _ROWS_A_TRACK) // 2)
        # Damage is left for extraction to report.
        with suppress(InputError):
            rows = list(track.read(range(first, min(track.length, first + _ROWS_A_TRACK))))
            seen += rows[:1]
            yield from (pair for pair in pairwise(rows) if not np.array_equal(*pair))


def find_stack(camera: str, tracks: Iterable[Track]) -> int:
    """How many frames a row of this camera holds; negative if the newest comes first.

    In a stack, each frame moves on by one place from one row to the next, to the bit.
    """
    seen: list[Image] = []
    pairs = list(islice(_row_pairs(tracks, seen), _PAIRS))
    channels = seen[0].shape[2] if seen else 3
    for size in (size for size in (1, 3, 4) if channels > size and not channels % size):
        for order in (1, -1):
            ordered = (pair[::order] for pair in pairs)
            moved = sum(np.array_equal(a[..., size:], b[..., :-size]) for a, b in ordered)
            if 2 * moved > len(pairs):
                return order * (channels // size)
    rows = [*seen, *(row for pair in pairs for row in pair)]
    if channels == 3 or (channels == 4 and all((r[..., 3] == r[0, 0, 3]).all() for r in rows)):
        return 1
    remedy = "Give --frame-stack 4 for a stack, or --frame-stack 1 for colour and alpha."
    cause = "the frames do not show whether they are a stack of grey frames, or colour and alpha"
    if channels != 4:
        cause = "they do not move on from row to row as a stack of frames does"
        remedy = (
            "If a row stacks N frames, give --frame-stack N. Where frames have two leading axes, "
            "either axis may be time: save one array an episode."
        )
    raise InputError(f"the camera {camera} has {channels} channels, and {cause}", remedy)


def newest_frame(row: Image, stack: int) -> Image:
    """(H, W, 3) the newest of the frames in a (H, W, C) row; see ``find_stack``."""
    size, rest = divmod(row.shape[2], abs(stack) or row.shape[2] + 1)
    if rest or size not in (1, 3, 4):
        cause = f"a row of {row.shape[2]} channels does not hold {stack} grey or colour frames"
        raise InputError(cause, "Correct --frame-stack.")
    frame = row[..., -size:] if stack > 0 else row[..., :size]
    return frame.repeat(3, 2) if size == 1 else frame[..., :3]
