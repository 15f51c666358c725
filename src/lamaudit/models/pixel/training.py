"""Training one pixel model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lamaudit.models.compositions import composition_of
from lamaudit.models.losses import squared_error
from lamaudit.models.pixel.bottlenecks import Noise
from lamaudit.models.pixel.designs import PixelSettings, design_named, pixel_settings
from lamaudit.models.pixel.model import PixelModel
from lamaudit.models.training_data import TrainingData
from lamaudit.usercode.user_code import seeded

_PAIRS_FOR_SCALES = 256
_WARM_UP, _COOL_DOWN = 0.05, 0.3  # Shares of the steps.
_LONGEST_GRADIENT = 1.0
_PAIR = "st"
_CORNERS = {"s": "source", "t": "target", "a": "a", "b": "b", "c": "c"}


def _corner(batch: Mapping[str, Tensor], sides: list[str], end: int, prefix: str = "") -> Tensor:
    """The sources (0) or targets (1) of these sides, one side after the other."""
    return torch.cat([batch[prefix + _CORNERS[side[end]]] for side in sides])


def step_loss(
    model: PixelModel,
    batch: Mapping[str, Tensor],
    reconstructed: list[str],
    objective: str,
    settings: PixelSettings,
    noise: Noise,
) -> tuple[Tensor, Tensor]:
    """The loss of a batch, and the encoder's numbers. Encoder and decoder each run once.

    Args:
        reconstructed: The sides to decode from their own codes, such as ``ab``.
    """
    read = {"algebra": ["ab", "bc", "ac", "ba"], "composed-decoding": ["ab", "bc"]}
    sides, size = list(dict.fromkeys(reconstructed + read.get(objective, []))), len(batch["a"])
    numbers = model.numbers(_corner(batch, sides, 0), _corner(batch, sides, 1))
    encoded = model.bottleneck.in_training(numbers, noise)
    codes = dict(zip(sides, encoded.code.split(size), strict=True))

    decoded, weights = list(reconstructed), [1 / len(reconstructed)] * len(reconstructed)
    code = encoded.code[: size * len(decoded)]
    if objective == "composed-decoding":
        code = torch.cat([code, composition_of(model).compose(codes["ab"], codes["bc"])])
        decoded.append("ac")
        weights.append(settings.algebra_weight * weights[0])
    if settings.code_noise:
        code = code + settings.code_noise * code.var(dim=0).mean().sqrt() * noise(code)
    source, target = (_corner(batch, decoded, end) for end in (0, 1))
    wanted = model.change(source, target)
    if "masked_a" in batch:
        wanted = model.change(*(_corner(batch, decoded, end, "masked_") for end in (0, 1)))
    changes = model.decoded_change(source, code), wanted
    errors = squared_error(*(change.reshape(len(decoded), size, -1) for change in changes))

    loss = errors @ errors.new_tensor(weights) + settings.bottleneck_weight * encoded.loss
    if objective == "algebra":
        by_side = dict(zip(sides, numbers.split(size), strict=True))
        loss = loss + settings.algebra_weight * model.bottleneck.code_penalty(by_side)
    return loss, numbers


def train(
    data: TrainingData,
    method: str,
    seed: int = 0,
    objective: str | None = None,
    on_checkpoint: Callable[[PixelModel, int], None] | None = None,
    device: str = "cpu",
    fused: bool = False,
    **changes: Any,
) -> PixelModel:
    """Train a pixel model of one design. The same arguments give the same model.

    Args:
        data: Frames in 0..1 with their channels first, on real or on destroyed pairings.
            If it also has ``masked_a`` and so on, the same frames with a distractor masked out,
            the decoder predicts their change instead.
        method: One of ``DESIGNS``.
        objective: The design's own, by default; ``unconstrained`` leaves out its algebraic loss.
        on_checkpoint: Called with the model and the step after every step. Copy a model to keep it.
        fused: Use torch's fused AdamW, which is faster and rounds differently.
        changes: Any of ``PixelSettings``, such as ``steps=300`` or ``code_width=4``.
    """
    design, settings = design_named(method), pixel_settings(method, changes)
    objective = objective or design.objective
    design.require_own(objective)
    with seeded(seed):
        model = PixelModel(method, data.shape, settings)
    spaced = data.batch(np.linspace(0, len(data) - 1, _PAIRS_FOR_SCALES).astype(np.int64))
    model.fit_scales(spaced["source"], spaced["target"])
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    generator = torch.Generator().manual_seed(seed)

    def noise(like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=generator).to(like.device)

    # Where transitions chain, the pair to reconstruct is the triple's first side.
    pair = "ab" if np.array_equal(data.states["target"], data.states["b"]) else _PAIR
    reconstructed = [pair, *design.also_reconstructs]
    # Elsewhere torch chooses, since MPS has no kernels for lists of tensors.
    foreach = device == "cpu" or None
    kernels: dict[str, Any] = {"fused": True} if fused else {"foreach": foreach}
    weights = list(model.parameters())
    optimiser = torch.optim.AdamW(
        weights, betas=(0.9, 0.99), weight_decay=settings.weight_decay, **kernels
    )
    # No other layer has two modes, and switching them all takes a tenth of a step.
    norms = nn.ModuleList(one for one in model.eval().modules() if isinstance(one, nn.BatchNorm1d))
    for step, batch in enumerate(data.batches(settings.steps, settings.batch, seed, device), 1):
        done = (step - 0.5) / settings.steps
        rate = settings.learning_rate * min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN)
        optimiser.param_groups[0]["lr"] = rate
        norms.train()
        loss, numbers = step_loss(model, batch, reconstructed, objective, settings, noise)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, _LONGEST_GRADIENT, foreach=foreach)
        optimiser.step()
        norms.eval()
        with torch.no_grad():
            of_stills = partial(model.numbers, batch["a"], batch["a"])
            model.bottleneck.after_step(step, numbers, of_stills)
        if on_checkpoint:
            on_checkpoint(model, step)
    return model
