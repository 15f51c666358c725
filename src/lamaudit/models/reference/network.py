"""The reference networks. Every tensor has a leading axis over a stack of models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.models.reference.products import affine
from lamaudit.models.settings import TrainingSettings


def initial_weights(
    family: str, state: str, input_width: int, anchor_width: int, seed: int, sizes: TrainingSettings
) -> dict[str, Floats]:
    """One model's weights, drawn as ``torch.nn.Linear`` draws them.

    Each layer has a random stream of its own, so the arms of a seed start alike in all they share.
    """
    hidden, code = sizes.hidden_width, sizes.code_width
    width = sizes.state_width if state == "learned" else input_width
    layers = {"relate.0": (2 * width, hidden), "relate.1": (hidden, code)}
    if state == "learned":
        layers |= {"embed.0": (input_width, hidden), "embed.1": (hidden, width)}
    if family == "source-conditioned":
        layers |= {"decode.0": (width + code, hidden), "decode.1": (hidden, width)}
    else:
        layers["decode"] = (code, width)
    if anchor_width:
        layers["anchor"] = (code, anchor_width)

    weights = {}
    for name, shape in layers.items():
        rng, bound = random_stream("weights", seed, name), shape[0] ** -0.5
        weights[f"{name}.weight"] = rng.uniform(-bound, bound, shape)
        if name != "decode":
            weights[f"{name}.bias"] = rng.uniform(-bound, bound, (1, shape[1]))
    if family == "quantised":
        shape3 = (sizes.code_tokens, sizes.codebook_size, code // sizes.code_tokens)
        weights["codebook"] = random_stream("weights", seed, "codebook").normal(0, 0.1, shape3)
    return {name: values.astype(np.float32) for name, values in weights.items()}


class Quantised(NamedTuple):
    """A batch of codes under the quantiser. None of it carries a gradient.

    Attributes:
        tokens: (K, tokens, items, token width) the continuous codes, cut into tokens.
        ids: (K, tokens, items) the nearest codebook entry of each token.
        hard: (K, items, code width) those entries, joined again.
    """

    tokens: Tensor
    ids: Tensor
    hard: Tensor


class StackedNetwork:
    """K models of one shape. Inputs and outputs are shaped (K, items, width).

    Args:
        weights: Those of ``initial_weights``, each with a leading axis of K. The ones that are
            present decide the architecture.
    """

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = dict(weights)
        self.learns_state = "embed.0.weight" in weights
        self.quantises = "codebook" in weights

    def cells(self) -> list[StackedNetwork]:
        """Each model as a stack of one, on the same weights."""
        parts = [values.split(1) for values in self.weights.values()]
        return [
            StackedNetwork(dict(zip(self.weights, one, strict=True)))
            for one in zip(*parts, strict=True)
        ]

    def linear(self, name: str, values: Tensor) -> Tensor:
        """The layer of that name, with its bias."""
        return affine(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _two_layers(self, name: str, values: Tensor) -> Tensor:
        return self.linear(f"{name}.1", gelu(self.linear(f"{name}.0", values)))

    def embed(self, inputs: Tensor) -> Tensor:
        """The state map phi: two layers for a learned state, and the identity for a fixed one."""
        return self._two_layers("embed", inputs) if self.learns_state else inputs

    def relate(self, source: Tensor, target: Tensor) -> Tensor:
        """The continuous code of pairs of states."""
        return self._two_layers("relate", torch.cat([source, target], dim=-1))

    def relate_pairs(self, states: Sequence[Tensor], pairs: Sequence[tuple[int, int]]) -> Tensor:
        """``relate(states[i], states[j])`` for each pair (i, j), joined along the items.

        The first layer is a sum over its two arguments, so each state passes through it once as
        a source and once as a target, however many pairs it is in.
        """
        bias = self.weights["relate.0.bias"]
        of_source, of_target = self.weights["relate.0.weight"].chunk(2, dim=1)
        sources, targets = (sorted(set(ends)) for ends in zip(*pairs, strict=True))
        as_source = {i: affine(states[i], of_source, bias) for i in sources}
        as_target = {j: affine(states[j], of_target) for j in targets}
        hidden = torch.cat([as_source[i] + as_target[j] for i, j in pairs], dim=1)
        return self.linear("relate.1", gelu(hidden))

    def decode(self, code: Tensor, source: Tensor) -> Tensor:
        """The predicted change of state: ``dec(z)`` in Eq. (2), or a map of source and code."""
        if "decode.weight" in self.weights:
            return affine(code, self.weights["decode.weight"])
        return self._two_layers("decode", torch.cat([source, code], dim=-1)) - source

    def quantise(self, code: Tensor) -> Quantised:
        """Replace each token of the codes by the nearest entry of that token's codebook."""
        codebook = self.weights["codebook"]
        tokens = torch.unflatten(code.detach(), -1, (codebook.shape[1], -1)).transpose(1, 2)
        closeness = tokens @ codebook.mT
        closeness -= 0.5 * codebook.square().sum(dim=-1).unsqueeze(-2)
        ids = closeness.max(dim=-1).indices
        entries = codebook.gather(2, ids.unsqueeze(-1).expand_as(tokens))
        return Quantised(tokens, ids, entries.transpose(1, 2).flatten(2))


class ReferenceModel:
    """One trained network as a :class:`~lamaudit.models.protocol.Model` of scaled features."""

    def __init__(self, weights: Mapping[str, Floats], device: str = "cpu") -> None:
        self._network = StackedNetwork(
            {name: torch.tensor(values, device=device)[None] for name, values in weights.items()}
        )
        self.codebook_size = weights["codebook"].shape[1] if "codebook" in weights else None
        self.decoder_matrix = weights["decode.weight"].T if "decode.weight" in weights else None

    def embed(self, inputs: Tensor) -> Tensor:
        return self._network.embed(inputs[None])[0]

    def decode(self, code: Tensor, source_state: Tensor) -> Tensor:
        return self._network.decode(code[None], source_state[None])[0]

    def __call__(self, source: Tensor, target: Tensor) -> Tensor | dict[str, Tensor]:
        code = self._network.relate(self.embed(source)[None], self.embed(target)[None])
        if not self._network.quantises:
            return code[0]
        _, ids, hard = self._network.quantise(code)
        return {"hard": hard[0], "continuous": code[0], "ids": ids[0].T}
