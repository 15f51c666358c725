"""``--method``: the pixel model as a recipe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lamaudit.models.pixel.designs import PixelSettings
from lamaudit.models.protocol import Pixels

if TYPE_CHECKING:
    from lamaudit.models.pixel.model import PixelModel
    from lamaudit.models.training_data import TrainingData

PIXEL_VERSION = 1
"""Raise it when the same settings give other weights."""


@dataclass(frozen=True)
class MethodRecipe:
    """The recipe of one design. Its fields are its identity, so a new default retrains it."""

    method: str
    pixels: Pixels
    defaults: str
    version: int = PIXEL_VERSION

    @classmethod
    def of(cls, method: str, defaults: PixelSettings, image_size: int) -> MethodRecipe:
        return cls(method, Pixels((image_size, image_size)), defaults.model_dump_json())

    def __call__(
        self,
        data: TrainingData,
        objective: str,
        seed: int,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        algebra_weight: float | None = None,
        on_checkpoint: Callable[[Any, int], None] | None = None,
        device: str = "cpu",
        **changes: Any,
    ) -> PixelModel:
        from lamaudit.models.pixel.training import train

        flags = {
            "steps": steps,
            "batch": batch,
            "learning_rate": learning_rate,
            "weight_decay": weight_decay,
            "algebra_weight": algebra_weight,
        }
        changes |= {name: value for name, value in flags.items() if value is not None}
        return train(data, self.method, seed, objective, on_checkpoint, device, **changes)
