"""``--method``: the pixel model as a recipe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lamaudit.models.pixel.designs import design_named, pixel_settings
from lamaudit.models.protocol import Pixels
from lamaudit.sources.recipe import own_arguments
from lamaudit.sources.settings import MethodSettings
from lamaudit.sources.user_recipe import OPTIONS
from lamaudit.usercode.user_code import UserCode, parameters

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


def method_code(method: str, settings: MethodSettings) -> UserCode:
    """The recipe of a design, once every setting of the audit is known to suit it."""
    for objective in settings.objectives:
        design_named(method).require_own(objective)
    pixels = Pixels((settings.image_size, settings.image_size))
    recipe = MethodRecipe(method, pixels, pixel_settings(method, {}).model_dump_json())
    flags = {name: getattr(settings, name) for name in OPTIONS if name in parameters(recipe)}
    for own in own_arguments(settings).values():
        pixel_settings(method, {name: one for name, one in flags.items() if one is not None} | own)
    return replace(UserCode.of(recipe), label=method)
