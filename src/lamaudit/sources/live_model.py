"""The codes of a model that is in the middle of its training, for ``Monitor``."""

from __future__ import annotations

from dataclasses import replace

import torch

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.storage.file_rows import Rows
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.settings import devices
from lamaudit.measures.codes import Codes
from lamaudit.measures.reduction import reduced
from lamaudit.models.observations import Observations, observations
from lamaudit.models.protocol import Model, Pixels, context_of, pixels_of
from lamaudit.models.stored_codes import select
from lamaudit.models.tokens import are_tokens, with_tokens
from lamaudit.models.wrapper import WrappedModel
from lamaudit.pairing.couples import draw_couples
from lamaudit.sources.encoding import PairEncoder
from lamaudit.sources.settings import MonitorSettings

_PAIRS_AT_ONCE = 1024


def _narrowed(codes: Codes) -> Codes:
    """The codes and states as the probes read them, so that wide ones fit in memory."""

    def narrow(rows: Rows) -> Rows:
        return rows if are_tokens(rows) else reduced(rows)

    states = None if codes.states is None else narrow(codes.states)
    return replace(codes, values=narrow(codes.values), states=states, decoded=None)


def has_decoder(model: Model) -> bool:
    """Whether it can predict a target, or the change of its own state, from a code."""
    wrapped = WrappedModel(model)
    return wrapped.predicts or wrapped.decodes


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
        settings = self._settings
        device = devices(settings.execution)[0] if settings.execution.device != "auto" else "cpu"
        spare = "cuda" if torch.cuda.is_initialized() else "cpu"
        wrapped = WrappedModel(model, device, spare_device=spare)
        encoder = PairEncoder(wrapped, self._observations(model), settings.encoding)
        parts = []
        with wrapped.running():
            encoder.check(pairs)
            for first in range(0, len(pairs), _PAIRS_AT_ONCE):
                codes = next(iter(encoder(pairs[first : first + _PAIRS_AT_ONCE]).values()))
                parts.append({"": _narrowed(codes)})
            couples = draw_couples(self._dataset, ("val",))
            responses = encoder.responses(couples) if has_decoder(model) else {}
        whole = {"code_width": codes.values, "state_width": codes.states}
        widths = {name: float(rows[:1].size) for name, rows in whole.items() if rows is not None}
        return replace(with_tokens(select(parts, pairs))[""], responses=responses), widths
