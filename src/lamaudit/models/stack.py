"""The loss of a stack of cells: one batched call for all their states, and one for all pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.models.examples import Examples
from lamaudit.models.network import Network, initial_weights
from lamaudit.models.objectives import anchor_loss, objective_loss, squared_error, variance_hinge
from lamaudit.models.settings import TrainingSettings

_COMMITMENT = 0.25
_SIDES = {"ab": (0, 1), "bc": (1, 2), "ac": (0, 2), "ba": (1, 0)}


@dataclass(frozen=True, eq=False)
class Run:
    """One cell of a stack. Cells may differ in all of this and still train together."""

    seed: int
    examples: Examples
    algebra_weight: float = 0.1
    repair_margin: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """What the cells of a stack share."""

    family: str
    state: str
    objective: str
    settings: TrainingSettings


def _corners(examples: Examples, objective: str) -> Indices:
    """(T, C) the states that an objective reads: source, target, then triples' corners."""
    columns = [examples.pair]
    if objective == "repair" or "algebra" in objective:
        columns.append(examples.triple)
    if objective == "repair":
        assert examples.negative is not None
        columns.append(examples.negative)
    return np.concatenate(columns, axis=1)


class Stack:
    """K cells of one recipe, with their weights and examples on a device."""

    def __init__(
        self,
        recipe: Recipe,
        runs: Sequence[Run],
        inputs: Floats,
        anchors: Array | None = None,
        device: str = "cpu",
    ) -> None:
        self.recipe, self.size = recipe, len(runs)
        # A mapped table stays shared between the workers, as long as nothing copies it.
        self._inputs = torch.from_numpy(np.asarray(inputs)).to(device)
        self.first_example = np.cumsum([0] + [len(run.examples.pair) for run in runs[:-1]])
        self._lay_out(np.concatenate([_corners(run.examples, recipe.objective) for run in runs]))
        self._weight = torch.tensor([run.algebra_weight for run in runs], device=device)
        self._margin = torch.tensor([run.repair_margin for run in runs], device=device)

        self._anchors, anchor_width = None, 0
        if "anchor" in recipe.objective:
            assert anchors is not None
            transitions = np.concatenate([run.examples.transition for run in runs])
            self._anchors = torch.tensor(anchors[transitions], device=device)
            anchor_width = anchors.shape[1] if anchors.ndim == 2 else int(anchors.max()) + 1

        shape = (recipe.family, recipe.state, inputs.shape[1], anchor_width)
        drawn = [initial_weights(*shape, run.seed, recipe.settings) for run in runs]
        self.network = Network(
            {
                name: torch.tensor(np.stack([one[name] for one in drawn]), device=device)
                .to(self._inputs.dtype)
                .requires_grad_()
                for name in drawn[0]
            }
        )
        self.last_code = self.last_ids = torch.empty(0)

    def _lay_out(self, corners: Indices) -> None:
        """Name the pairs to encode, so that a corner or a pair with two roles is computed once."""
        columns = range(corners.shape[1])
        same = [
            next(j for j in columns if np.array_equal(corners[:, j], corners[:, i]))
            for i in columns
        ]
        distinct = sorted(set(same))
        place = [distinct.index(column) for column in same]
        roles = {("pair", "ab"): (place[0], place[1])}
        for triple, offset in (("triple", 2), ("negative", 5)):
            if offset < len(place):
                for side, (one, other) in _SIDES.items():
                    roles[triple, side] = (place[offset + one], place[offset + other])
        if self.recipe.settings.repair_hinge == "triple":
            roles.pop(("negative", "ba"), None)
        pairs = list(dict.fromkeys(roles.values()))
        self._roles = {role: pairs.index(pair) for role, pair in roles.items()}
        device = self._inputs.device
        self._corners = torch.tensor(corners[:, distinct], device=device)
        self._pairs = torch.tensor(pairs, device=device).flatten()

    def _joined_states(self, batch: Tensor) -> Tensor:
        """(K, pairs x batch, 2 d) the source and target state of every pair, side by side."""
        corners = self._corners[batch]
        if not self.network.learns_state:
            table, places = self._inputs, corners
        elif self.size == 1 and corners.device.type == "cpu":
            # Each distinct state once. On a GPU, a shape that varies would wait for the host.
            states, inverse = np.unique(corners.numpy().ravel(), return_inverse=True)
            places = torch.from_numpy(inverse).view(corners.shape)
            table = self.network.embed(self._inputs.index_select(0, torch.from_numpy(states))[None])
        else:
            table = self.network.embed(self._inputs[corners.flatten(1)])
            places = torch.arange(corners.numel(), device=corners.device).view(corners.shape)
        ends = places.index_select(2, self._pairs).unflatten(2, (-1, 2)).transpose(1, 2)
        width = table.shape[-1]
        return table.view(-1, width).index_select(0, ends.flatten()).view(self.size, -1, 2 * width)

    def loss(self, batch: Tensor) -> Tensor:
        """(K,) each cell's loss on its row of ``batch``, which numbers the stack's examples."""
        network, settings, size = self.network, self.recipe.settings, batch.shape[1]
        joined = self._joined_states(batch)
        code = network.relate(joined)
        loss: Tensor | float = 0.0
        if network.quantises:
            hard, ids = network.quantise(code)
            # The quantiser learns from the reconstructed pairs, which every arm has.
            chosen, wanted = hard[:, :size], code[:, :size]
            loss = squared_error(chosen, wanted.detach())
            loss = loss + _COMMITMENT * squared_error(wanted, chosen.detach())
            self.last_code, self.last_ids = wanted.detach(), ids[..., :size]
            code = code + (hard - code).detach()

        codes = code.split(size, dim=1)
        source, target = joined[:, :size].chunk(2, dim=-1)
        loss = loss + squared_error(network.decode(codes[0], source), target - source)
        if network.learns_state:
            loss = loss + variance_hinge(source)
        if self._anchors is not None:
            predicted = network.linear("anchor", codes[0])
            loss = loss + settings.anchor_weight * anchor_loss(predicted, self._anchors[batch])
        positives, negatives = (
            {side: codes[at] for (owner, side), at in self._roles.items() if owner == triple}
            for triple in ("triple", "negative")
        )
        objective, hinge = self.recipe.objective, settings.repair_hinge
        return loss + objective_loss(
            objective, positives, negatives, self._weight, self._margin, hinge
        )
