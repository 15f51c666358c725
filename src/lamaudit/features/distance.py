"""How far things move over one gap, and whether that is too little or too much to learn from."""

from __future__ import annotations

from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.formatting import percent
from lamaudit.core.hashing import random_stream
from lamaudit.core.notices import Notice
from lamaudit.data.dataset import Dataset
from lamaudit.features.motion import transition_motion

TOO_LITTLE, TOO_MUCH = 0.02, 0.25
"""Rules of thumb, in frame sides: about a pixel of a frame of 64, and a quarter of the frame."""

_RECORDINGS, _TRANSITIONS, _FEWEST_TRANSITIONS, _FRAMES = 8, 96, 24, 400


def _sample(dataset: Dataset) -> Indices:
    """Transitions of a few recordings: the fewer, the more frames each one spans."""
    rng = random_stream("distance")
    recordings = rng.permutation(np.unique(dataset.recording))[:_RECORDINGS]
    rows = np.flatnonzero(np.isin(dataset.recording, recordings))
    span = np.diff(dataset.state_frame[dataset.pairs(rows)]).mean()
    count = np.clip(_FRAMES // max(span, 1), _FEWEST_TRANSITIONS, _TRANSITIONS)
    return np.sort(rng.permutation(rows)[: int(count)])


def distances_moved(dataset: Dataset) -> tuple[dict[str, Any], list[Notice]]:
    """How far a sample of transitions goes, in frame sides, and a warning about the gap if due.

    Returns:
        JSON values: the number of ``transitions`` and of those ``measured``; each camera's kind
        under ``cameras``; and, if any was measured, the ``median`` and ``ninth_decile`` of the
        distance in the camera where it is largest. A shaken camera's own motion does not count.
    """
    assert dataset.frames is not None
    motion = transition_motion(dataset, _sample(dataset))
    counted, _ = motion.counted()
    each = [motion.only(camera).counted()[0] for camera in range(len(motion.kinds))]
    measured = np.isfinite(counted).all(axis=1) & bool(counted.shape[1])
    far = np.max([np.linalg.norm(one[measured], axis=1) for one in each], axis=0)
    cameras = dict(zip(dataset.frames.cameras, motion.kinds, strict=True))
    found: dict[str, Any] = {"transitions": len(counted), "measured": len(far), "cameras": cameras}
    if not len(far):
        return found, []
    found["median"], found["ninth_decile"] = np.quantile(far, [0.5, 0.9]).tolist()
    if found["ninth_decile"] < TOO_LITTLE:
        message = (
            f"At this gap, nine transitions in ten move less than {percent(TOO_LITTLE)} of the "
            "frame's side, which may be too little to learn from: repeating the source is then "
            "nearly right. Try a longer gap."
        )
        return found, [Notice("little-motion", message)]
    if found["median"] > TOO_MUCH:
        message = (
            f"At this gap, most transitions move more than {percent(TOO_MUCH)} of the frame's "
            "side, which may be too much to learn from: a code then does best by describing the "
            "target. Try a shorter gap."
        )
        return found, [Notice("much-motion", message)]
    return found, []
