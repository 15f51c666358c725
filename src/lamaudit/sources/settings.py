"""Settings of the commands that audit the user's own model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator, model_validator

from lamaudit.audit.settings import PictureSettings, StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.settings import Settings, flag
from lamaudit.data.settings import DataSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.measures.settings import ScoringSettings
from lamaudit.models.objectives import Treatment
from lamaudit.models.settings import MAX_SIZE
from lamaudit.sources.recipe.arguments import as_typed, fixed_arguments, swept_arguments
from lamaudit.usercode.settings import ResumeSettings

_OWN_GAP = r"^.+=([1-9][0-9]{0,8}|([0-9]*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)s)$"

OWN_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"seeds": 3, "max_triples": 150, "succession_transitions": 150},
    "default": {},
    "paper": {"seeds": 3, "realisations": 3, "max_triples": 5000, "horizons": (2, 4, 8)},
}


class NameSettings(Settings):
    """Your model's name."""

    name: str | None = Field(
        None, min_length=1, description="What the report and its family column call your model."
    )

    def family(self, otherwise: str) -> str:
        """The model's name in the ``family`` column. It never clashes with a reference's."""
        from lamaudit.measures import references

        if self.name in references.FAMILIES:
            raise InputError(
                f"{self.name!r} names one of the report's references", "Change --name."
            )
        return self.name or otherwise + (" model" if otherwise in references.FAMILIES else "")


class QuerySettings(ScoringSettings):
    """How many pairs your model encodes."""

    max_triples: int = Field(500, ge=20, description="The most triples scored in each split.")
    succession_transitions: int = Field(
        500, ge=100, description="The most transitions of each split in the succession test."
    )
    horizons: tuple[int, ...] = Field((), description="Longer spans to score, such as 2 4 8.")


class EncodingSettings(Settings):
    """Encoding with your model."""

    encode_batch: int | None = Field(
        None, ge=1, description="Pairs in a call. Default: 1024 of features, or 32 of frames."
    )
    allow_nondeterministic: bool = Field(
        False, description="Score a code that is random or depends on its batch, as it is."
    )


class ScheduleSettings(Settings):
    """Training your model."""

    checkpoints: tuple[PositiveInt, ...] = Field(
        (), description="Score every arm of your model at these steps; the last one decides."
    )
    steps: int | None = Field(None, ge=1, description="The steps that every arm trains for.")
    repair_negatives: Literal["redrawn", "matched"] = Field(
        "redrawn", description="Negatives with no true pair left, or that share (a, b)."
    )

    @model_validator(mode="after")
    def _checkpoints_are_reached(self) -> ScheduleSettings:
        if self.checkpoints and self.steps and max(self.checkpoints) > self.steps:
            raise ValueError("the last of --checkpoints is beyond --steps")
        return self


class RecipeOptions(Settings):
    """Passed to a recipe that has a parameter of the same name."""

    batch: int | None = Field(None, ge=2, le=MAX_SIZE, description="Triples in a batch.")
    learning_rate: float | None = Field(None, gt=0, description="The learning rate.")
    weight_decay: float | None = Field(None, ge=0, description="The weight decay.")
    algebra_weight: float | None = Field(None, ge=0, description="The algebraic loss's weight.")
    anchor_weight: float | None = Field(None, ge=0, description="The anchoring loss's weight.")
    repair_margin: float | None = Field(None, gt=0, description="The repair objective's margin.")
    repair_hinge: Literal["batch", "triple"] | None = Field(None, description="Its hinge.")


class ArgumentSettings(Settings):
    """Your recipe's own arguments."""

    recipe_args: tuple[str, ...] = Field(
        (), description="NAME=VALUE for parameters of your recipe, as in: width=64 decoder=mlp."
    )

    @field_validator("recipe_args", mode="before")
    @classmethod
    def _arguments_as_typed(cls, given: Any) -> Any:
        return as_typed(given, several=False)

    @field_validator("recipe_args")
    @classmethod
    def _arguments_are_readable(cls, typed: tuple[str, ...]) -> tuple[str, ...]:
        fixed_arguments(typed)
        return typed


class SweepSettings(ArgumentSettings):
    """Sweeping your recipe's arguments."""

    sweep: tuple[str, ...] = Field(
        (),
        description="NAME=A,B audits your recipe at each value, and at every combination of "
        "several names, as in: width=16,64. The first one's verdicts are primary.",
    )

    @field_validator("sweep", mode="before")
    @classmethod
    def _sweep_as_typed(cls, given: Any) -> Any:
        return as_typed(given, several=True)

    @field_validator("sweep")
    @classmethod
    def _sweep_is_readable(cls, typed: tuple[str, ...]) -> tuple[str, ...]:
        swept_arguments(typed)
        return typed


class OwnSettings(StudySettings):
    """What every audit of the user's model has."""

    naming: NameSettings
    scoring: QuerySettings


class RecipeSettings(OwnSettings):
    """An audit of a recipe."""

    schedule: ScheduleSettings
    options: RecipeOptions
    arguments: SweepSettings
    encoding: EncodingSettings
    resuming: ResumeSettings

    def recipe_options(self) -> dict[str, Any]:
        """The value of each setting that a recipe may have a parameter for; None if not given."""
        return {"steps": self.schedule.steps, **dict(self.options)}


class MethodSettings(RecipeSettings):
    """The pixel model of --method."""

    image_size: int = Field(
        32, ge=8, le=1024, multiple_of=4, description="The side of its frames, a multiple of 4."
    )


class TrainedSettings(Settings):
    """What a trained model has seen."""

    held_out: bool = Field(False, description="It was trained on none of these recordings.")


class SampleSettings(Settings):
    """Large data."""

    sample: bool = Field(
        True,
        description="For trained models, read only as much as --max-pairs and --max-triples call "
        "for. --no-sample reads every recording, and draws the pairs from all.",
    )


class SampledSettings(OwnSettings):
    """What every command has that can do with a sample of the data."""

    sampling: SampleSettings

    @property
    def scores_trained_models(self) -> bool:
        return True

    @property
    def takes_a_sample(self) -> bool:
        return self.scores_trained_models and self.sampling.sample


class LoadingSettings(Settings):
    """Loading a trained model."""

    checkpoint: tuple[Path, ...] = Field(
        (),
        description="Weights for an adapter, or for your OBJECT(path); several are compared. "
        "NAME=PATH is for the model of that name alone.",
    )
    checkout: Path | None = Field(None, description="Your clone of an adapter's project.")
    image_size: int | None = Field(
        None, ge=1, description="The height of an adapter's frames, if it is not the usual one."
    )


class ComparisonSettings(Settings):
    """Comparing trained models."""

    compare_by: str | None = Field(
        None,
        description="The measure that ranks them, such as probe_linear. Default: probe_few_labels "
        "with actions or labels, and motion_probe_few_labels with frames alone.",
    )


class ScoreSettings(SampledSettings):
    """Frame gaps."""

    not_offered = ("seeds", "realisations", "action_margin", "succession_margin")

    loading: LoadingSettings
    comparison: ComparisonSettings
    trained: TrainedSettings
    encoding: EncodingSettings
    gaps: tuple[PositiveInt | Annotated[str, Field(pattern=_OWN_GAP)], ...] = Field(
        (),
        description="Several values of --gap to compare; or a model's own gap by its name, in "
        "frames or seconds, as in: vq=5 vae=0.5s.",
    )

    @field_validator("gaps", mode="before")
    @classmethod
    def _gaps_as_typed(cls, given: Any) -> Any:
        return (
            [f"{name}={gap}" for name, gap in given.items()]
            if isinstance(given, Mapping)
            else given
        )

    @property
    def shared_gaps(self) -> list[int]:
        """The gaps at each of which every model is scored."""
        return [gap for gap in self.gaps if isinstance(gap, int)]

    @model_validator(mode="after")
    def _one_way_to_give_a_gap(self) -> ScoreSettings:
        if self.shared_gaps and self.reading.gap:
            raise ValueError("--gap and --gaps cannot both be given")
        if 0 < len(self.shared_gaps) < len(self.gaps):
            raise ValueError("--gaps takes plain numbers or NAME=GAP, and not both")
        return self


class MonitorSettings(SampledSettings):
    """``lamaudit.Monitor``."""

    comparison: ComparisonSettings
    encoding: EncodingSettings

    @model_validator(mode="after")
    def _one_encoder(self) -> MonitorSettings:
        if len(self.features.encoder) > 1:
            raise ValueError("a Monitor has one encoder")
        return self


class PlanSettings(SampledSettings):
    """The plan."""

    not_offered = ("pictures", "page")

    schedule: ScheduleSettings
    trained: TrainedSettings
    queries_only: bool = Field(False, description="Plan no training: score trained models.")
    models: tuple[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")], ...] = Field(
        (), description="With --queries-only, the names of several trained models to compare."
    )
    existing: tuple[Literal["unconstrained"] | Treatment, ...] = Field(
        (), description="Objectives whose runs on real pairings you already have, one a seed."
    )
    own_sampler: bool = Field(
        False, description="Your loader picks starts and gaps, and asks the plan for successors."
    )
    context: int = Field(
        0, ge=0, le=256, description="Frames that your model takes before the source."
    )

    @property
    def scores_trained_models(self) -> bool:
        return self.queries_only

    @model_validator(mode="after")
    def _parts_fit(self) -> PlanSettings:
        for name in ("existing", "own_sampler"):
            if self.queries_only and getattr(self, name):
                raise ValueError(f"{flag(name)} does not go with --queries-only")
        if not self.design.has_algebraic_loss and set(self.existing) - {"unconstrained"}:
            raise ValueError("with --objectives unconstrained, only unconstrained runs can exist")
        if self.models and (self.naming.name or not self.queries_only):
            raise ValueError("--models goes with --queries-only, and without --name")
        if len({name.casefold() for name in self.models}) < len(self.models):
            raise ValueError("two of --models have the same name")
        if self.trained.held_out and not (self.queries_only or self.existing):
            raise ValueError("--held-out is about trained models: --queries-only or --existing")
        cut = self.reading
        if self.own_sampler and (cut.stride or cut.segments or cut.block_transitions):
            raise ValueError(
                "--own-sampler swaps among back-to-back windows of whole recordings, so it does "
                "not go with --stride, --segments or --block-transitions"
            )
        if len(self.features.encoder) > 1:
            raise ValueError("a plan has one --encoder")
        return self


class CollectSettings(Settings):
    """What the files of codes do not say."""

    not_offered = ("device", "gpus")

    naming: NameSettings
    comparison: ComparisonSettings
    report: PictureSettings
    execution: ExecutionSettings
    composition: str | None = Field(
        None,
        description="additive (the default), scaled-additive, rotation, or FILE.py:NAME of an "
        "object with compose and invert.",
    )
    codebook_size: int | None = Field(None, ge=2, description="Entries that a token chooses from.")


class CheckSettings(Settings):
    """Tiny data."""

    loading: LoadingSettings
    arguments: ArgumentSettings
    reading: DataSettings
    data: str | None = Field(None, description="Take the inputs from this data, not made-up ones.")
    feature_size: int | None = Field(
        None, ge=1, le=10**6, description="The width of made-up features. Default: guessed."
    )
    objectives: tuple[Literal["algebra", "unconstrained"], ...] = Field(
        ("algebra",),
        min_length=1,
        max_length=1,
        description="unconstrained says that a recipe has no algebraic loss.",
    )
    cameras: int = Field(1, ge=1, le=16, description="Cameras in made-up frames.")
    device: str = Field("cpu", description="cpu, mps or cuda.")
