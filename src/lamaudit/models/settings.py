"""Settings of the reference models and their training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, model_validator

from lamaudit.core.settings import Settings
from lamaudit.models.objectives import UNTRAINED

Family = Literal["additive", "source-conditioned", "quantised"]
State = Literal["learned", "fixed"]

COVARIANCE_WEIGHT = 0.04
"""Chosen on validation data by ``benchmarks/covariance_weight.py``."""
MAX_SIZE = 10_000_000
"""No machine trains on a batch or a width beyond this. Smaller ones are checked against memory."""


class TrainingSettings(Settings):
    """Reference models and training."""

    steps: int = Field(3000, ge=1, description="Optimiser steps for each cell.")
    batch: int = Field(256, ge=2, le=MAX_SIZE, description="Triples in a batch.")
    learning_rate: float = Field(1e-3, gt=0, description="AdamW's learning rate.")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's weight decay.")
    algebra_weight: float = Field(0.1, ge=0, description="The weight of the algebraic loss.")
    anchor_weight: float = Field(1.0, ge=0, description="The weight of the anchoring loss.")
    repair_margin: float = Field(1.0, gt=0, description="The margin m of the repair objective.")
    repair_hinge: Literal["batch", "triple"] = Field(
        "batch", description="Hinge the negatives' batch mean, as in the paper, or each triple."
    )
    repair_negatives: Literal["redrawn", "matched"] = Field(
        "redrawn", description="Negatives with no true pair left, or that share (a, b)."
    )
    collapse_guard: Literal["covariance", "stop-gradient"] = Field(
        "covariance",
        description="What keeps a learned state from collapsing: a covariance penalty, or in its "
        "place a stop-gradient on the reconstructed step, with the hinge on the variance.",
    )
    covariance_weight: float = Field(
        COVARIANCE_WEIGHT,
        ge=0,
        description="The weight of the penalty that keeps a learned state from collapsing; 0 "
        "leaves it out. By default a run folder keeps the weight that it was made with.",
    )
    hidden_width: int = Field(
        128, ge=1, le=MAX_SIZE, description="The hidden width of every two-layer map."
    )
    state_width: int = Field(64, ge=1, le=MAX_SIZE, description="The width of the state embedding.")
    code_width: int = Field(64, ge=1, le=MAX_SIZE, description="The width of the code.")
    code_tokens: int = Field(8, ge=1, description="Tokens in a quantised code.")
    codebook_size: int = Field(
        32, ge=2, le=MAX_SIZE, description="Entries in each token's codebook."
    )

    @model_validator(mode="after")
    def _tokens_fill_the_code(self) -> TrainingSettings:
        if self.code_width % self.code_tokens:
            raise ValueError("--code-width must be a multiple of --code-tokens")
        return self

    @model_validator(mode="after")
    def _one_guard(self) -> TrainingSettings:
        if self.stops_gradient and self.covariance_weight not in (0, COVARIANCE_WEIGHT):
            raise ValueError(
                "--covariance-weight has no effect with --collapse-guard stop-gradient"
            )
        return self

    @property
    def stops_gradient(self) -> bool:
        """Whether the stop-gradient guards a learned state, in place of the covariance penalty."""
        return self.collapse_guard == "stop-gradient"

    def penalty_departures(self) -> list[str]:
        """The sentence that tells a report's reader of the penalty, or of what takes its place."""
        if self.stops_gradient:
            return [
                "The reconstructed step has a stop-gradient against collapse of the learned state. "
                "The paper does not say whether it has one."
            ]
        if not self.covariance_weight:
            return []
        return [
            f"The learned state has a covariance penalty of weight {self.covariance_weight:g} "
            "against collapse, which the paper does not have."
        ]


@dataclass(frozen=True)
class StackSpec:
    """What the cells that train together share.

    Attributes:
        family: The decoder, one of ``Family``.
        state: ``learned`` or ``fixed``.
        objective: The objective of each cell that names none of its own, or ``untrained``.
        settings: The sizes and the schedule. Those that a ``TrainingRun`` holds are not read.
    """

    family: str
    state: str
    objective: str
    settings: TrainingSettings

    @property
    def trains(self) -> bool:
        """False for the untrained models, which keep their initial weights."""
        return self.objective != UNTRAINED
