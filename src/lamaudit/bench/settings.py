"""Settings of ``lamaudit bench``."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from lamaudit.core.settings import Settings, flag, resolve
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.sources.settings import EncodingSettings, LoadingSettings, NameSettings, ScoreSettings

Training = Literal["yes", "no", "unknown"]


class BenchSettings(Settings):
    """The suite."""

    not_offered = tuple(set(ExecutionSettings.model_fields) - {"device", "workers"})

    naming: NameSettings
    loading: LoadingSettings
    encoding: EncodingSettings
    features: EncoderSettings
    execution: ExecutionSettings
    suite: Literal["arm-v1", "dots-v1"] = Field(
        "arm-v1", description="arm-v1 needs Meta-World. dots-v1 is quick, and needs nothing."
    )
    trained_on_episodes: Training = Field(
        "unknown", description="Whether your model trained on the suite's episodes."
    )
    codes: tuple[Path, ...] = Field(
        (), description="In place of --model: files with one code for each exported query."
    )
    export: Literal["episodes", "queries"] | None = Field(
        None,
        description="Score nothing. Write the training episodes as a data set, or the frames and "
        "pairs to encode in another framework.",
    )

    @model_validator(mode="after")
    def _parts_fit(self) -> BenchSettings:
        if len(self.features.encoder) > 1:
            raise ValueError("bench takes one --encoder")
        if self.naming.name and len(self.codes) > 1:
            raise ValueError("--name is for one model, and each of --codes is named by its file")
        if self.export or self.codes:
            route = "export" if self.export else "codes"
            used = {"suite", "cache_dir", route}
            used |= {"name", "trained_on_episodes"} if route == "codes" else set()
            usual = type(self).model_validate({}).flat()
            given = {name for name, value in self.flat().items() if value != usual[name]}
            if idle := given - used - {"device", "workers"}:
                raise ValueError(f"{flag(min(idle))} does not go with {flag(route)}")
        return self

    def as_for_score(self) -> ScoreSettings:
        """The settings by which a model is loaded and called."""
        groups = {name: getattr(self, name) for name in self.groups()}
        return resolve(ScoreSettings, {}).changed(**groups)
