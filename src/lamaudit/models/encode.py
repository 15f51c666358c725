"""From any model to the codes of a list of state pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats, Indices, to_array
from lamaudit.core.errors import InputError
from lamaudit.core.prefetch import map_ahead
from lamaudit.features.precision import without_tf32
from lamaudit.jobs.devices import available_cpus
from lamaudit.measures.codes import Codes, flatten
from lamaudit.models.compositions import (
    OWN,
    Composition,
    composed,
    composition_of,
    named_composition,
)
from lamaudit.models.protocol import Model, accepts, context_of
from lamaudit.models.stored_codes import require_finite
from lamaudit.pairing.context import Timeline
from lamaudit.usercode.user_code import parameters

_MOST_INPUT_THREADS = 4  # Each holds two batches on the device.

Observe = Callable[[Indices], Tensor]
"""Gives a batch of the model's inputs, on its device, for state indices."""


def observe_features(features: Floats, device: str = "cpu") -> Observe:
    """Serve rows of a table in float32."""
    return lambda states: torch.from_numpy(np.array(features[states], np.float32)).to(device)


def model_inputs(
    model: Model, observe: Observe, pairs: Indices, timeline: Timeline | None
) -> list[Tensor]:
    """A model's arguments for (B, 2) state pairs: source, target and, if it takes one, context."""
    source, target = pairs.T
    inputs = [observe(source), observe(target)]
    if frames := context_of(model):
        assert timeline is not None
        states = timeline.context(source, target, frames)
        inputs.append(observe(states.ravel()).unflatten(0, states.shape))
    return inputs


def code_levels(output: object, batch: int) -> dict[str, Tensor]:
    """What a model returned, by level: the primary one first, and ``ids`` last."""
    levels: dict[str, Any] = dict(output) if isinstance(output, Mapping) else {"": output}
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
    return {str(name): levels[name] for name in sorted(levels, key=lambda name: name == "ids")}


def _on_arrays(function: Callable[..., Tensor], device: str) -> Callable[..., Floats]:
    def call(*codes: Floats) -> Floats:
        with torch.no_grad():
            tensors = [torch.tensor(code, dtype=torch.float32, device=device) for code in codes]
            return to_array(function(*tensors)).astype(np.float64)

    return call


def array_composition(model: object, device: str = "cpu") -> Composition:
    """A model's composition, as functions of arrays."""
    found = composition_of(model)
    if found.name == OWN:
        return Composition(OWN, _on_arrays(found.compose, device), _on_arrays(found.invert, device))
    if found.identity is None:
        return found
    return named_composition(found.name, to_array(torch.as_tensor(found.identity)).copy())


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """Evaluation mode without TF32, for the block alone, since training may go on afterwards."""
    modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    modes = [module.training for module in modules]
    try:
        if modules:
            modules[0].eval()
        with torch.no_grad(), without_tf32():
            yield
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode


def encode(
    model: Model,
    observe: Observe,
    pairs: Indices,
    batch: int = 4096,
    device: str = "cpu",
    timeline: Timeline | None = None,
) -> dict[str, Codes]:
    """The codes of ``pairs`` (from ``distinct_pairs``) at each level, the primary one first.

    A model that takes context needs the data's ``timeline``.
    """
    with evaluating(model):
        levels = _encode(model, observe, pairs, batch, timeline, _input_threads(device))
    return composed(levels, array_composition(model, device))


def model_method(model: Model, name: str) -> Any:
    """A method of the protocol. A layer that happens to have its name is not one."""
    found = getattr(model, name, None)
    if isinstance(model, torch.nn.Module) and isinstance(found, torch.nn.Module):
        return None
    return found


def _zero_where_undefined(code: Tensor, pairs: Indices) -> Tensor:
    """The codes, with zero for a still frame (a, a) whose code is not finite.

    A model that divides by the size of the change gives 0 / 0 there, and is otherwise sound.
    """
    still = torch.as_tensor(pairs[:, 0] == pairs[:, 1], device=code.device)
    undefined = still & ~code.isfinite().reshape(len(code), -1).all(dim=1)
    return code.masked_fill(undefined.reshape(-1, *[1] * (code.ndim - 1)), 0)


def predictor(model: Model) -> Callable[..., Any] | None:
    """The model's ``predict``, as a function of the source, the code and the model's context.

    Many classes have a method of that name for another purpose, so it must name its ``code``.
    """
    predict = model_method(model, "predict")
    if not callable(predict) or list(parameters(predict))[1:2] != ["code"]:
        return None
    arguments = 3 if accepts(predict, 3) else 2
    return lambda *inputs: predict(*inputs[:arguments])


def decoded_step(model: Model, code: Tensor, source_state: Tensor) -> Tensor:
    """The change of state that the model's ``decode`` predicts, one row a pair."""
    step: Tensor = model_method(model, "decode")(code, source_state)
    if step.numel() != source_state.numel():
        raise InputError(
            "the model's `decode` does not return the shape of its `embed`",
            "Make it return the change of state that it predicts, or rename it.",
        )
    return step.reshape(len(step), -1)


def _input_threads(device: str) -> int:
    """Threads that read, scale and copy the next batches while the model works on this one."""
    cores = available_cpus()
    return min(1, cores - 1) if device == "cpu" else min(_MOST_INPUT_THREADS, cores)


def _encode(
    model: Model,
    observe: Observe,
    pairs: Indices,
    batch: int,
    timeline: Timeline | None,
    threads: int,
) -> dict[str, Codes]:
    embed, decode = model_method(model, "embed"), model_method(model, "decode")
    known = np.unique(pairs)
    states = None
    if callable(embed):
        blocks = [known[at : at + batch] for at in range(0, len(known), batch)]
        states = torch.cat([embed(seen).cpu() for seen in map_ahead(observe, blocks, threads)])

    parts: dict[str, list[Array]] = {}
    decoded = []
    blocks = [pairs[first : first + batch] for first in range(0, len(pairs), batch)]
    ready = map_ahead(lambda block: model_inputs(model, observe, block, timeline), blocks, threads)
    for block, inputs in zip(blocks, ready, strict=True):
        levels = code_levels(model(*inputs), len(block))
        levels = {name: _zero_where_undefined(code, block) for name, code in levels.items()}
        for name, code in levels.items():
            # A copy, since a model may hand out a buffer that it fills again.
            parts.setdefault(name, []).append(to_array(code).copy())
        if states is not None and callable(decode):
            primary = next(iter(levels.values()))
            source_state = states[np.searchsorted(known, block[:, 0])].to(primary.device)
            decoded.append(to_array(decoded_step(model, primary, source_state)))

    arrays = {name: np.concatenate(blocks) for name, blocks in parts.items()}
    embedded = None if states is None else to_array(states)
    primary_only: dict[str, Any] = {
        "ids": flatten(arrays.pop("ids")) if "ids" in arrays else None,
        "codebook_size": getattr(model, "codebook_size", None),
        "decoded": np.concatenate(decoded) if decoded else None,
        "decoder": getattr(model, "decoder_matrix", None),
    }
    shared: dict[str, Any] = {"states": embedded, "context": context_of(model)}
    codes: dict[str, Codes] = {}
    for name, values in arrays.items():
        codes[name] = Codes(pairs, values, **shared, **({} if codes else primary_only))
    require_finite(codes)
    return codes
