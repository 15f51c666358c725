"""A few of a suite's frames, for the report."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import PIL.Image

from lamaudit.bench.design import ACTIONS_A_SCENE, GRID, GRID_ACTIONS, TASKS
from lamaudit.bench.suite import Suite

_SCENES, _ACTIONS, _QUALITY = 3, 4, 70
_SOURCE_SHARE = 0.35


def _tile(frames: Iterable[Any], caption: str) -> dict[str, str]:
    picture, stream = np.hstack(list(frames)).astype(np.uint8), io.BytesIO()
    PIL.Image.fromarray(picture).save(stream, "JPEG", quality=_QUALITY)
    return {"jpeg": base64.b64encode(stream.getvalue()).decode(), "caption": caption}


def pictures(suite: Suite) -> dict[str, list[dict[str, Any]]]:
    """The rows of two galleries: ``replays`` in several scenes, and a pair of all ``tasks``."""
    grid = suite.pairs[suite.use == GRID].reshape(-1, len(GRID_ACTIONS), 2)
    replays = []
    for scene, pairs in enumerate(grid[:_SCENES, :_ACTIONS], 1):
        tiles = []
        for action, pair in enumerate(pairs, 1):
            source, target = suite.pictures(pair)
            both = _SOURCE_SHARE * source + (1 - _SOURCE_SHARE) * target
            tiles.append(_tile([both], f"scene {scene}, action {action}"))
        replays.append({"label": "", "tiles": tiles})
    shown = {task: suite.pairs[suite.use == task][ACTIONS_A_SCENE] for task in TASKS}
    tasks = [_tile(suite.pictures(pair), task) for task, pair in shown.items()]
    return {"replays": replays, "tasks": [{"label": "", "tiles": tasks}]}
