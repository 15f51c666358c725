"""The whole loss of a reference model. The audit and policy pretraining both train on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from lamaudit.models.examples import TrainingRun
from lamaudit.models.losses import anchor_loss, covariance_penalty, squared_error, variance_hinge
from lamaudit.models.objectives import LossInputs, objective_named
from lamaudit.models.reference.layout import NEGATIVE, PairLayout
from lamaudit.models.reference.network import Quantised, StackedNetwork
from lamaudit.models.settings import StackSpec

COMMITMENT = 0.25


class Losses(NamedTuple):
    """The (K,) loss of each cell, and for a quantised model what its quantiser did."""

    loss: Tensor
    quantised: Quantised | None


class ReferenceLoss:
    """The loss of K cells that train together.

    Args:
        network: The cells' networks.
        spec: What they share. Its ``state`` decides whether the state is regularised.
        runs: What each has of its own.

    Attributes:
        layout: The states that a call must be given.
        code_shares: (K, P * batch, 1) the weight of each code in a cell's averages over codes.
    """

    def __init__(
        self, network: StackedNetwork, spec: StackSpec, runs: Sequence[TrainingRun]
    ) -> None:
        self._network, self._spec = network, spec
        settings, as_tensor = spec.settings, network.weights["relate.0.bias"].new_tensor
        objectives = [objective_named(run.objective or spec.objective) for run in runs]
        self.layout = PairLayout([run.examples for run in runs], objectives, settings.repair_hinge)
        shares = self.layout.pair_shares.repeat(settings.batch, axis=1) / settings.batch
        self.code_shares = as_tensor(shares[..., None])
        self._weight = as_tensor([run.algebra_weight for run in runs])
        self._margin = as_tensor([run.repair_margin for run in runs])
        # For each objective, 1 in the cells that train on it and 0 in the others.
        self._cells_of = {
            objective: as_tensor([own == objective for own in objectives])
            for objective in objectives
            if objective.reads_triples
        }

    def __call__(self, states: Tensor, anchors: Tensor | None = None) -> Losses:
        """Each cell's loss on a batch. Nothing mixes cells, so one that diverges harms no other.

        Args:
            states: (K, C, batch, width) the embedded states, in the columns of ``layout.states``.
            anchors: (K, batch, A) actions or (K, batch) labels, for the anchored objectives.
        """
        network, layout, settings = self._network, self.layout, self._spec.settings
        columns = states.unbind(1)
        codes = network.relate_pairs(columns, layout.pairs)
        quantised = None
        if network.quantises:
            quantised = network.quantise(codes)
            soft, codes = codes, codes + (quantised.hard - codes).detach()  # Straight through.
        by_pair = codes.chunk(len(layout.pairs), dim=1)
        s = {name: columns[at] for name, at in layout.state_at.items()}
        z = {name: by_pair[at] for name, at in layout.pair_at.items()}

        def decoding_error(code: Tensor, ends: Sequence[str]) -> Tensor:
            """Eq. (2): the code must give the step from one state to the other."""
            source, target = (s[name] for name in ends)
            if settings.stops_gradient:
                # Otherwise the state lowers this error by copying its slowest signal everywhere.
                source, target = source.detach(), target.detach()
            return squared_error(network.decode(code, source), target - source)

        loss = decoding_error(z["step"], ("source", "target"))
        if self._spec.state == "learned" and settings.stops_gradient:
            loss = loss + variance_hinge(s["source"], on="variance")
        elif self._spec.state == "learned":
            loss = loss + variance_hinge(s["source"])
            if settings.covariance_weight:
                loss = loss + settings.covariance_weight * covariance_penalty(s["source"])
        if quantised is not None:
            distances = (soft - quantised.hard).square().mean(dim=-1, keepdim=True)
            loss = loss + COMMITMENT * (self.code_shares * distances).sum(dim=(1, 2))
        if anchors is not None:
            predicted = network.linear("anchor", z["step"])
            loss = loss + settings.anchor_weight * anchor_loss(predicted, anchors)

        negatives = {name.removeprefix(NEGATIVE): z[name] for name in z if NEGATIVE in name}
        inputs = LossInputs(
            z, negatives, self._weight, self._margin, settings.repair_hinge, decoding_error
        )
        for objective, cells in self._cells_of.items():
            loss = loss + cells * objective.loss(inputs)
        return Losses(loss, quantised)
