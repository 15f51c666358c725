"""The codes of a model that is in the middle of its training, for ``Monitor``."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import replace

import torch

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.storage.file_rows import Rows
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.settings import devices
from lamaudit.measures.codes import Codes
from lamaudit.measures.reduction import count_sketch
from lamaudit.models.observations import Observations, observations
from lamaudit.models.preserving import preserved
from lamaudit.models.protocol import Model, Pixels, context_of, pixels_of
from lamaudit.models.stored_codes import select
from lamaudit.sources.encoding import PairEncoder, device_of
from lamaudit.sources.settings import MonitorSettings
from lamaudit.usercode.behaviour import modules_behind

_WIDEST, _SKETCH = 256, 128
"""A wider code than the first number would take seconds to probe, and is sketched to the second."""
_PAIRS_AT_ONCE = 1024


def _narrowed(codes: Codes) -> Codes:
    """The codes and states in few enough numbers to probe quickly."""

    def narrow(rows: Rows) -> Rows:
        return count_sketch(rows, _SKETCH) if math.prod(rows.shape[1:]) > _WIDEST else rows

    states = None if codes.states is None else narrow(codes.states)
    return replace(codes, values=narrow(codes.values), states=states, decoded=None)


class LiveEncoder:
    """Encodes pairs of one dataset with a model that is training, and leaves the model as it was.

    Args:
        has_features: Whether the dataset holds features, and not only frames.
    """

    def __init__(self, dataset: Dataset, settings: MonitorSettings, has_features: bool) -> None:
        self._dataset, self._settings, self._has_features = dataset, settings, has_features
        self._inputs: dict[tuple[Pixels | None, int], Observations] = {}

    def _observations(self, model: Model) -> Observations:
        pixels, context = key = pixels_of(model), context_of(model)
        if pixels is None and not self._has_features:
            raise InputError(
                "holds frames, and the model takes features",
                "Set the model's `pixels`, or give the Monitor the `encoder` of its features.",
                self._dataset.name,
            )
        if key not in self._inputs:
            cache = self._settings.features.cache_dir
            self._inputs[key] = observations(self._dataset, pixels, cache, context)[0]
        return self._inputs[key]

    def __call__(self, model: Model, pairs: Indices) -> tuple[Codes, dict[str, float]]:
        """The first code level, encoded where the model's weights are, and its true widths."""
        settings, modules = self._settings, modules_behind(model)
        device = devices(settings.execution)[0] if settings.execution.device != "auto" else "cpu"
        device = device_of(modules[0], device) if modules else device
        encoder = PairEncoder(
            model, self._observations(model), device, settings.encoding.encode_batch
        )
        # The generator that is put back after encoding is that of the current GPU.
        current = torch.cuda.device(device) if device.startswith("cuda") else nullcontext()
        parts = []
        with preserved(modules), current:
            for first in range(0, len(pairs), _PAIRS_AT_ONCE):
                codes = next(iter(encoder(pairs[first : first + _PAIRS_AT_ONCE]).values()))
                parts.append({"": _narrowed(codes)})
        whole = {"code_width": codes.values, "state_width": codes.states}
        widths = {name: float(rows[:1].size) for name, rows in whole.items() if rows is not None}
        return select(parts, pairs)[""], widths
