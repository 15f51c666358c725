"""Settings of the policy study. The defaults are those of the Meta-World study."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from lamaudit.audit.settings import PictureSettings
from lamaudit.core.settings import Settings, resolve
from lamaudit.data.settings import PIXEL_WORLD, WorldSettings
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.models.settings import MAX_SIZE, TrainingSettings
from lamaudit.pairing.settings import PairingSettings
from lamaudit.sources.settings import EncodingSettings, LoadingSettings, ScoreSettings
from lamaudit.usercode.settings import ResumeSettings

CROSSED_ARMS = ("unconstrained", "unconstrained-destroyed", "algebra", "algebra-destroyed")
STANDARD_ARMS = ("random-init", "no-images", *CROSSED_ARMS, "repair", "anchor", "algebra+anchor")
LABEL_ARMS = ("few-labels", "all-labels")
ALL_ARMS = tuple(dict.fromkeys((*STANDARD_ARMS, *OBJECTIVES, *LABEL_ARMS)))

# mypy cannot read a Literal that is built at run time.
if TYPE_CHECKING:
    ArmName = str
else:
    ArmName = Literal[ALL_ARMS]


class PretrainingSettings(TrainingSettings, PairingSettings):
    """Pretraining on frames."""

    pretrain_demos: int = Field(
        20, ge=2, le=1_000_000, description="Demonstrations a task to pretrain on."
    )
    gap: int = Field(4, ge=1, description="Frames that a transition spans.")
    steps: int = Field(1000, ge=1, description="Optimiser steps of each pretraining.")
    batch: int = Field(32, ge=2, le=MAX_SIZE, description="Triples in a pretraining batch.")
    backbone_transfer: Literal["whole", "partial"] = Field(
        "whole",
        description="Pretrain one backbone for all cameras, and copy the whole of it. partial is "
        "the paper's: it stacks the cameras' channels, so the first convolution stays random.",
    )
    # The pretrained model has no quantiser, so these are not settings here.
    code_tokens: ClassVar[int] = 1  # type: ignore[misc]
    codebook_size: ClassVar[int] = 2  # type: ignore[misc]
    # The stop-gradient was chosen for states of frozen features, and not for an encoder of frames.
    collapse_guard: ClassVar[Literal["covariance"]] = "covariance"  # type: ignore[misc]


class CloningSettings(Settings):
    """Fine-tuning the policy."""

    policy: Literal["convolutional", "transformer"] = Field(
        "convolutional", description="A small policy, or LIBERO's behaviour-cloning transformer."
    )
    demos: int = Field(20, ge=1, le=1_000_000, description="Demonstrations a task to fine-tune on.")
    epochs: int = Field(30, ge=1, description="Passes over the demonstrations.")
    epoch_steps: int | None = Field(None, ge=1, description="Cut each epoch to this many steps.")
    policy_batch: int = Field(32, ge=1, le=MAX_SIZE, description="Windows in a fine-tuning batch.")
    policy_rate: float = Field(1e-3, gt=0, description="The first epoch's learning rate.")
    chunk: int = Field(
        4, ge=1, le=10_000, description="Actions that the convolutional policy takes a frame."
    )
    language_model: str = Field(
        "google-bert/bert-base-cased",
        description="The BERT that embeds the transformer's instruction: a Hub id or a folder.",
    )
    keep_epoch: Literal["last", "best-rollouts"] = Field(
        "last",
        description="Keep the last epoch, or as LIBERO does the one with the best success on the "
        "evaluation's own initial states, which flatters every arm.",
    )
    select_every: int = Field(5, ge=1, description="Epochs between the checkpoints that are tried.")
    select_episodes: int = Field(
        20, ge=1, le=1_000_000, description="Episodes for each checkpoint tried."
    )


class RolloutSettings(Settings):
    """Rollouts."""

    episodes: int = Field(
        50, ge=1, le=1_000_000, description="Evaluation episodes a task, alike for all arms."
    )
    first_episode: int = Field(
        0, ge=0, description="The first initial state; give a pilot other states than the study."
    )
    max_steps: int = Field(100, ge=1, description="Steps after which an episode has failed.")
    simulators: int = Field(
        1, ge=1, le=1000, description="Simulator processes that serve one policy."
    )
    simulator_timeout: float = Field(
        120, gt=0, le=1e6, description="Seconds after which a silent simulator fails its cell."
    )


class LabellingSettings(Settings):
    """Cloning your model's codes."""

    labels: int = Field(
        32,
        ge=2,
        le=10_000,
        description="Transitions a task whose actions are known, to map codes to actions.",
    )
    code_map: Literal["auto", "linear"] = Field(
        "auto",
        description="From codes to actions: a ridge, or with auto a kernel ridge on the code and "
        "the robot's state, where that is much better on left-out labels.",
    )
    checkpoint: tuple[Path, ...] = Field((), description="The weights of --model, as for score.")
    checkout: Path | None = Field(None, description="Your clone, for a published --model.")
    model_image_size: int | None = Field(
        None,
        ge=1,
        description="The height of a published --model's frames, as score's --image-size.",
    )
    camera: tuple[NonNegativeInt, ...] = Field(
        (0,),
        min_length=1,
        description="The cameras that --model sees, by number; 0 is the scene's.",
    )


class PolicySettings(Settings):
    """The study."""

    labelling: LabellingSettings
    pretraining: PretrainingSettings
    cloning: CloningSettings
    rollouts: RolloutSettings
    world: WorldSettings
    report: PictureSettings
    execution: ExecutionSettings
    features: EncoderSettings
    encoding: EncodingSettings
    resuming: ResumeSettings
    preset: Literal["quick", "default", "paper"] = Field(
        "default", description="The size of the study. On LIBERO, paper is Table IV's protocol."
    )
    task: tuple[str, ...] = Field(
        (),
        description="Tasks by name (for LIBERO also by number). By default pick-place-v3 for "
        "Meta-World, and otherwise all.",
    )
    arms: tuple[ArmName, ...] = Field(
        STANDARD_ARMS,
        description="The arms and references to run; with --model, its two references.",
    )
    backbone: tuple[str, ...] = Field(
        (), description="Your own pretrained backbones (.safetensors), each a further arm."
    )
    seeds: int = Field(6, ge=1, le=1000, description="Paired seeds; fewer than six make a pilot.")
    probe_demos: int = Field(
        20,
        ge=2,
        le=1_000_000,
        description="Further demonstrations a task, for the errors and the action probe.",
    )
    image_size: int = Field(
        64, ge=16, le=480, description="The side of the frames that are rendered here, in pixels."
    )
    demo_folder: str | None = Field(None, description="The folder of LIBERO's HDF5 files.")
    scripted_demos: bool = Field(
        False, description="LIBERO: record a scripted expert instead (bowl-on-plate tasks only)."
    )
    success_margin: float = Field(
        0.02, gt=0, lt=1, description="The smallest difference of success rates that matters."
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="The precision of the networks' products while they are trained."
    )
    cuda_graphs: bool = Field(
        True, description="On a CUDA device, replay training steps from a graph. On by default."
    )
    cost_only: bool = Field(False, description="Print the cost, and stop.")

    @field_validator("task", "arms", "backbone")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @model_validator(mode="after")
    def _one_encoder(self) -> PolicySettings:
        if len(self.features.encoder) > 1:
            raise ValueError("a policy study has one --encoder")
        return self

    @property
    def actions_a_frame(self) -> int:
        """How many actions a policy takes for one observation."""
        return self.cloning.chunk if self.cloning.policy == "convolutional" else 1

    def as_for_score(self) -> ScoreSettings:
        """The settings by which ``--model`` is loaded and called."""
        own = self.labelling
        loading = LoadingSettings(
            checkpoint=own.checkpoint, checkout=own.checkout, image_size=own.model_image_size
        )
        groups = {"features": self.features, "encoding": self.encoding, "execution": self.execution}
        return resolve(ScoreSettings, {}).changed(loading=loading, **groups)


Presets = dict[str, dict[str, Any]]

SMALL_PRESETS: Presets = {
    "quick": {"arms": CROSSED_ARMS, "seeds": 1, "steps": 300, "episodes": 20, "probe_demos": 5},
    "default": {},
    "paper": {"seeds": 13},
}

# The expert needs ten steps from the farthest start, so every loss of speed or aim costs success.
_PIXEL_PROTOCOL = {
    "demos": 300,
    "pretrain_demos": 300,
    "probe_demos": 100,
    "gap": 1,
    "chunk": 1,
    "epochs": 10,
    "policy_batch": 64,
    "policy_rate": 3e-3,
    "episodes": 200,
    "max_steps": 10,
    "image_size": 32,
}
_PIXEL_PRESETS: Presets = {
    "quick": {**_PIXEL_PROTOCOL, "arms": CROSSED_ARMS, "seeds": 1, "steps": 300, "episodes": 50},
    "default": _PIXEL_PROTOCOL,
    "paper": {**_PIXEL_PROTOCOL, "seeds": 13},
}

_LIBERO_PROTOCOL = {
    "policy": "transformer",
    "demos": 50,
    "epochs": 50,
    "policy_rate": 1e-4,
    "episodes": 20,
    "max_steps": 600,
    "simulators": 10,
    "image_size": 128,
    "pretrain_demos": 25,
    "probe_demos": 25,
    "gap": 10,
    "steps": 3000,
    "batch": 256,
}
# The paper keeps LIBERO's protocol "unmodified", and moves 29 of its encoder's 32 tensors.
_TABLE_IV = {
    "seeds": 13,
    "episodes": 50,
    "keep_epoch": "best-rollouts",
    "backbone_transfer": "partial",
}
_LIBERO_QUICK = {
    **_LIBERO_PROTOCOL,
    "arms": ("algebra",),
    "seeds": 1,
    "demos": 2,
    "pretrain_demos": 2,
    "probe_demos": 2,
    "steps": 5,
    "batch": 8,
    "epochs": 1,
    "epoch_steps": 3,
    "policy_batch": 4,
    "keep_epoch": "last",
    "episodes": 3,
    "max_steps": 200,
    "simulators": 1,
    "image_size": 64,
}


def _libero_presets(quick_task: str, paper_arms: tuple[str, ...]) -> Presets:
    return {
        "quick": {**_LIBERO_QUICK, "task": (quick_task,)},
        "default": _LIBERO_PROTOCOL,
        "paper": {**_LIBERO_PROTOCOL, **_TABLE_IV, "arms": paper_arms},
    }


BENCHMARK_PRESETS: dict[str, Presets] = {
    PIXEL_WORLD: _PIXEL_PRESETS,
    "metaworld": SMALL_PRESETS,
    "libero-goal": _libero_presets("8", tuple(arm for arm in STANDARD_ARMS if arm != "no-images")),
    "libero-spatial": _libero_presets("2", CROSSED_ARMS),
}
