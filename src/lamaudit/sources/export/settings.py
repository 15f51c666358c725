"""Settings of ``lamaudit encode``."""

from __future__ import annotations

from pydantic import Field

from lamaudit.core.settings import Settings, resolve
from lamaudit.data.settings import DataSettings, SplitSettings
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.sources.settings import EncodingSettings, LoadingSettings, NameSettings, ScoreSettings


class EncodeSettings(Settings):
    """Output."""

    not_offered = (
        *(name for name in SplitSettings.model_fields if name != "split_seed"),
        *(name for name in ExecutionSettings.model_fields if name not in ("device", "workers")),
        *("relative_actions", "one_hot_actions"),
    )

    naming: NameSettings
    loading: LoadingSettings
    encoding: EncodingSettings
    reading: DataSettings
    features: EncoderSettings
    execution: ExecutionSettings
    overwrite: bool = Field(False, description="Replace other codes that an earlier encode wrote.")

    def as_for_score(self) -> ScoreSettings:
        """The settings by which the data is read, and the model loaded and called."""
        groups = {name: getattr(self, name) for name in self.groups()}
        return resolve(ScoreSettings, {}).changed(**groups)
