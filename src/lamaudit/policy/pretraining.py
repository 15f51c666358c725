"""Pretraining on frames: the audit's additive model and losses, with a convolutional state map."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.features.precision import without_tf32
from lamaudit.models.examples import TrainingRun, anchor_targets, batch_order, training_examples
from lamaudit.models.objectives import objective_named
from lamaudit.models.reference.loss import ReferenceLoss
from lamaudit.models.reference.network import StackedNetwork, initial_weights
from lamaudit.models.settings import StackSpec
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.arms import PolicyArm
from lamaudit.policy.networks.backbones import BACKBONES, output_shape, unit_images
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.training import Trainer, drawing_from, in_precision, on_device

ENCODER = "encoder."
_BLOCK = 256
_STEPS_A_COPY = 1000


class StateEncoder(nn.Module):
    """The policy's backbone on each camera's frame, then a linear head on all their maps.

    For the paper's partial transfer, the backbone takes the cameras' stacked channels instead.
    """

    def __init__(self, images: Array, settings: PolicySettings) -> None:
        super().__init__()
        _, cameras, height, width, _ = images.shape
        self._stacks = settings.pretraining.backbone_transfer == "partial"
        channels, views = (3 * cameras, 1) if self._stacks else (3, cameras)
        self.backbone = BACKBONES[settings.cloning.policy](channels)
        maps = output_shape(self.backbone, channels, (height, width))
        self.head = nn.Linear(views * maps.numel(), settings.pretraining.state_width)

    def forward(self, images: Tensor) -> Tensor:
        """(N, state width) from uint8 (N, cameras, H, W, 3)."""
        views = torch.cat(images.unbind(1), dim=-1) if self._stacks else images.flatten(0, 1)
        states: Tensor = self.head(self.backbone(unit_images(views)).reshape(len(images), -1))
        return states


def pretraining_trainer(
    pairings: Pairings,
    images: Array,
    arm: PolicyArm,
    seed: int,
    settings: PolicySettings,
    device: str,
) -> tuple[Trainer, int, dict[str, Tensor]]:
    """A trainer for one arm, its number of examples, and the weights that its steps change."""
    objective = objective_named(arm.objective)
    negatives = settings.pretraining.repair_negatives if objective.reads_negatives else None
    examples = training_examples(pairings, arm.trained_on, seed, negatives=negatives)
    anchors = None
    if objective.anchored and (anchors := anchor_targets(pairings.dataset)) is None:
        raise InputError("the demonstrated actions never vary", "Leave the anchoring arms out.")
    anchor_width = 0 if anchors is None else anchors.shape[1]
    # The state is learned, but by the encoder, so the network has no state map of its own.
    drawn = initial_weights(
        "additive",
        "fixed",
        settings.pretraining.state_width,
        anchor_width,
        seed,
        settings.pretraining,
    )
    weights = {k: torch.tensor(v[None], device=device).requires_grad_() for k, v in drawn.items()}
    reference_loss = ReferenceLoss(
        StackedNetwork(weights),
        StackSpec("additive", "learned", arm.objective, settings.pretraining),
        [
            TrainingRun(
                seed,
                examples,
                settings.pretraining.algebra_weight,
                settings.pretraining.repair_margin,
            )
        ],
    )
    with drawing_from("state encoder", seed):
        encoder = StateEncoder(images, settings).to(device)
    frames, columns = on_device(images, device), on_device(reference_loss.layout.states, device)
    actions = None if anchors is None else on_device(anchors[examples.transition], device)

    def loss(batch: Tensor) -> Tensor:
        wanted, places = columns[batch].T.flatten(), None
        # A CPU encodes a repeated frame once. A GPU would wait to learn how many frames are left.
        if device == "cpu":
            wanted, places = wanted.unique(return_inverse=True)
        with in_precision(frames.device, settings.precision):
            states = encoder(frames[wanted]).float()
        states = (states if places is None else states[places]).unflatten(0, (1, -1, len(batch)))
        return reference_loss(states, None if actions is None else actions[batch][None]).loss.sum()

    parameters = [*encoder.parameters(), *weights.values()]
    rate, decay = settings.pretraining.learning_rate, settings.pretraining.weight_decay
    trained = {name: stacked.detach()[0] for name, stacked in weights.items()}
    trained |= encoder.state_dict(prefix=ENCODER)
    return Trainer(loss, parameters, rate, decay, settings.cuda_graphs), len(examples.pair), trained


def pretrain(
    pairings: Pairings,
    images: Array,
    arm: PolicyArm,
    seed: int,
    settings: PolicySettings,
    device: str,
) -> dict[str, Array]:
    """One arm's weights; the state encoder's have the prefix ``encoder.``.

    The arms of a seed share their initial weights, their batches and their destroyed pairing.

    Args:
        images: (S, cameras, H, W, 3) the uint8 frames that the pairings' state numbers refer to.
    """
    trainer, examples, trained = pretraining_trainer(pairings, images, arm, seed, settings, device)
    order = batch_order(examples, settings.pretraining.steps, settings.pretraining.batch, seed)
    while block := list(islice(order, _STEPS_A_COPY)):
        for batch in on_device(np.stack(block), device):
            trainer.step(batch)
    if not all(torch.isfinite(tensor).all() for tensor in trained.values()):
        raise LamauditError("pretraining diverged. Lower --learning-rate.")
    return {name: tensor.cpu().numpy() for name, tensor in trained.items()}


def encoder_weights(weights: Mapping[str, Array]) -> dict[str, Tensor]:
    """The state encoder's part of what ``pretrain`` gives."""
    return {
        name.removeprefix(ENCODER): torch.tensor(values)
        for name, values in weights.items()
        if name.startswith(ENCODER)
    }


@torch.no_grad()
@without_tf32()
def embed_frames(
    weights: Mapping[str, Array], images: Array, settings: PolicySettings, device: str
) -> Floats:
    """(S, state width) the pretrained state of each frame."""
    with drawing_from("unused"):
        encoder = StateEncoder(images, settings)
    encoder.load_state_dict(encoder_weights(weights))
    encoder.to(device).eval()
    blocks = torch.from_numpy(images).split(_BLOCK)
    return torch.cat([encoder(block.to(device)).cpu() for block in blocks]).numpy()
