"""A few inputs on which to try a model or a recipe."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import load_dataset
from lamaudit.data.transitions.splits import require_auditable
from lamaudit.data.worlds import simulate
from lamaudit.models.observations import Observations, StackedFrames, frame_table
from lamaudit.models.protocol import Pixels
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.encoding import training_states
from lamaudit.sources.settings import CheckSettings, ScheduleSettings

_USUAL_WIDTHS = (8, 384, 768, 1024)
_ITEMS = 64


@dataclass(frozen=True, eq=False)
class Trial:
    """Inputs, the states of a few real and destroyed training items, and pairs to encode."""

    observations: Observations
    states: dict[str, dict[str, Indices]]

    @property
    def pairs(self) -> Indices:
        real = self.states["real"]
        return np.stack([real["source"], real["target"]], axis=1)[::2]


def likely_widths(model: object) -> list[int]:
    """Feature sizes to try: what the model's first matrix suggests, then common ones."""
    import torch

    weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
    first = [part.shape[1] for part in weights if part.ndim == 2][:1]
    halves = [width // 2 for width in first if width % 2 == 0]
    return list(dict.fromkeys([*first, *halves, *_USUAL_WIDTHS]))


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Frames of coloured waves that move with a world's four coordinates."""

    coordinates: Array
    size: tuple[int, int]
    cameras: int

    def __getitem__(self, states: Indices) -> Array:
        rows, columns = np.indices(self.size) / np.reshape(self.size, (2, 1, 1))
        x, y, tint, _ = self.coordinates[states].T[..., None, None, None]
        shift = np.arange(3) + tint * np.arange(1, 4)
        waves = np.sin(7 * rows[..., None] + 2 * y) + np.cos(9 * columns[..., None] + x + shift)
        frames = (127.5 + 63 * waves).astype(np.uint8)
        return np.repeat(frames[:, None], self.cameras, axis=1)


def _given(settings: CheckSettings, pixels: Pixels | None) -> tuple[Dataset, Observations]:
    assert settings.data is not None
    dataset = load_dataset(settings.data, settings.reading)
    require_auditable(dataset)
    if pixels is None:
        if dataset.features is None:
            remedy = "Give --data the file that `lamaudit extract` writes, or use --feature-size."
            raise InputError("holds frames, and the model takes features", remedy, dataset.name)
        return dataset, Observations(dataset.features)
    frames = frame_table(dataset, pixels, fill=False)
    # Time stands in for features, so that only the frames in use are ever decoded.
    times = dataset.state_frame[:, None].astype(np.float32)
    return replace(dataset, features=times), Observations(frames, pixels)


def make_trial(settings: CheckSettings, pixels: Pixels | None, width: int) -> Trial:
    """From ``--data`` if there is any; else a random walk of ``width`` features, or its frames."""
    if settings.data is not None:
        dataset, inputs = _given(settings, pixels)
    else:
        size = 4 if pixels else width
        world = simulate(recordings=12, frames=12, controllable=size, nuisance=0)
        dataset, table = world.dataset, world.controllable
        inputs = Observations(table)
        if pixels:
            back = np.minimum(np.arange(pixels.frame_stack)[::-1], dataset.state_frame[:, None])
            rows = np.arange(len(table))[:, None] - back
            frames = StackedFrames(_Drawn(table, pixels.size, settings.cameras), rows)
            inputs = Observations(frames, pixels)
    pairings, states = Pairings(dataset), {}
    for pairing in ("real", "destroyed"):
        cell = Cell("", "", "algebra", pairing, pairings.rule, 0, 0)
        every = training_states(pairings, cell, ScheduleSettings.model_validate({}))[1]
        states[pairing] = {name: column[:_ITEMS] for name, column in every.items()}
    return Trial(replace(inputs, timeline=Timeline(dataset)), states)
