"""The designs of the pixel model, and what can be set in each. It imports without torch.

The published codes are wider: 4 x 32 in LAPA, 7 x 128 with 256 entries in ALAM, 16 x 16 in RotVLA.
RotVLA's code of no motion is updated from the start here, where theirs waits for step 20,000.
Assumed for AC-LAM: the quantiser, the weight, the sizes and consecutive triples. For DLAM: a
standard normal prior, log-variances in -8..4, a correlation up to 0.9, and unnormalised residuals.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.settings import Settings, resolve


class PixelSettings(Settings):
    """The sizes and the schedule. A design has defaults of its own for some."""

    steps: int = Field(1000, ge=0, description="Optimiser steps.")
    batch: int = Field(16, ge=2, description="Triples, or pairs if it reads none, in a batch.")
    learning_rate: float = Field(3e-3, gt=0, description="AdamW's highest learning rate.")
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's weight decay.")
    algebra_weight: float = Field(1.0, ge=0, description="The weight of the algebraic loss.")
    bottleneck_weight: float = Field(
        1.0, ge=0, description="The weight of the quantiser's loss, or of the prior."
    )
    code_tokens: int = Field(4, ge=1, le=256, description="Tokens in a code.")
    code_width: int = Field(8, ge=1, le=1024, description="Numbers in a token.")
    codebook_size: int = Field(32, ge=2, le=8192, description="Entries of a codebook.")
    code_noise: float = Field(
        0.0, ge=0, description="In training, noise on the decoder's code, over the code's own SD."
    )
    hidden_width: int = Field(16, ge=2, le=1024, description="Channels of each convolution.")
    network: Literal["convolutional", "plain-convolutional", "flattening", "fully-connected"] = (
        Field("convolutional", description="The kind of encoder and decoder.")
    )


@dataclass(frozen=True)
class Design:
    """What sets one method apart from the others.

    Attributes:
        title: The name that its authors use.
        objective: That of its algebraic loss; ``unconstrained`` if it has none.
        composition: How two codes compose, as the model protocol names it.
        also_reconstructs: The sides of a triple that it decodes, beside the pair to reconstruct.
        defaults: Its own values of ``PixelSettings``.
        unused: The settings that mean nothing in it.
    """

    title: str
    objective: str = "unconstrained"
    composition: str = "additive"
    also_reconstructs: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    unused: tuple[str, ...] = ()

    def require_own(self, objective: str) -> None:
        """Refuse an objective that is no part of the design."""
        if objective not in ("unconstrained", self.objective):
            cause = f"{self.title} does not train on the {objective} objective"
            raise InputError(cause, f"Leave it out: its own objective is {self.objective}.")


DESIGNS = {
    "lapa": Design(
        "LAPA",
        defaults={"batch": 32, "codebook_size": 8},
        unused=("algebra_weight", "bottleneck_weight"),
    ),
    "adaworld": Design(
        "AdaWorld",
        defaults={"batch": 32, "code_tokens": 1, "code_width": 32, "bottleneck_weight": 2e-4},
        unused=("algebra_weight", "codebook_size"),
    ),
    "alam": Design("ALAM", "algebra", also_reconstructs=("bc", "ac"), defaults={"code_tokens": 7}),
    "ac-lam": Design("AC-LAM", "composed-decoding", also_reconstructs=("bc",)),
    "dlam": Design(
        "DLAM",
        "algebra",
        "scaled-additive",
        ("bc",),
        {"algebra_weight": 0.05, "bottleneck_weight": 0.005},
        ("codebook_size",),
    ),
    "rotvla": Design(
        "RotVLA",
        "composed-decoding",
        "rotation",
        ("bc",),
        {"code_width": 4, "codebook_size": 1024, "bottleneck_weight": 1e-4},
        ("code_tokens",),
    ),
}


def design_named(method: str) -> Design:
    """One of ``DESIGNS``."""
    if method not in DESIGNS:
        raise unknown_name("method", method, DESIGNS)
    return DESIGNS[method]


def pixel_settings(method: str, changes: Mapping[str, Any]) -> PixelSettings:
    """A design's settings, with some changed. A change that would do nothing is refused."""
    design = design_named(method)
    if unused := changes.keys() & design.unused:
        raise InputError(f"{min(unused)} means nothing in {design.title}", "Leave it out.")
    settings = resolve(PixelSettings, {**design.defaults, **changes})
    if design.composition == "rotation" and settings.code_width < 2:
        raise InputError("a rotation needs a code_width of 2 or more", "Raise it.")
    return settings
