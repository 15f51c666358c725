"""Whether a row holds the action that follows its frame, or the one that led to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import PIL.Image

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.stacks import newest_frame
from lamaudit.data.recording import Recording
from lamaudit.data.transitions.actions import discrete_choices

_STATE_ROWS, _FRAMES, _FEWEST_STEPS = 8000, 600, 40
_SIDE, _CELLS, _WIDEST, _FOLDS = 32, 4, 128, 4
_BOX = PIL.Image.Resampling.BOX
_UNCLEAR = "it is not clear which action caused a step"
_WHICH_OFFSET = (
    "If a row holds the action that led to its frame, give --action-offset 1; if it holds the one "
    "that follows, --action-offset 0."
)

Stretch = tuple[Floats, Floats]
"""The (T, D) changes over some successive steps, and the (T + 1, A) actions of their rows."""


def find_action_offset(name: str, recordings: Sequence[Recording], layout: Layout) -> int:
    """The offset of a layout that does not state it, from a sample of its recordings.

    It is 1 where episodes open with a placeholder for the action that led to the reset, and else
    0. If the motion clearly says otherwise, the user must decide.
    """
    acted = [(r, r.actions) for r in recordings if r.actions is not None and len(r.actions) > 1]
    acted = [(r, actions) for r, actions in acted if r.steps_per_frame == 1]
    if len({actions.shape[1] for _, actions in acted}) != 1:
        return 0
    opening = np.array([a[:2] if len(a) == r.length else np.ones_like(a[:2]) for r, a in acted])
    zeros, next_zeros = np.mean(~opening.any(2), axis=0) > 0.75
    filled = np.isnan(opening[:, 0]).all(1).mean() > 0.75
    offset = int(filled or (layout.replay_buffer and zeros))
    if offset and not filled and next_zeros:
        cause = "episodes open with rows of zeros, which may be a placeholder or a robot at rest"
        raise InputError(f"{_UNCLEAR}: {cause}", _WHICH_OFFSET, name)
    for stretches in _evidence(acted, layout):
        fits, steps = _fits(stretches)
        # Motion that lags its command can fail the finer readings under a true offset of 1.
        for own, later in fits[:1] if offset else fits:
            if _contradict(offset, own, later, steps):
                yet = "episodes open with a placeholder for an action, yet " if offset else ""
                raise InputError(
                    f"{_UNCLEAR}: {yet}the step from row t to t + 1 explains {later.mean():.0%} "
                    f"of row t + 1's action, and {own.mean():.0%} of row t's",
                    _WHICH_OFFSET,
                    name,
                )
        if any(np.mean(fit, axis=1).max() > 0.2 for fit in fits):
            break
    return offset


def _contradict(offset: int, own: Floats, later: Floats, steps: int) -> bool:
    """Whether the (A,) fits of a step to its own and the next row clearly deny this offset."""
    if offset:
        # Motion lags its command, so the row before the right one often fits somewhat better.
        return bool(np.mean(own - later) > 0.75)
    beyond_chance = np.max(later - own) > 0.15 + 2 / np.sqrt(steps)
    return bool(beyond_chance and later.mean() > max(2 * own.mean(), own.mean() + 0.1))


def _evidence(acted: list[tuple[Recording, Floats]], layout: Layout) -> Iterator[list[Stretch]]:
    """The steps as the states show them and then, at the cost of decoding, as the camera does."""
    choices = discrete_choices([actions for _, actions in acted])
    if choices is not None:
        acted = [(recording, 1.0 * (actions == choices)) for recording, actions in acted]

    def rows(recording: Recording, actions: Floats, budget: int) -> range:
        count, size = min(recording.length or 0, len(actions)), max(20, budget // len(acted))
        first = max(1, (count - size) // 3)
        return range(first, min(count, first + size))

    stretches = []
    for recording, actions in acted:
        states = recording.pose if recording.features is None else recording.features
        if states is not None:
            span = rows(recording, actions, _STATE_ROWS)
            columns = slice(None, None, states.shape[1] // _WIDEST + 1)
            stretches.append((np.diff(states[span, columns].astype(float), axis=0), actions[span]))
    yield stretches
    stretches = []
    for recording, actions in acted:
        if recording.tracks and len(span := rows(recording, actions, _FRAMES)) > 2:
            # Damage is left for extraction to report.
            with suppress(InputError):
                stored = recording.tracks[0].read(span)
                shown = (newest_frame(row, layout.frame_stack[0]) for row in stored)
                small = [PIL.Image.fromarray(frame).resize((_SIDE, _SIDE), _BOX) for frame in shown]
                stretches.append((_motion(np.array(small, float)), actions[span]))
    yield stretches


def _motion(frames: Floats) -> Floats:
    """(T - 1, D) numbers that are about linear in the motion between (T, H, W, 3) frames.

    They are the low moments of the change, which show jumps, and its products with the picture's
    slopes, which show small shifts.
    """
    change, steps = np.diff(frames, axis=0), len(frames) - 1
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, _SIDE), 3)
    parts = [np.einsum("tyxc,yi,xj->tijc", change, basis, basis, optimize=True).reshape(steps, -1)]
    amount = 1 + np.abs(change).sum((1, 2, 3))[:, None]
    for slope in np.gradient(frames[1:] + frames[:-1], axis=(1, 2)):
        cells = (slope * change).reshape(steps, _CELLS, _SIDE // _CELLS, _CELLS, -1).sum((2, 4))
        parts += [cells.reshape(steps, -1), cells.sum((1, 2))[:, None] / amount]
    return np.hstack(parts)


def _fits(stretches: list[Stretch]) -> tuple[list[tuple[Floats, Floats]], int]:
    """How well a step explains each dimension of its own row's action, and of the next row's.

    There is a pair of R^2 for each reading: the action is the step; the changes of the two agree,
    which tells neighbouring rows of smooth actions apart; or a slowly changing action is a target,
    whose change is the step. The number of steps comes with them.
    """
    parts = [(s[:-1], s[1:], a[:-2], a[1:-1], a[2:]) for s, a in stretches if len(s) > 1]
    if len({part[0].shape[1] for part in parts}) != 1:
        return [], 0
    columns = [np.concatenate(column).astype(float) for column in zip(*parts, strict=True)]
    finite = np.isfinite(np.hstack(columns)).all(1)
    earlier_step, step, earlier, own, later = (column[finite] for column in columns)
    if len(step) < _FEWEST_STEPS or not (varies := np.ptp(own, axis=0) > 0).any():
        return [], 0
    earlier, own, later = earlier[:, varies], own[:, varies], later[:, varies]
    plain, change = _explained(step, own), step - earlier_step
    fits = [
        (plain, _explained(step, later)),
        (_explained(change, own - earlier), _explained(change, later - own)),
    ]
    if np.mean((later - own).var(0) / own.var(0)) < 0.5:
        # A controller that reacts to the step changes its action by it, too.
        own_fit = np.maximum(plain, _explained(step, own - earlier))
        fits.append((own_fit, _explained(step, later - own)))
    return fits, len(step)


def _explained(inputs: Floats, targets: Floats) -> Floats:
    """(A,) the cross-validated R^2, at least 0, of a ridge from (n, D) inputs to (n, A) targets."""
    x, y = ((v - v.mean(0)) / np.where(v.std(0) > 0, v.std(0), 1) for v in (inputs, targets))
    x, errors = x.clip(-5, 5), np.empty_like(y)
    for fold in range(_FOLDS):
        held = np.arange(len(x)) * _FOLDS // len(x) == fold
        gram = x[~held].T @ x[~held] + x.shape[1] * np.eye(x.shape[1])
        errors[held] = y[held] - x[held] @ np.linalg.solve(gram, x[~held].T @ y[~held])
    return np.asarray((y.var(0) - np.mean(errors**2, axis=0)).clip(0))
