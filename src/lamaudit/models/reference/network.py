"""The reference networks. Every tensor has a leading axis over a stack of models."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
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


class StackedNetwork:
    """K models of one shape. Inputs and outputs are shaped (K, items, width).

    The weights that are present decide the architecture. ``activations`` keeps the input and the
    hidden layer of each two-layer map's latest call, for the backward pass.
    """

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = dict(weights)
        self.learns_state = "embed.0.weight" in weights
        self.quantises = "codebook" in weights
        self.activations: dict[str, tuple[Tensor, Tensor, Tensor]] = {}

    def linear(self, name: str, values: Tensor) -> Tensor:
        return torch.baddbmm(self.weights[f"{name}.bias"], values, self.weights[f"{name}.weight"])

    def _two_layers(self, name: str, values: Tensor) -> Tensor:
        hidden = self.linear(f"{name}.0", values)
        active = gelu(hidden)
        self.activations[name] = (values, hidden, active)
        return self.linear(f"{name}.1", active)

    def embed(self, inputs: Tensor) -> Tensor:
        """The state map phi."""
        return self._two_layers("embed", inputs) if self.learns_state else inputs

    def relate(self, joined_states: Tensor) -> Tensor:
        """The continuous code of pairs, given as source and target states side by side."""
        return self._two_layers("relate", joined_states)

    def decode(self, code: Tensor, source: Tensor) -> Tensor:
        """The predicted change of state: ``dec(z)`` in Eq. (2), or a map of source and code."""
        if "decode.weight" in self.weights:
            return torch.bmm(code, self.weights["decode.weight"])
        return self._two_layers("decode", torch.cat([source, code], dim=-1)) - source

    def tokens(self, code: Tensor) -> Tensor:
        """A code cut into its tokens, shaped (K, tokens, items, token width)."""
        return torch.unflatten(code, -1, (self.weights["codebook"].shape[1], -1)).transpose(1, 2)

    def quantise(self, code: Tensor) -> tuple[Tensor, Tensor]:
        """The hard code, and the (K, tokens, items) indices of the nearest codebook entries."""
        codebook = self.weights["codebook"]
        closeness = self.tokens(code) @ codebook.transpose(-1, -2)
        closeness -= 0.5 * codebook.square().sum(dim=-1).unsqueeze(-2)
        ids = closeness.max(dim=-1).indices
        entries = codebook.gather(2, ids.unsqueeze(-1).expand(-1, -1, -1, codebook.shape[-1]))
        return entries.transpose(1, 2).flatten(2), ids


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
        joined = torch.cat([self.embed(source), self.embed(target)], dim=-1)
        code = self._network.relate(joined[None])
        if not self._network.quantises:
            return code[0]
        hard, ids = self._network.quantise(code)
        return {"hard": hard[0], "continuous": code[0], "ids": ids[0].T}
