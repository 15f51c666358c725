"""Settings of the measures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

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
        description="The smallest gain in win rate from training on the real order that matters; "
        "not-learned needs every gain to be smaller.",
    )
    succession_transitions: int = Field(
        default=2000,
        ge=100,
        description="The most transitions of each split that the succession test looks at.",
    )


class ScoringSettings(SuccessionSettings):
    """Scoring."""

    max_triples: int = Field(5000, ge=20, description="The most triples scored in each split.")
    max_pairs: int = Field(
        5000,
        ge=20,
        description="The most training pairs that probes are fitted on. Where only --max-triples "
        "is given, it is that.",
    )
    horizons: tuple[int, ...] = Field((2, 4, 8), description="Spans to score, in transitions.")
    bootstrap_draws: int = Field(
        1000, ge=100, le=1_000_000, description="Resamples of the test recordings."
    )
    action_margin: float = Field(
        0.02, gt=0, description="The largest change in probe score that counts as level."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_limit_stands_for_both(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and "max_triples" in given:
            return {"max_pairs": given["max_triples"], **given}
        return given

    @model_validator(mode="after")
    def _spans_have_parts(self) -> ScoringSettings:
        if any(not 2 <= horizon <= 256 for horizon in self.horizons):
            raise ValueError("each of --horizons must be from 2 to 256")
        return self
