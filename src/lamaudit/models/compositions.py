"""How a model composes and inverts its codes. The functions take tensors or arrays alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.measures.codes import Codes
from lamaudit.usercode.attributes import attribute

COMPOSITIONS = ("additive", "scaled-additive", "rotation")
OWN = "own"


@dataclass(frozen=True, eq=False)
class Composition:
    """``compose(z_ab, z_bc) -> z_ac`` and ``invert(z_ab) -> z_ba``, on batches of codes.

    Attributes:
        name: One of ``COMPOSITIONS``, from which it can be made again, or ``own``.
        identity: For ``rotation``, the (n, n) code of no motion, if that is not the unit matrix.
    """

    name: str
    compose: Callable[[Any, Any], Any]
    invert: Callable[[Any], Any]
    identity: Any = None


def _sum(z_ab: Any, z_bc: Any) -> Any:
    return z_ab + z_bc


def _negation(z_ab: Any) -> Any:
    return -z_ab


def _scaled_sum(z_ab: Any, z_bc: Any) -> Any:
    """DLAM's ``(z_ab + z_bc) / sqrt(2)``, for two steps of equal length."""
    return (z_ab + z_bc) / math.sqrt(2)


def _transposed(rotations: Any) -> Any:
    if rotations.ndim < 3 or rotations.shape[-1] != rotations.shape[-2]:
        raise InputError(
            f"the rotation composition needs square codes, and these are {tuple(rotations.shape)}",
            "Return codes shaped (batch, ..., n, n).",
        )
    return rotations.swapaxes(-1, -2)


def _rotation_product(identity: Any, r_ab: Any, r_bc: Any) -> Any:
    """RotVLA's ``R_ab E^T R_bc``, where E is the code of no motion."""
    _transposed(r_ab)
    return r_ab @ r_bc if identity is None else r_ab @ identity.swapaxes(-1, -2) @ r_bc


def _rotation_inverse(identity: Any, r_ab: Any) -> Any:
    """``E R_ab^T E``: the rotation whose product with R_ab is E."""
    return _transposed(r_ab) if identity is None else identity @ _transposed(r_ab) @ identity


def named_composition(name: str, identity: Any = None) -> Composition:
    """One of ``COMPOSITIONS``."""
    if name not in COMPOSITIONS:
        raise unknown_name("composition", name, COMPOSITIONS)
    if name == "rotation":
        product, inverse = (partial(f, identity) for f in (_rotation_product, _rotation_inverse))
        return Composition(name, product, inverse, identity)
    return Composition(name, _sum if name == "additive" else _scaled_sum, _negation)


def composition_of(model: object) -> Composition:
    """The one that a model names, with its own ``compose`` and ``invert`` where it has them."""
    name = str(attribute(model, "composition", "additive"))
    named = named_composition(name, attribute(model, "rotation_identity"))
    own: dict[str, Any] = {
        part: method for part in ("compose", "invert") if callable(method := attribute(model, part))
    }
    return replace(named, name=OWN, **own) if own else named


def composed(levels: Mapping[str, Codes], composition: Composition) -> dict[str, Codes]:
    """The levels under a composition of arrays. One shaped unlike the first stays additive."""
    shape = next(iter(levels.values())).values.shape
    # The measures know the plain algebra by these two functions.
    own = composition.name != "additive"
    compose, invert = (composition.compose, composition.invert) if own else (np.add, np.negative)
    return {
        name: replace(codes, compose=compose, invert=invert)
        if codes.values.shape == shape
        else codes
        for name, codes in levels.items()
    }


def composed_sample(composition: Composition, codes: Floats) -> dict[str, Floats]:
    """What a composition of the user's own makes of (n, ...) codes, by which to know it again."""
    if composition.name != OWN:
        return {}
    rows = np.array(codes, np.float64)
    return {
        "composed": composition.compose(rows, rows[::-1].copy()),
        "inverted": composition.invert(rows),
    }
