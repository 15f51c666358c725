"""The swap and the context as stateless functions, for a loader with its own starts and gaps."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from lamaudit.core.errors import InputError
from lamaudit.data.worlds import sequences_dataset
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import PairingSettings

# A long episode is taken in blocks of this many steps, which bounds the cost of a call.
_BLOCK = 64


def context_frames(source: int, target: int, gap: int, *, length: int, context: int) -> list[int]:
    """The frames that an audit gives a model as the context of the pair (source, target).

    They are ``gap`` apart, and end one gap from the source, on the side away from the target:
    earlier frames as a rule, and later ones where the target, such as an impostor, is the earlier.
    Where the episode runs out, its first or last frame stands in.

    Args:
        length: The episode's frames.
        context: How many frames the model takes before the source.
    """
    source, target, gap, length = map(operator.index, (source, target, gap, length))
    if gap < 1 or context < 0 or not (0 <= source < length and 0 <= target < length):
        raise InputError(
            f"the frames {source} and {target} of {length} have no context of {context} "
            f"at a gap of {gap}",
            "Keep both frames below length, gap >= 1 and context >= 0.",
        )
    away = gap if target < source else -gap
    return [min(max(source + steps * away, 0), length - 1) for steps in range(context, 0, -1)]


def impostor(
    episode: str | int,
    t: int,
    gap: int,
    *,
    seed: int,
    length: int | None = None,
    features: Any = None,
    settings: PairingSettings | None = None,
) -> int | None:
    """The frame that stands in for frame ``t + gap``; None if the episode offers none.

    The episode is cut into back-to-back windows through t, and the audit's own swap is applied to
    them. So an impostor is a whole number of gaps from t, and is never the true successor, the
    source or its predecessor. The answer depends on the arguments alone. For a triple, call it for
    t and for ``t + gap``; the answers differ unless the episode has only one to give.

    Args:
        seed: The realisation. Keep it for a whole run, so that a source keeps its impostor.
        length: The episode's frames. Given alone, it makes the draw uniform.
        features: (length, D) frozen features of the episode's frames. With them, the impostor is
            drawn among those that best match the size of the true step.
        settings: The swap's kind and guards, where they are not the defaults.
    """
    t, gap = operator.index(t), operator.index(gap)
    name = str(episode.item() if hasattr(episode, "item") else episode)
    swap = "uniform" if features is None else "matched"
    settings = settings or PairingSettings.model_validate({"swap": swap})
    if features is None and (length is None or settings.swap == "matched"):
        remedy = "Pass features= to match step sizes, or length= alone for a uniform swap."
        raise InputError(f"a {settings.swap} impostor cannot be drawn from this", remedy, name)
    frames = operator.index(len(features) if length is None else length)
    if features is not None and len(features) != frames:
        cause = f"has {frames} frames, and features for {len(features)}"
        raise InputError(cause, "Give one row of features a frame.", f"episode {name}")
    if gap < 1 or not 0 <= t < frames - gap:
        cause = f"has {frames} frames, so no transition of gap {gap} starts at frame {t}"
        raise InputError(cause, "Keep 0 <= t < length - gap, and gap >= 1.", f"episode {name}")

    grid = np.arange(t % gap, frames, gap)
    last = max(0, (len(grid) - 1) // _BLOCK - 1)
    block = min(t // gap // _BLOCK, last)
    grid = grid[block * _BLOCK : None if block == last else (block + 1) * _BLOCK + 1]
    # Without features, time itself is the space in which the guards keep their distance.
    points = np.asarray(grid if features is None else features[grid], np.float32)
    windows = sequences_dataset(name, points.reshape(1, len(grid), -1))
    pairings = Pairings(replace(windows, recordings=(f"{name}/{gap}/{grid[0]}",)), settings)
    drawn = pairings.draw("destroyed", (int(seed), name, gap, int(grid[0])))
    state = int(drawn[(t - grid[0]) // gap])
    return None if state < 0 else int(grid[state])
