"""Two estimates of the part of a code that is a copy of one frame: on a still, and across a cut."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from lamaudit.core.arrays import Floats
from lamaudit.measures.content.steps import Steps, energy
from lamaudit.measures.fitting.probe import Probe
from lamaudit.measures.fitting.ridge import Ridge

COPY = 0.8
"""The copying across a cut above which a code, or a direction of it, is a copy."""

_SMALL_STEPS, _LEAST_SIGNAL = 0.25, 0.01
_CUT_AXES, _PAIRS_AN_AXIS = 128, 8


def signal_share(steps: Steps, still: Ridge, at_source: Floats, at_target: Floats) -> float:
    """The share of the variance of z(a, a) that is shown to be no noise, on validation.

    It is what the source's features explain or, if that is more, what z(b, b) shares with it over
    the smallest steps.

    Args:
        still: z(a, a) in every split.
        at_source: (n, width) the centred z(a, a) of the validation pairs.
        at_target: Their z(b, b).
    """
    sizes, variance = steps.sizes["val"], energy(at_source).mean()
    if still.is_constant or not variance or not sizes.any():
        return 1.0
    probe = Probe(still.rows, predicted=("val",))
    small = (sizes > 0) & (sizes <= np.quantile(sizes[sizes > 0], _SMALL_STEPS))
    noise = energy(at_source - at_target)[small].mean() / 2 / variance
    return max(1 - min(float(noise), probe.unexplained(probe.ridge(steps.source))), _LEAST_SIGNAL)


def copied_directions(code: Floats, cut: Floats, axes: Floats) -> Floats:
    """(width, k) an orthonormal basis of the directions that a scene cut leaves as they were.

    Along each, 2 Cov(z, z') / (Var z + Var z') is over ``COPY``.

    Args:
        code: (n, width) centred codes z.
        cut: The codes z' of the same pairs, with one frame replaced.
        axes: (width, axes) the code's principal axes, of which the leading ones are searched.
    """
    axes = axes[:, : min(_CUT_AXES, len(code) // _PAIRS_AN_AXIS)]
    own, other = code @ axes, cut @ axes
    if not own.any():
        return axes[:, :0]
    both, shared = own.T @ own + other.T @ other, own.T @ other
    copying, found = eigh(shared + shared.T, both + 1e-9 * np.trace(both) * np.eye(len(both)))
    return np.asarray(axes @ np.linalg.qr(found[:, copying > COPY])[0])
