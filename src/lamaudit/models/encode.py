"""From any model to the codes of a list of state pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats, Indices, to_array
from lamaudit.core.prefetch import map_ahead
from lamaudit.jobs.devices import available_cpus
from lamaudit.measures.codes import Codes, flatten
from lamaudit.models.compositions import composed
from lamaudit.models.protocol import Model, context_of
from lamaudit.models.stored_codes import require_finite
from lamaudit.models.wrapper import WrappedModel
from lamaudit.pairing.context import Timeline
from lamaudit.usercode.attributes import attribute

_MOST_INPUT_THREADS = 4  # Each holds two batches on the device.

Observe = Callable[[Indices], Tensor]
"""Gives a batch of the model's inputs for state indices, in new memory."""


def observe_features(features: Floats, device: str = "cpu") -> Observe:
    """Serve rows of a table in float32."""
    return lambda states: torch.from_numpy(np.array(features[states], np.float32)).to(device)


def model_inputs(
    model: WrappedModel, observe: Observe, pairs: Indices, timeline: Timeline | None
) -> list[Tensor]:
    """A model's arguments for (B, 2) state pairs: source, target and, if it takes one, context."""
    source, target = pairs.T
    inputs = [observe(source), observe(target)]
    if frames := context_of(model.model):
        assert timeline is not None
        states = timeline.context(source, target, frames)
        inputs.append(observe(states.ravel()).unflatten(0, states.shape))
    return inputs


def _zero_where_undefined(code: Tensor, pairs: Indices) -> Tensor:
    """The codes, with zero for a still frame (a, a) whose code is not finite.

    A model that divides by the size of the change gives 0 / 0 there, and is otherwise sound.
    """
    still = torch.as_tensor(pairs[:, 0] == pairs[:, 1], device=code.device)
    # Zero times a number is NaN just where that is not finite, and a sum is quicker than isfinite.
    undefined = still & (0 * code).reshape(len(code), -1).sum(dim=1).isnan()
    return code.masked_fill_(undefined.reshape(-1, *[1] * (code.ndim - 1)), 0)


def _input_threads(device: str) -> int:
    """Threads that read, scale and copy the next batches while the model works on this one."""
    cores = available_cpus()
    return min(1, cores - 1) if device == "cpu" else min(_MOST_INPUT_THREADS, cores)


def batches_of_codes(
    model: WrappedModel, observe: Observe, pairs: Indices, batch: int, timeline: Timeline | None
) -> Iterator[tuple[Indices, dict[str, Tensor]]]:
    """Each batch of the (P, 2) ``pairs``, with its code levels."""
    blocks = [pairs[first : first + batch] for first in range(0, len(pairs), batch)]
    threads = _input_threads(model.device) if len(blocks) > 1 else 0
    ready = map_ahead(lambda block: model_inputs(model, observe, block, timeline), blocks, threads)
    for block, inputs in zip(blocks, ready, strict=True):
        levels = model(*inputs, copy=False)
        yield block, {name: _zero_where_undefined(code, block) for name, code in levels.items()}


def _states(model: WrappedModel, observe: Observe, known: Indices, batch: int) -> Tensor:
    blocks = [known[first : first + batch] for first in range(0, len(known), batch)]
    ready = map_ahead(observe, blocks, _input_threads(model.device))
    return torch.cat([model.embed(seen).cpu() for seen in ready])


def encode(
    model: Model | WrappedModel,
    observe: Observe,
    pairs: Indices,
    batch: int = 4096,
    device: str = "cpu",
    timeline: Timeline | None = None,
) -> dict[str, Codes]:
    """The codes of ``pairs`` (from ``distinct_pairs``) at each level, the primary one first.

    A model that takes context needs the data's ``timeline``.
    """
    wrapped, known = WrappedModel.of(model, device), np.unique(pairs)
    parts: dict[str, list[Array]] = {}
    decoded = []
    with wrapped.running():
        states = _states(wrapped, observe, known, batch) if wrapped.embeds else None
        for block, levels in batches_of_codes(wrapped, observe, pairs, batch, timeline):
            for name, code in levels.items():
                parts.setdefault(name, []).append(to_array(code))
            if states is not None and wrapped.decodes:
                source_state = states[np.searchsorted(known, block[:, 0])]
                decoded.append(to_array(wrapped.decode(next(iter(levels.values())), source_state)))

    arrays = {name: np.concatenate(blocks) for name, blocks in parts.items()}
    embedded = None if states is None else to_array(states)
    primary_only: dict[str, Any] = {
        "ids": flatten(arrays.pop("ids")) if "ids" in arrays else None,
        "codebook_size": attribute(wrapped.model, "codebook_size"),
        "decoded": np.concatenate(decoded) if decoded else None,
        "decoder": attribute(wrapped.model, "decoder_matrix"),
    }
    shared: dict[str, Any] = {"states": embedded, "context": context_of(wrapped.model)}
    codes: dict[str, Codes] = {}
    for name, values in arrays.items():
        codes[name] = Codes(pairs, values, **shared, **({} if codes else primary_only))
    require_finite(codes)
    return composed(codes, wrapped.composition)
