"""What only the model itself can give: its decoder's errors and predictions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Indices, to_array
from lamaudit.measures.codes import PREDICTIONS
from lamaudit.models.encode import model_inputs
from lamaudit.models.observations import Observations, as_frames
from lamaudit.models.protocol import Model
from lamaudit.models.wrapper import WrappedModel

_PICTURED, _PICTURE_SIDE = 8, 128


def _mean_square(one: Tensor, other: Tensor) -> Array:
    difference = one.float() - other.to(one.device).float()
    return to_array(difference.reshape(len(one), -1).square().mean(dim=1))


@dataclass(frozen=True, eq=False)
class _Batch:
    """Real pairs, with the model's inputs for them."""

    model: WrappedModel
    pairs: Indices
    source: Tensor
    target: Tensor
    context: list[Tensor]

    def code_for(self, target: Tensor) -> Tensor:
        """The first code level, from these sources and their context to any targets."""
        return next(iter(self.model(self.source, target, *self.context).values()))

    def predicted(self, code: Tensor) -> Tensor:
        """The targets that the model's ``predict`` gives for these sources."""
        return self.model.predict(self.source, code, *self.context)


def _prediction_errors(
    own: _Batch, code: Tensor, other: _Batch, other_code: Tensor
) -> dict[str, Array]:
    """The errors of ``predict``, in the space of the model's inputs."""
    transferred = other.predicted(code)
    if other.target.dtype == torch.uint8:
        transferred = transferred.float().round().clamp(0, 255)
    cycled = other.code_for(transferred.to(other.target.dtype))
    codes = {"own": code, "other": other_code, "cycle": cycled}
    errors = {name: _mean_square(own.predicted(one), own.target) for name, one in codes.items()}
    return {"repeat": _mean_square(own.source, own.target), **errors}


def _state_errors(own: _Batch, code: Tensor, other_code: Tensor) -> dict[str, Array]:
    """The errors of ``decode``, in the space of ``embed``."""
    source, target = own.model.embed(own.source), own.model.embed(own.target)
    step = (target.float() - source.float()).reshape(len(source), -1)
    errors = {
        name: _mean_square(own.model.decode(one, source), step)
        for name, one in {"own": code, "other": other_code}.items()
    }
    return {"repeat": _mean_square(source, target), **errors}


def _halves(
    model: WrappedModel, observations: Observations, couples: Indices
) -> list[tuple[_Batch, Tensor]]:
    """Each half of a batch of couples, with its codes."""
    observe, halves = partial(observations, device=model.device), []
    for pairs in couples:
        source, target, *context = model_inputs(model, observe, pairs, observations.timeline)
        half = _Batch(model, pairs, source, target, context)
        halves.append((half, half.code_for(target)))
    return halves


def _respond(
    model: WrappedModel, observations: Observations, couples: Indices
) -> Iterator[dict[str, Array]]:
    """The responses of each half of a batch of couples."""
    halves = _halves(model, observations, couples)
    for (own, code), (other, other_code) in (halves, halves[::-1]):
        found: dict[str, Array] = {"source": own.pairs[:, 0]}
        if model.predicts:
            found |= _prediction_errors(own, code, other, other_code)
        else:
            found |= _state_errors(own, code, other_code)
        yield found


def _predictions(
    model: WrappedModel, observations: Observations, couples: Indices
) -> dict[str, Array]:
    """The ``PREDICTIONS`` of a few couples, evenly spaced, at a size that is cheap to store."""
    assert observations.pixels is not None
    shown = couples[:, :: -(-couples.shape[1] // _PICTURED)]
    (own, code), (_, other_code) = _halves(model, observations, shown)
    frames = [
        as_frames(to_array(own.predicted(z)), observations.pixels) for z in (code, other_code)
    ]
    stride = -(-max(observations.pixels.size) // _PICTURE_SIDE)
    small = np.stack(frames, axis=1)[..., ::stride, ::stride, :]
    return dict(zip(PREDICTIONS, (shown.swapaxes(0, 1).copy(), small.copy()), strict=True))


def responses(
    model: Model | WrappedModel,
    observations: Observations,
    couples: Indices | None,
    batch: int = 64,
    device: str = "cpu",
) -> dict[str, Array]:
    """``Codes.responses`` on the pairs of ``draw_couples``; empty if the model offers none."""
    model = WrappedModel.of(model, device)
    if couples is None or not (model.predicts or model.decodes):
        return {}
    parts = defaultdict(list)
    with model.running():
        for first in range(0, couples.shape[1], batch):
            for found in _respond(model, observations, couples[:, first : first + batch]):
                for name, values in found.items():
                    parts[name].append(values)
        pictures = {}
        if model.predicts and observations.pixels and couples.size:
            pictures = _predictions(model, observations, couples)
    return {name: np.concatenate(blocks) for name, blocks in parts.items()} | pictures
