"""Cells that train together: their weights and examples on a device."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats
from lamaudit.models.examples import TrainingRun
from lamaudit.models.objectives import objective_named
from lamaudit.models.reference.loss import Losses, ReferenceLoss
from lamaudit.models.reference.network import StackedNetwork, initial_weights
from lamaudit.models.settings import StackSpec


class Stack:
    """K cells of one shape. The arguments are those of ``train``.

    Attributes:
        network: The cells' weights, each with a leading axis of K.
        first_example: (K,) the number of each cell's first example among those of the stack.
    """

    def __init__(
        self,
        spec: StackSpec,
        runs: Sequence[TrainingRun],
        inputs: Floats,
        anchors: Array | None = None,
        device: str = "cpu",
    ) -> None:
        self.spec, self.runs, self.device = spec, runs, device
        with warnings.catch_warnings():
            # Workers share one read-only map of the table, and nothing here writes to it.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self._inputs = torch.from_numpy(np.asarray(inputs)).to(device)

        anchored = {objective_named(run.objective or spec.objective).anchored for run in runs}
        if len(anchored) > 1:
            raise ValueError("cells with and without an anchoring head cannot share a stack")
        self._anchors, anchor_width = None, 0
        if anchored.pop():
            assert anchors is not None
            transitions = np.concatenate([run.examples.transition for run in runs])
            self._anchors = torch.tensor(anchors[transitions], device=device)
            anchor_width = anchors.shape[1] if anchors.ndim == 2 else int(anchors.max()) + 1

        shape = (spec.family, spec.state, inputs.shape[1], anchor_width)
        drawn = [initial_weights(*shape, run.seed, spec.settings) for run in runs]
        weights = {
            name: self._inputs.new_tensor(np.stack([one[name] for one in drawn]))
            for name in drawn[0]
        }
        self.network = StackedNetwork(weights)
        self.loss = ReferenceLoss(self.network, spec, runs)
        self.first_example = np.cumsum([0] + [len(run.examples.pair) for run in runs[:-1]])
        self._states = torch.tensor(self.loss.layout.states, device=device)

    def losses(self, batch: Tensor) -> Losses:
        """Each cell's loss on a (K, batch) array of the stack's example numbers."""
        anchors = None if self._anchors is None else self._anchors[batch]
        return self.loss(self._embedded(self._states[batch].mT), anchors)

    def _embedded(self, states: Tensor) -> Tensor:
        """(K, C, batch, width) the embedding of a (K, C, batch) array of state numbers."""
        # On a GPU, a shape that varies would wait for the host, and the gradient of a look-up
        # would not be deterministic.
        if self.network.learns_state and states.is_cpu:
            cells = zip(self.network.cells(), states, strict=True)
            embedded = torch.cat([self._embed_each_once(*cell) for cell in cells])
        else:
            rows = self._inputs.index_select(0, states.flatten())
            embedded = self.network.embed(rows.view(len(states), -1, rows.shape[-1]))
        return embedded.view(*states.shape, -1)

    def _embed_each_once(self, network: StackedNetwork, states: Tensor) -> Tensor:
        """(C * batch, width) one cell's embeddings. A state that repeats is embedded once."""
        found = np.unique(states.flatten().numpy(), return_inverse=True)
        distinct, places = map(torch.from_numpy, found)
        table = network.embed(self._inputs.index_select(0, distinct)[None])
        return table.flatten(0, 1).index_select(0, places)
