"""From any model to the codes of a list of state pairs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.measures.codes import Codes, flatten
from lamaudit.models.protocol import Model

Observe = Callable[[Indices], Tensor]
"""Gives a batch of the model's inputs, on its device, for state indices."""


def observe_features(features: Floats, device: str = "cpu") -> Observe:
    """Serve rows of a table in float32."""
    return lambda states: torch.from_numpy(np.array(features[states], np.float32)).to(device)


def _array(values: Tensor) -> Array:
    values = values.detach().cpu()
    return (values.float() if values.dtype in (torch.bfloat16, torch.half) else values).numpy()


def _levels(output: object, batch: int) -> dict[str, Tensor]:
    levels = dict(output) if isinstance(output, Mapping) else {"": output}
    remedy = "Return one tensor with the batch on its first axis, or a dict of named ones."
    for name, code in levels.items():
        named = f" for {name!r}" if name else ""
        if not isinstance(code, Tensor):
            raise InputError(f"the model returned a {type(code).__name__}{named}", remedy)
        if code.ndim == 0 or len(code) != batch:
            shape = tuple(code.shape)
            raise InputError(f"the model returned shape {shape}{named} for {batch} pairs", remedy)
    if not set(levels) - {"ids"}:
        raise InputError("the model returned no code", remedy)
    return levels


def on_arrays(function: Callable[..., Tensor], device: str = "cpu") -> Callable[..., Floats]:
    """A function of float32 tensors, such as a model's own composition, as one of arrays."""

    def call(*codes: Floats) -> Floats:
        with torch.no_grad():
            tensors = [torch.tensor(code, dtype=torch.float32, device=device) for code in codes]
            return _array(function(*tensors)).astype(np.float64)

    return call


@torch.no_grad()
def encode(
    model: Model, observe: Observe, pairs: Indices, batch: int = 4096, device: str = "cpu"
) -> dict[str, Codes]:
    """The codes of ``pairs`` (from ``distinct_pairs``) at each level, the deciding one first."""
    if isinstance(model, torch.nn.Module):
        model.eval()
    embed, decode = getattr(model, "embed", None), getattr(model, "decode", None)
    known = np.unique(pairs)
    states = None
    if callable(embed):
        states = torch.cat(
            [embed(observe(known[at : at + batch])).cpu() for at in range(0, len(known), batch)]
        )

    parts: dict[str, list[Array]] = {}
    decoded = []
    for first in range(0, len(pairs), batch):
        source, target = pairs[first : first + batch].T
        levels = _levels(model(observe(source), observe(target)), len(source))
        for name, code in levels.items():
            # A copy, since a model may hand out a buffer that it fills again.
            parts.setdefault(name, []).append(_array(code).copy())
        if states is not None and callable(decode):
            deciding = next(code for name, code in levels.items() if name != "ids")
            source_state = states[np.searchsorted(known, source)].to(deciding.device)
            decoded.append(flatten(_array(decode(deciding, source_state))))

    arrays = {name: np.concatenate(blocks) for name, blocks in parts.items()}
    shared: dict[str, Any] = {"states": None if states is None else _array(states)}
    for name in ("compose", "invert"):
        if callable(own := getattr(model, name, None)):
            shared[name] = on_arrays(own, device)
    deciding_only = {
        "ids": flatten(arrays.pop("ids")) if "ids" in arrays else None,
        "codebook_size": getattr(model, "codebook_size", None),
        "decoded": np.concatenate(decoded) if decoded else None,
        "decoder": getattr(model, "decoder_matrix", None),
    }
    codes: dict[str, Codes] = {}
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise FloatingPointError("the model's codes hold NaN or infinity")
        codes[name] = Codes(pairs, values, **shared, **({} if codes else deciding_only))
    return codes
