"""Distances between the entries of a codebook, for a model that gives only their ids."""

from __future__ import annotations

import numpy as np

from lamaudit.measures.content.steps import Steps
from lamaudit.measures.fitting.ridge import Ridge

_CHANGE_AXES, _RARE = 24, 0.2


def with_distances(ids: Ridge, steps: Steps) -> list[Ridge]:
    """Forms of one-hot ids in which like ids are near. No action or label enters them.

    As they come, all ids are equally far apart, so a label of one says nothing of another. In the
    first form, ids are near if they follow one another in training. In the second, also if the
    frozen features change alike under them.
    """
    rows, (earlier, later) = ids.rows["train"], steps.in_a_row
    # A rare id's few neighbours are chance, so it is not scaled up in full.
    scale = 1 / np.sqrt(ids.variances + _RARE * ids.variances.mean())
    lagged = (rows[earlier] * scale).T @ (rows[later] * scale)
    lasting, directions = np.linalg.eigh(lagged + lagged.T)
    to_slow = scale[:, None] * directions * lasting.clip(0)
    slow = Ridge({split: part @ to_slow for split, part in ids.rows.items()}, ids.share)
    to_change = scale[:, None] ** 2 * ids.moments(steps.change.rows["train"][:, :_CHANGE_AXES])[1]
    change = Ridge({split: part @ to_change for split, part in ids.rows.items()}, ids.share)
    both = {split: np.hstack([slow.rows[split], change.rows[split]]) for split in ids.rows}
    return [slow, Ridge(both, ids.share)]
