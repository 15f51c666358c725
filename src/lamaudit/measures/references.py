"""Hand-built codes, which show what an error does and does not say."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.worlds import World
from lamaudit.measures.codes import Codes


def difference_code(states: Floats, pairs: Indices) -> Codes:
    """``z(x, y) = g(y) - g(x)``, which satisfies both identities on any pairing."""
    return Codes(pairs, states[pairs[:, 1]].astype(np.float64) - states[pairs[:, 0]])


def exact_potentials(world: World) -> dict[str, Floats]:
    """The g of the paper's three exact codes: controllable, nuisance, and their even mixture."""
    q, n = world.controllable, world.nuisance
    return {"controllable": q, "nuisance": n, "mixture": np.hstack([q, n]) / np.sqrt(2)}
