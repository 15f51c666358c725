"""Quaternions among a pose's numbers. q and -q are one rotation, so their signs mean nothing."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices

_OFF_UNIT = 0.04
_SAME_ROTATION = 0.9


def _off_unit(squares: Floats) -> float:
    """The largest distance from 1 of the sums of (N, 4) squares.

    It is infinite for a gripper at 1 or -1 beside three small numbers, which add to its length
    where a quaternion's would take from it.
    """
    errors, small = np.abs(squares.sum(1) - 1), squares.sum(1) - squares.max(1)
    return float(errors.max()) if 2 * errors.sum() < small.sum() else np.inf


def find_quaternions(values: Floats) -> list[Indices]:
    """The runs of four columns of (N, D) values that always have length 1."""
    blocks = [np.arange(first, first + 4) for first in range(values.shape[1] - 3)]
    free, found = np.ones(values.shape[1], bool), []
    errors = [_off_unit(values[:, block].astype(float) ** 2) for block in blocks]
    # A small neighbour hardly changes the length, so the closest fits choose first.
    for place in np.argsort(errors, kind="stable"):
        if errors[place] < _OFF_UNIT and free[block := blocks[place]].all():
            free[block] = ~values[:, block].any(0)
            found.append(block)
    return found


def without_sign_changes(path: Floats) -> Floats:
    """(T, D) values in which no quaternion jumps from q to -q, so that rows can be averaged."""
    path, rows = path.copy(), np.flatnonzero(np.isfinite(path).all(1))
    for block in find_quaternions(path[rows]) if len(rows) else ():
        turns = path[np.ix_(rows, block)]
        jumps = np.sum(turns[1:] * turns[:-1], axis=1) < 0
        path[np.ix_(rows[1:][jumps.cumsum() % 2 == 1], block)] *= -1
    return path


def same_rotation(quaternions: Floats, pose: Floats) -> Indices | None:
    """The columns of the (N, P) pose that stay close to these (N, 4), with w first or last."""
    orders = [np.roll(block, by) for block in find_quaternions(pose) for by in (0, 1, -1)]
    fits = [np.abs(np.sum(quaternions * pose[:, order], axis=1)).mean() for order in orders]
    return orders[np.argmax(fits)] if max(fits, default=0) > _SAME_ROTATION else None


def quaternion_offsets(steps: Floats, origin: Floats) -> Floats:
    """(N, steps, 4) minus (N, 4), whatever sign each was stored with. An origin may be zeros."""
    usual = np.linalg.eigh(steps[:, 0].T.astype(float) @ steps[:, 0])[1][:, -1]
    usual *= np.sign(usual[np.abs(usual).argmax()])
    origin = np.where((origin @ usual < 0)[:, None], -origin, origin)[:, None]
    beside = origin if origin.any() else usual
    return np.where(np.sum(steps * beside, axis=2, keepdims=True) < 0, -steps, steps) - origin
