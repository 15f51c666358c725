"""Optical flow between frames, as six numbers: how the whole frame moved, and things in it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import require
from lamaudit.data.dataset import Image

MOTION_NAMES = ("shift_x", "shift_y", "turn", "zoom", "things_x", "things_y")
"""x runs to the right and y down; a turn is clockwise. All are distances, in units of the frame's
side (the root of its area). A turn or a zoom counts by the RMS distance that it moves pixels."""

FRAME, SHIFT, THINGS = slice(0, 4), slice(0, 2), slice(4, 6)

SIDE = 64
"""Every frame is brought to about SIDE x SIDE pixels, in its own proportions."""

_NARROWEST, _CELLS, _GRID = 32, 8, 3
_FLAT, _TEXTURE, _PLAINLY_CHANGED = 2.0, 0.5, 12.0  # In levels of 255.
_FEWEST_POINTS, _FEWEST_CELLS = 24, 12
_LEAST_SPREAD = 2.0  # In cells. All of them have 3.2, and a disc of a quarter of them 1.6.
_SAME_SCENE, _ABOVE_NOISE = 0.5, 4


def opencv() -> Any:
    """Whichever ``cv2`` is installed. Without one, an error that says how to get it."""
    return require("cv2", "motion")


def shrunk(image: Image) -> Array:
    """The frame as the flow reads it: float32, of the working size, and slightly blurred."""
    cv2, (height, width) = opencv(), image.shape[:2]
    scale = SIDE / np.sqrt(height * width)
    size = [max(_NARROWEST, round(side * scale)) for side in (width, height)]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return np.asarray(cv2.GaussianBlur(small.astype(np.float32), (3, 3), 0.6))


def _squared(rows: Array) -> Array:
    """(height, width) the mean square over the colours."""
    return np.asarray((rows * rows) @ np.full(3, 1 / 3, np.float32))


def _difference(before: Array, after: Array) -> Array:
    """The change of each pixel, less that of the light on all of them."""
    change = after - before
    sample = np.sort(change[::4, ::4].reshape(-1, 3), axis=0)
    return np.asarray(change - sample[len(sample) // 2])


def _dense_flow(before: Array, after: Array, change: Array) -> Array:
    """(height, width, 2) DIS flow, along the colour in which ``change`` is largest.

    DIS reads one channel, and in plain grey a red thing can vanish against its background.
    """
    cv2, colours = opencv(), change.reshape(-1, 3)
    colour = np.linalg.eigh(colours.T @ colours)[1][:, -1]
    both = np.stack([before, after]) @ colour
    grey = ((both - both.min()) * (255 / (np.ptp(both) or 1))).astype(np.uint8)
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    method.setFinestScale(0)
    method.setVariationalRefinementIterations(0)
    # On frames this small, its own pyramid is too low for a step of over a tenth of the side.
    size = grey.shape[:0:-1]
    coarse = [max(_NARROWEST // 2, side // 4) for side in size]
    guess = method.calc(
        *(cv2.resize(one, coarse, interpolation=cv2.INTER_AREA) for one in grey), None
    )
    guess = cv2.resize(guess, size) * np.divide(size, coarse, dtype=np.float32)
    return np.asarray(method.calc(*grey, guess))


def _places(shape: tuple[int, ...]) -> Array:
    """(height, width, 2) the x and y of each pixel."""
    return np.ascontiguousarray(np.indices(shape[:2], np.float32)[::-1].transpose(1, 2, 0))


def _pulled_back(after: Array, places: Array) -> Array:
    cv2 = opencv()
    return np.asarray(cv2.remap(after, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def _look_alike(*frames: Array) -> bool:
    """Whether two frames correlate as views of one scene do."""
    one, other = (frame - frame.mean(axis=(0, 1)) for frame in frames)
    return bool(np.vdot(one, other) > _SAME_SCENE * np.linalg.norm(one) * np.linalg.norm(other))


def _similarity(before: Array, flow: Array) -> Array:
    """(2, 3) the shift, turn and zoom that most of the textured pixels follow; or no move."""
    cv2, inner = opencv(), np.s_[1:-1:_GRID, 1:-1:_GRID]
    across = before[1:-1:_GRID, 2::_GRID] - before[1:-1:_GRID, :-2:_GRID]
    down = before[2::_GRID, 1:-1:_GRID] - before[:-2:_GRID, 1:-1:_GRID]
    textured = _squared(across) + _squared(down) > (2 * _TEXTURE) ** 2
    points, fit = _places(flow.shape)[inner][textured], None
    if len(points) >= _FEWEST_POINTS:
        ends = points + flow[inner][textured]
        fit, _ = cv2.estimateAffinePartial2D(points, ends, method=cv2.LMEDS)
    return np.asarray(np.eye(2, 3) if fit is None else fit, np.float32)


def _moved_as_a_whole(if_still: Array, if_moved: Array) -> bool:
    """Whether the squared errors favour the moved frame, in most parts of it, far and wide.

    So one thing that crosses a blank background is a thing, and a still camera gives exactly zero.
    """
    cv2 = opencv()
    still, moved = (
        cv2.resize(errors, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) + _TEXTURE**2
        for errors in (if_still, if_moved)
    )
    in_favour, against = np.argwhere(still > 2 * moved), np.sum(moved > 2 * still)
    if len(in_favour) < max(_FEWEST_CELLS, against):
        return False
    return bool(in_favour.var(axis=0).sum() > _LEAST_SPREAD**2)


def _frame_numbers(fit: Array, places: Array) -> list[float]:
    centre = places[-1, -1] / 2
    radius = np.sqrt(centre @ centre / 3)
    shift = fit[:, :2] @ centre + fit[:, 2] - centre
    turn, zoom = np.arctan2(fit[1, 0], fit[0, 0]), np.log(np.hypot(*fit[:, 0]) or 1)
    return [*shift, radius * turn, radius * zoom]


def step_motion(before: Array, after: Array) -> Floats:
    """(6,) the ``MOTION_NAMES`` between two ``shrunk`` frames that are close in time.

    The things' motion is the mean flow relative to the frame's, with each pixel's squared change as
    its weight. It is all NaN across a scene cut, and to or from a frame of one colour.
    """
    motion = np.zeros(len(MOTION_NAMES))
    if any(np.abs(frame - frame[0, 0]).max() <= _FLAT for frame in (before, after)):
        return motion + np.nan
    change = _difference(before, after)
    weights = _squared(change)
    if weights.max() <= _TEXTURE**2:
        return motion
    flow = _dense_flow(before, after, change)
    fit, places = _similarity(before, flow), _places(flow.shape)
    moved = places @ fit[:, :2].T + fit[:, 2]
    steadied = _pulled_back(after, moved)
    if np.mean(weights > _PLAINLY_CHANGED**2) > 0.5 and not _look_alike(before, steadied):
        return motion + np.nan
    beyond = np.abs(moved - places[-1, -1] / 2) - places[-1, -1] / 2
    in_view = np.maximum(beyond[..., 0], beyond[..., 1]) <= 0
    left = _squared(_difference(before, steadied)) * in_view
    if _moved_as_a_whole(weights * in_view, left):
        motion[FRAME] = _frame_numbers(fit, places)
        # A thing neither follows the frame nor stays in its place, as a gripper in view does.
        of_things = np.minimum(1, left / (weights + _TEXTURE**2))
        flow = _dense_flow(before, after, change * np.sqrt(of_things)[..., None]) - (moved - places)
        weights = weights * of_things
    noise = _TEXTURE**2 + _ABOVE_NOISE * np.median(weights[::2, ::2])
    weights = np.maximum(weights - noise, 0).ravel()
    motion[THINGS] = weights @ flow.reshape(-1, 2) / (weights.sum() + _ABOVE_NOISE * noise)
    return motion / SIDE


def summed_motion(frames: Iterable[Image]) -> Floats:
    """(6,) the ``MOTION_NAMES`` from the first of one camera's frames to the last.

    Args:
        frames: Two or more RGB frames (height, width, 3) of uint8. Give those between the source
            and the target too: flow loses a small thing that jumps further than its own size.

    Returns:
        The sum of each ``step_motion``, and so NaN if there is a scene cut or a blank frame.
    """
    return np.asarray(np.sum([step_motion(*pair) for pair in pairwise(map(shrunk, frames))], 0))
