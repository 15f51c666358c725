"""Settings of an audit, and its presets."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from lamaudit.core.settings import Settings
from lamaudit.data.settings import DataSettings
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.measures.settings import ScoringSettings
from lamaudit.models.objectives import OBJECTIVES, Treatment
from lamaudit.models.settings import Family, State, TrainingSettings
from lamaudit.pairing.settings import PairingSettings
from lamaudit.questions import ABOUT_THE_LOSS, QUESTIONS, QuestionName
from lamaudit.stats import FULL_SEEDS


class DesignSettings(Settings):
    """Arms and seeds."""

    preset: Literal["quick", "default", "paper"] = Field(
        "default", description="quick is a short pilot; paper runs every analysis of the paper."
    )
    seeds: int = Field(
        FULL_SEEDS, ge=1, le=1000, description="Paired seeds; fewer than six is a pilot."
    )
    realisations: int = Field(
        0,
        ge=0,
        le=100,
        description="Cross every seed with this many destroyed pairings; "
        "0 gives each seed a fresh one.",
    )
    questions: tuple[QuestionName, ...] = Field(
        tuple(QUESTIONS),
        min_length=1,
        description="Train only the arms that these questions need.",
    )
    objectives: tuple[Treatment | Literal["unconstrained"], ...] = Field(
        ("algebra",),
        min_length=1,
        description="The objectives to set against unconstrained; or unconstrained alone, for a "
        "recipe or a plan with no algebraic loss.",
    )

    @property
    def has_algebraic_loss(self) -> bool:
        """Whether any arm trains with one."""
        return "unconstrained" not in self.objectives

    @model_validator(mode="after")
    def _objectives_fit(self) -> DesignSettings:
        constrained = [name for name, objective in OBJECTIVES.items() if objective.constrained]
        if self.has_algebraic_loss:
            if not set(constrained) & set(self.objectives):
                raise ValueError(f"--objectives must include {' or '.join(constrained)}")
        elif len(set(self.objectives)) > 1:
            raise ValueError(
                "--objectives unconstrained says that there is no algebraic loss, so it stands "
                "alone; every other objective is set against unconstrained in any case"
            )
        elif set(self.questions) <= set(ABOUT_THE_LOSS):
            raise ValueError(
                f"--questions {' '.join(self.questions)} needs an algebraic loss, and this model "
                "has none"
            )
        return self


class ReferenceSettings(Settings):
    """Which reference models."""

    families: tuple[Family, ...] = Field(
        ("additive",), min_length=1, description="Decoders; the first gets every analysis."
    )
    states: tuple[State, ...] = Field(
        ("learned", "fixed"),
        min_length=1,
        description="A learned state map, as in the paper, or whitened principal components.",
    )
    both_triple_rules: bool = Field(False, description="Also train under the other triple rule.")
    both_covariance_weights: bool = Field(
        False, description="Also train the learned state without its covariance penalty."
    )
    repair_sweep: bool = Field(
        False, description="Train the repair's 12 weights and margins, and its other forms."
    )
    learning_rates: tuple[float, ...] = Field(
        (), description="Choose each architecture's rate among these, on validation reconstruction."
    )
    stack: int | None = Field(
        None,
        ge=1,
        description="Cells trained as one model. Default: 2 to 6; on a GPU, 32.",
    )
    cuda_graphs: bool = Field(True, description="Replay the training step from a CUDA graph.")

    @model_validator(mode="after")
    def _rates_are_positive(self) -> ReferenceSettings:
        if any(rate <= 0 for rate in self.learning_rates):
            raise ValueError("each of --learning-rates must be above zero")
        return self


class PictureSettings(Settings):
    """The report."""

    pictures: bool = Field(
        True, description="Show example frames in the report. Use --no-pictures for private data."
    )


class StudySettings(
    DesignSettings,
    DataSettings,
    EncoderSettings,
    PairingSettings,
    ScoringSettings,
    PictureSettings,
    ExecutionSettings,
):
    """What every audit has, whoever trains its models."""


class AuditSettings(StudySettings, ReferenceSettings, TrainingSettings):
    """An audit that lamaudit trains."""

    @model_validator(mode="after")
    def _reference_models_are_constrained(self) -> AuditSettings:
        if not self.has_algebraic_loss:
            raise ValueError("--objectives unconstrained is for a --recipe or a plan")
        return self

    @model_validator(mode="after")
    def _one_way_to_a_rate(self) -> AuditSettings:
        if self.learning_rates and self.learning_rate != TrainingSettings().learning_rate:
            raise ValueError(
                "--learning-rate has no effect beside --learning-rates, which --preset paper "
                "sets; give your rate to --learning-rates"
            )
        return self


class DemoSettings(ExecutionSettings):
    """The demo."""

    seeds: int = Field(FULL_SEEDS, ge=1, le=1000, description="Paired seeds.")
    steps: int = Field(1000, ge=1, description="Optimiser steps for each cell.")


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"seeds": 3, "steps": 500},
    "default": {},
    "paper": {
        "seeds": 3,
        "realisations": 3,
        "families": ("additive", "source-conditioned", "quantised"),
        "states": ("learned",),
        "objectives": ("algebra", "repair", "anchor", "algebra+anchor"),
        "both_triple_rules": True,
        "both_covariance_weights": True,
        "repair_sweep": True,
        "learning_rates": (3e-4, 1e-3, 3e-3),
    },
}
