"""Settings of the successor swap and of triples."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from lamaudit.core.settings import Settings

TripleRule = Literal["pre", "post"]


class PairingSettings(Settings):
    """Destroyed pairings."""

    triple_rule: Literal["auto", "pre", "post"] = Field(
        "auto",
        description="pre is (pre_i, pre_i+1, post_i+1) and post is (pre_i, post_i, post_i+1); "
        "auto takes post for back-to-back windows, where pre would keep a true pair.",
    )
    swap: Literal["matched", "uniform"] = Field(
        "matched",
        description="Draw an impostor among the states that best match the true step's size, "
        "or among all states of the recording.",
    )
    swap_nearest: int = Field(3, ge=1, le=64, description="How many best matches to draw among.")
    swap_min_steps: float = Field(
        1.0, ge=0, description="Least time between impostor and true successor, in transitions."
    )
    swap_min_distance: float = Field(
        0.25,
        ge=0,
        description="Least feature distance from an impostor to the true successor and to the "
        "source's predecessor, as a share of the recording's median step.",
    )
