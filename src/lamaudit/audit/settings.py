"""Settings of an audit, and its presets."""

from __future__ import annotations

from collections.abc import Collection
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
from lamaudit.usercode.settings import ResumeSettings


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
    page: bool = Field(
        True,
        description="Draw report.html and the files for a paper. With --no-page only the numbers "
        "are stored, and `lamaudit report` can draw them later.",
    )


class StudySettings(Settings):
    """What every audit has, whoever trains its models."""

    design: DesignSettings
    reading: DataSettings
    features: EncoderSettings
    pairing: PairingSettings
    scoring: ScoringSettings
    report: PictureSettings
    execution: ExecutionSettings

    @property
    def scores_trained_models(self) -> bool:
        """Whether the models come trained, perhaps on the splits of another command."""
        return False

    @property
    def takes_a_sample(self) -> bool:
        """Whether only a sample of large data is read, as suffices where nothing is trained."""
        return False

    def departures(self, triple_rules: Collection[str]) -> list[str]:
        """Where an audit under these settings and rules departs from the paper, in sentences."""
        found = [
            "A verdict rests on one interval that holds the variance of seeds and of test "
            "recordings.",
            "Impostors keep a stated distance from the true successor and the source's "
            "predecessor.",
        ]
        if "post" in triple_rules:
            found.append("Triples are (pre_i, post_i, post_i+1), the paper's second rule.")
        if self.pairing.swap == "uniform":
            found.append("Impostors are drawn uniformly, without matching the step's size.")
        if not self.design.realisations:
            found.append(
                "Each seed has a destroyed pairing of its own, where the paper crosses 3 x 3."
            )
        return found


class AuditSettings(StudySettings):
    """An audit of the reference models."""

    reference: ReferenceSettings
    training: TrainingSettings
    resuming: ResumeSettings

    @model_validator(mode="after")
    def _groups_fit(self) -> AuditSettings:
        if not self.design.has_algebraic_loss:
            raise ValueError("--objectives unconstrained is for a --recipe or a plan")
        usual = TrainingSettings().learning_rate
        if self.reference.learning_rates and self.training.learning_rate != usual:
            raise ValueError(
                "--learning-rate has no effect beside --learning-rates, which --preset paper "
                "sets; give your rate to --learning-rates"
            )
        return self

    def departures(self, triple_rules: Collection[str]) -> list[str]:
        found, training = super().departures(triple_rules), self.training
        if (training.steps, training.batch) != (3000, 256):
            found.append(
                f"Training takes {training.steps:,} steps of batch {training.batch}, "
                "where the paper takes 3,000 of 256."
            )
        return found + (training.penalty_departures() if "learned" in self.reference.states else [])


class DemoSettings(Settings):
    """The demo."""

    paper: bool = Field(
        False, description="Show the paper's audit instead, in two worlds whose truth is known."
    )
    seeds: int | None = Field(
        None, ge=1, le=1000, description="Runs of each model. Default: 1, and 6 with --paper."
    )
    steps: int | None = Field(
        None, ge=1, description="Training steps. Default: 600, and 1,000 with --paper."
    )
    report: PictureSettings
    execution: ExecutionSettings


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
