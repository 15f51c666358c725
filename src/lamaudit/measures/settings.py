"""Settings of the succession test."""

from __future__ import annotations

from pydantic import Field

from lamaudit.core.settings import Settings


class SuccessionSettings(Settings):
    """Succession test."""

    succession_tolerance: float = Field(
        default=0.15,
        gt=0,
        lt=1,
        description="How far an impostor's distance from the source may be from the true step's, "
        "as a share of it.",
    )
    succession_margin: float = Field(
        default=0.05,
        gt=0,
        lt=0.5,
        description="The smallest gain in win rate over the destroyed-trained twin that matters; "
        "not-learned needs every gain to be smaller.",
    )
    succession_transitions: int = Field(
        default=2000,
        ge=100,
        description="The most transitions of each split that the succession test looks at.",
    )
