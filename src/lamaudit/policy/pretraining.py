"""Pretraining on frames: the audit's additive model and losses, with a convolutional state map."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.models.examples import anchor_targets, batch_order, training_examples
from lamaudit.models.losses import anchor_loss, squared_error, variance_hinge
from lamaudit.models.objectives import LossInputs, objective_named
from lamaudit.models.reference.network import StackedNetwork, initial_weights
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.arms import Arm
from lamaudit.policy.cloning import seeded
from lamaudit.policy.networks.backbones import BACKBONES, output_shape, unit_images
from lamaudit.policy.settings import PolicySettings, PretrainingSettings

_SIDES = {"ab": (0, 1), "bc": (1, 2), "ac": (0, 2), "ba": (1, 0)}
ENCODER = "encoder."
_BLOCK = 256


class StateEncoder(nn.Module):
    """The policy's backbone on the cameras' stacked channels, then a linear head."""

    def __init__(self, images: Array, settings: PolicySettings) -> None:
        super().__init__()
        _, cameras, height, width, _ = images.shape
        self.backbone = BACKBONES[settings.policy](3 * cameras)
        maps = output_shape(self.backbone, 3 * cameras, (height, width))
        self.head = nn.Linear(maps.numel(), settings.state_width)

    def forward(self, images: Tensor) -> Tensor:
        """(N, state width) from uint8 (N, cameras, H, W, 3)."""
        stacked = torch.cat(images.unbind(1), dim=-1)
        states: Tensor = self.head(self.backbone(unit_images(stacked)).flatten(1))
        return states


def pretraining_loss(
    network: StackedNetwork,
    states: Mapping[str, Tensor],
    actions: Tensor | None,
    objective: str,
    settings: PretrainingSettings,
) -> Tensor:
    """Reconstruction by Eq. (2), the variance hinge, and the objective's own terms.

    ``states`` holds (1, batch, corners, width) for the ``pair``, and for the ``triple`` and the
    ``negative`` where the objective reads them. ``actions`` are given for anchoring.
    """

    def code(role: str, first: int, second: int) -> Tensor:
        return network.relate(states[role][:, :, [first, second]].flatten(2))

    source, target = states["pair"].unbind(2)
    step = code("pair", 0, 1)
    loss = squared_error(source + network.decode(step, source), target) + variance_hinge(source)
    if actions is not None:
        loss = loss + settings.anchor_weight * anchor_loss(network.linear("anchor", step), actions)
    positives, negatives = (
        {side: code(role, *ends) for side, ends in _SIDES.items() if role in states}
        for role in ("triple", "negative")
    )
    terms = settings.algebra_weight, settings.repair_margin, settings.repair_hinge
    return (loss + objective_named(objective).loss(LossInputs(positives, negatives, *terms))).sum()


def _corners(
    pairings: Pairings, arm: Arm, seed: int, settings: PretrainingSettings
) -> tuple[Indices, dict[str, Indices]]:
    """Each example's transition, and the frames that the arm's objective reads, by their role."""
    objective = objective_named(arm.objective)
    negatives = settings.repair_negatives if objective.reads_negatives else None
    examples = training_examples(pairings, arm.trained_on, seed, negatives=negatives)
    corners = {"pair": examples.pair}
    if objective.reads_triples:
        corners["triple"] = examples.triple
    if examples.negative is not None:
        corners["negative"] = examples.negative
    return examples.transition, corners


def pretrain(
    pairings: Pairings, images: Array, arm: Arm, seed: int, settings: PolicySettings, device: str
) -> dict[str, Array]:
    """One arm's weights; the state encoder's have the prefix ``encoder.``.

    The arms of a seed share their initial weights, their batches and their destroyed pairing.
    """
    transitions, corners = _corners(pairings, arm, seed, settings)
    anchors = None
    if (
        objective_named(arm.objective).anchored
        and (anchors := anchor_targets(pairings.dataset)) is None
    ):
        raise InputError("the demonstrated actions never vary", "Leave the anchoring arms out.")
    anchor_width = 0 if anchors is None else anchors.shape[1]
    drawn = initial_weights("additive", "fixed", settings.state_width, anchor_width, seed, settings)
    weights = {k: torch.tensor(v[None], device=device).requires_grad_() for k, v in drawn.items()}
    network = StackedNetwork(weights)
    with seeded(torch.device("cpu"), "state encoder", seed):
        encoder = StateEncoder(images, settings).to(device)
    optimiser = torch.optim.AdamW(
        [*encoder.parameters(), *weights.values()],
        settings.learning_rate,
        weight_decay=settings.weight_decay,
        foreach=True,
    )
    for batch in batch_order(len(transitions), settings.steps, settings.batch, seed):
        # A frame with several roles is encoded once.
        frames = np.unique(np.concatenate([listed[batch] for listed in corners.values()], axis=1))
        table = encoder(torch.from_numpy(images[frames]).to(device))
        states = {
            role: table[torch.from_numpy(np.searchsorted(frames, listed[batch]))][None]
            for role, listed in corners.items()
        }
        actions = None if anchors is None else table.new_tensor(anchors[transitions[batch]])
        optimiser.zero_grad()
        pretraining_loss(network, states, actions, arm.objective, settings).backward()
        optimiser.step()
    trained = {name: stacked[0] for name, stacked in weights.items()}
    trained |= encoder.state_dict(prefix=ENCODER)
    if not all(torch.isfinite(tensor).all() for tensor in trained.values()):
        raise LamauditError("pretraining diverged. Lower --learning-rate.")
    return {name: tensor.detach().cpu().numpy() for name, tensor in trained.items()}


def encoder_weights(weights: Mapping[str, Array]) -> dict[str, Tensor]:
    """The state encoder's part of what ``pretrain`` gives."""
    return {
        name.removeprefix(ENCODER): torch.tensor(values)
        for name, values in weights.items()
        if name.startswith(ENCODER)
    }


@torch.no_grad()
def embed_frames(
    weights: Mapping[str, Array], images: Array, settings: PolicySettings, device: str
) -> Floats:
    """(S, state width) the pretrained state of each frame."""
    with seeded(torch.device("cpu"), "unused"):
        encoder = StateEncoder(images, settings)
    encoder.load_state_dict(encoder_weights(weights))
    encoder.to(device).eval()
    blocks = torch.from_numpy(images).split(_BLOCK)
    return torch.cat([encoder(block.to(device)).cpu() for block in blocks]).numpy()
