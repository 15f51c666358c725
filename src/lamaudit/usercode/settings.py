"""What to do with stored cells of the user's own code."""

from __future__ import annotations

from pydantic import Field, model_validator

from lamaudit.core.settings import Settings


class ResumeSettings(Settings):
    """A folder that holds cells of your own training code."""

    resume: bool = Field(
        False, description="Go on with them: nothing that your code reads has changed since."
    )
    fresh: bool = Field(False, description="Train them anew.")

    @model_validator(mode="after")
    def _one_choice(self) -> ResumeSettings:
        if self.resume and self.fresh:
            raise ValueError("--resume and --fresh cannot both be given")
        return self
