"""A stack of cells: one batched call for all their states, and one for all their pairs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.models.examples import TrainingExamples, TrainingRun
from lamaudit.models.objectives import Objective, objective_named
from lamaudit.models.reference import gradients
from lamaudit.models.reference.network import StackedNetwork, initial_weights
from lamaudit.models.settings import StackSpec

COMMITMENT = 0.25
_SIDES = {"ab": (0, 1), "bc": (1, 2), "ac": (0, 2), "ba": (1, 0)}


def _corners(examples: TrainingExamples, objective: Objective) -> Indices:
    """(T, C) the states that an objective reads: source, target, then triples' corners."""
    columns = [examples.pair]
    if objective.reads_triples:
        columns.append(examples.triple)
    if objective.reads_negatives:
        assert examples.negative is not None
        columns.append(examples.negative)
    return np.concatenate(columns, axis=1)


class Stack:
    """K cells of one spec, with their weights and examples on a device."""

    def __init__(
        self,
        spec: StackSpec,
        runs: Sequence[TrainingRun],
        inputs: Floats,
        anchors: Array | None = None,
        device: str = "cpu",
    ) -> None:
        self.spec, self.size = spec, len(runs)
        objective = objective_named(spec.objective)
        with warnings.catch_warnings():
            # Workers share one read-only map of the table, and nothing here writes to it.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self._inputs = torch.from_numpy(np.asarray(inputs)).to(device)
        self.first_example = np.cumsum([0] + [len(run.examples.pair) for run in runs[:-1]])
        self._lay_out(np.concatenate([_corners(run.examples, objective) for run in runs]))
        self._weight = self._inputs.new_tensor([[[run.algebra_weight]] for run in runs])
        self._margin = self._inputs.new_tensor([[[run.repair_margin]] for run in runs])

        self._anchors, anchor_width = None, 0
        if objective.anchored:
            assert anchors is not None
            transitions = np.concatenate([run.examples.transition for run in runs])
            self._anchors = torch.tensor(anchors[transitions], device=device)
            anchor_width = anchors.shape[1] if anchors.ndim == 2 else int(anchors.max()) + 1

        shape = (spec.family, spec.state, inputs.shape[1], anchor_width)
        drawn = [initial_weights(*shape, run.seed, spec.settings) for run in runs]
        stacked = {name: np.stack([one[name] for one in drawn]) for name in drawn[0]}
        # All weights are views of one tensor, so that the optimiser makes one pass.
        self.flat = self._inputs.new_tensor(np.concatenate([*stacked.values()], axis=None))
        self.flat.grad = torch.zeros_like(self.flat)
        sizes = [values.size for values in stacked.values()]
        weights, self.gradients = (
            {
                name: part.view(values.shape)
                for (name, values), part in zip(stacked.items(), whole.split(sizes), strict=True)
            }
            for whole in (self.flat, self.flat.grad)
        )
        self.network = StackedNetwork(weights)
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
        if self.spec.settings.repair_hinge == "triple":
            roles.pop(("negative", "ba"), None)
        pairs = list(dict.fromkeys(roles.values()))
        self._roles = {role: pairs.index(pair) for role, pair in roles.items()}
        device = self._inputs.device
        self._corners = torch.tensor(corners[:, distinct], device=device)
        self._pairs = torch.tensor(pairs, device=device).flatten()
        # A pair counts once for each role, so that a cell learns the same in any stack.
        uses = np.bincount(list(self._roles.values())) * len(pairs) / len(roles)
        batch = self.spec.settings.batch
        self.pair_weight = self._inputs.new_tensor(np.repeat(uses, batch)[:, None])

    def _states(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """A table of states, and the rows in it of every pair's source and target in turn."""
        corners = self._corners[batch]
        if not self.network.learns_state:
            table, places = self._inputs, corners
        elif self.size == 1 and corners.device.type == "cpu":
            # Each distinct state once. On a GPU, a shape that varies would wait for the host.
            states, inverse = np.unique(corners.numpy().ravel(), return_inverse=True)
            places = torch.from_numpy(inverse).view(corners.shape)
            table = self.network.embed(self._inputs.index_select(0, torch.from_numpy(states))[None])
        else:
            rows = self._inputs.index_select(0, corners.flatten())
            table = self.network.embed(rows.view(self.size, -1, rows.shape[-1]))
            places = torch.arange(corners.numel(), device=corners.device).view(corners.shape)
        ends = places.index_select(2, self._pairs).unflatten(2, (-1, 2)).transpose(1, 2)
        return table.view(-1, table.shape[-1]), ends.flatten()

    def _sides(self, owner: str, pairs: Sequence[Tensor]) -> dict[str, Tensor]:
        return {side: pairs[at] for (name, side), at in self._roles.items() if name == owner}

    @torch.inference_mode()
    def backpropagate(self, batch: Tensor) -> None:
        """Fill ``gradients`` for a (K, batch) array of the stack's examples.

        A cell's loss is reconstruction, the variance hinge of a learned state, the commitment
        loss, ``objective_loss`` and anchoring, each where it applies.
        """
        network, settings, size = self.network, self.spec.settings, batch.shape[1]
        back = gradients.Backward(network, self.gradients)
        table, ends = self._states(batch)
        joined = table.index_select(0, ends).view(self.size, -1, 2 * table.shape[1])
        code = network.relate(joined)
        if network.quantises:
            # Every gradient passes straight through the quantiser, beside its commitment loss.
            self.last_code, (code, self.last_ids) = code, network.quantise(code)
            d_code = gradients.squared_error(self.last_code, code).mul_(
                COMMITMENT * self.pair_weight
            )
        else:
            d_code = torch.zeros_like(code)
        codes, d_codes = code.split(size, dim=1), d_code.split(size, dim=1)

        source, target = joined[:, :size].chunk(2, dim=-1)
        d_step = gradients.squared_error(network.decode(codes[0], source).add_(source), target)
        d_decoded, d_source = back.decoder(codes[0], d_step)
        d_codes[0].add_(d_decoded)
        if self._anchors is not None:
            d_head = gradients.anchor(network.linear("anchor", codes[0]), self._anchors[batch])
            d_codes[0].add_(back.linear("anchor", codes[0], d_head.mul_(settings.anchor_weight)))
        if positives := self._sides("triple", codes):
            gradients.add_algebra(positives, self._sides("triple", d_codes), self._weight)
        if negatives := self._sides("negative", codes):
            into, hinge = self._sides("negative", d_codes), settings.repair_hinge
            gradients.add_hinge(negatives, into, self._weight, self._margin, hinge)

        d_hidden = back.two_layers("relate", d_code)
        if network.learns_state:
            d_joined = back.through("relate.0", d_hidden)
            d_first, d_second = d_joined[:, :size].chunk(2, dim=-1)
            d_first.add_(d_source).add_(gradients.variance_hinge(source))
            d_second.sub_(d_step)
            d_table = torch.zeros_like(table).index_add_(0, ends, d_joined.view(len(ends), -1))
            back.two_layers("embed", d_table.view(self.size, -1, table.shape[1]))
