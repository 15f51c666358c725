"""``--method``: the pixel model as a recipe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamaudit.core.hashing import digest
from lamaudit.core.storage import upgrade
from lamaudit.models.pixel.designs import design_named, pixel_settings
from lamaudit.models.protocol import Pixels
from lamaudit.sources.recipe.source import own_arguments
from lamaudit.sources.settings import MethodSettings
from lamaudit.usercode.user_code import parameters

if TYPE_CHECKING:
    from lamaudit.models.pixel.model import PixelModel
    from lamaudit.models.training_data import TrainingData

PIXEL_VERSION = 1
"""Raise it when the same settings give other weights."""


@dataclass(frozen=True)
class MethodRecipe:
    """The recipe of one design."""

    method: str
    pixels: Pixels

    def identity(self, folder: Path) -> str:
        """What stands for it in the keys of a run folder. A new default gives another."""
        defaults = pixel_settings(self.method, {}).model_dump_json()
        parts = self.method, self.pixels.size[0], defaults, PIXEL_VERSION
        return upgrade.method_identity(folder, *parts) or digest(*parts)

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


def method_recipe(method: str, settings: MethodSettings) -> MethodRecipe:
    """The recipe of a design, once every setting of the audit is known to suit it."""
    for objective in settings.design.objectives:
        design_named(method).require_own(objective)
    pixels = Pixels((settings.image_size, settings.image_size))
    recipe = MethodRecipe(method, pixels)
    given, taken = settings.recipe_options(), parameters(recipe)
    flags = {name: value for name, value in given.items() if name in taken and value is not None}
    for own in own_arguments(settings).values():
        pixel_settings(method, flags | own)
    return recipe
