"""Settings of ``lamaudit seeds``."""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, Field, model_validator

from lamaudit.core.settings import Settings


class TableSettings(Settings):
    """The table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    arm_column: tuple[str, ...] = Field(
        default=("arm",),
        min_length=1,
        description="The column that names the arm. The cells of several are joined with /.",
    )
    seed_column: str = Field(default="seed", description="The column that pairs the arms.")
    score_column: str = Field(default="score", description="The column of results.")
    task_column: str | None = Field(
        default=None,
        description="The column of tasks, averaged within a seed. Default: task, if present.",
    )
    where: tuple[str, ...] = Field(default=(), description="Keep only the rows with COLUMN=VALUE.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, for a table in which 1,234 could mean either."
    )
    average_repeats: bool = Field(
        default=False,
        description="Average the rows that share an arm, seed and task, such as episodes.",
    )


class SeedsSettings(TableSettings):
    """Contrasts."""

    compare: tuple[str, ...] = Field(
        default=(), description="Two arms A B, for A minus B. Repeat it to declare more contrasts."
    )
    gains: tuple[str, ...] = Field(
        default=(),
        description="Four arms A B C D, for (A minus B) minus (C minus D). May be repeated.",
    )
    margin: float | None = Field(
        default=None, gt=0, description="Effects within this margin, set beforehand, count as none."
    )
    smallest_effect: float | None = Field(
        default=None, gt=0, description="The smallest effect of interest, for the seed budget."
    )
    log: bool = Field(
        default=False,
        description="Compare logarithms, as for errors; --margin and --smallest-effect are then "
        "ratios, such as 1.1.",
    )
    confidence: float = Field(
        default=0.95, gt=0.5, lt=1, description="The level of every interval."
    )
    power: float = Field(
        default=0.8, ge=0.5, lt=1, description="The power that the seed budget aims at."
    )

    @model_validator(mode="after")
    def _whole_contrasts(self) -> SeedsSettings:
        if len(self.compare) % 2:
            raise ValueError("--compare takes two arms, as in --compare ours baseline")
        if len(self.gains) % 4:
            raise ValueError("--gains takes four arms A B C D, for (A - B) - (C - D)")
        if self.log and min(self.margin or 2, self.smallest_effect or 2) <= 1:
            raise ValueError("with --log, --margin and --smallest-effect are ratios above 1")
        return self
