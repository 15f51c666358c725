"""A trained model's codes for real pairs whose frames hold a nuisance, stored as others are."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.hashing import digest, random_stream
from lamaudit.core.storage.store import Store
from lamaudit.data.dataset import Image
from lamaudit.data.nuisances import distractor, light, paste, shake
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.models.tokens import is_measured_as_tokens, one_hot
from lamaudit.sources.encoding import CodeCache, PairEncoder

NUISANCE_VERSION = 1
"""Raise it, and ``SCORING_VERSION``, when the same frame comes to be altered in another way."""

_DISC, _RING, _WANDER, _SHAKE = 0.2, 0.38, 0.06, 0.02
_BRIGHTNESS, _TINT, _SLOPE = 0.15, 0.03, 0.2


def _with_distractor(frames: Image, recording: int, rng: np.random.Generator) -> Image:
    own = random_stream("distractor", recording)
    # It stays off the middle, where it would often hide the agent from any model.
    angle = own.uniform(0, 2 * np.pi)
    home = 0.5 + _RING * np.array([np.cos(angle), np.sin(angle)])
    centre = home + rng.uniform(-_WANDER, _WANDER, 2)
    return paste(frames, distractor(own), centre.tolist(), _DISC)


def _with_shake(frames: Image, recording: int, rng: np.random.Generator) -> Image:
    # A small frame moves by a pixel too, or its model would seem to withstand the shake.
    most = np.maximum(_SHAKE, 1 / np.array([frames.shape[-2], frames.shape[-3]]))
    return shake(frames, (most * rng.uniform(-1, 1, 2)).tolist())


def _with_light(frames: Image, recording: int, rng: np.random.Generator) -> Image:
    gain = (1 + rng.uniform(-_BRIGHTNESS, _BRIGHTNESS)) * (1 + rng.uniform(-_TINT, _TINT, 3))
    return light(frames, gain.tolist(), rng.uniform(-_SLOPE, _SLOPE, 2).tolist())


_ALTER = {"distractor": _with_distractor, "shake": _with_shake, "light": _with_light}


@dataclass(frozen=True, eq=False)
class AlteredFrames:
    """``table[states]`` under a nuisance. Each state has its own draw, the same in every pair.

    Attributes:
        recording: (S,) the recording of each state, which has one distractor throughout.
    """

    table: Any
    recording: Indices
    nuisance: str

    def __getitem__(self, states: Indices) -> Array:
        alter = _ALTER[self.nuisance]
        return np.stack(
            [
                alter(frames, int(self.recording[state]), random_stream(self.nuisance, int(state)))
                for state, frames in zip(states, self.table[states], strict=True)
            ]
        )


def _altered_encoder(load: Callable[[], PairEncoder], nuisance: str) -> PairEncoder:
    encoder = copy(load())
    inputs = encoder.observations
    assert inputs.timeline is not None
    table = AlteredFrames(inputs.table, inputs.timeline.dataset.state_recording, nuisance)
    encoder.observations = replace(inputs, table=table)
    return encoder


def altered_codes(
    store: Store,
    identity: str,
    load: Callable[[], PairEncoder],
    clean: Codes,
    nuisance: str,
    pairs: Indices,
) -> Floats:
    """``Codes.altered``. Call it inside ``trained.running``.

    Args:
        identity: The name of the model's clean codes in the store.
        load: Gives its encoder, which is needed only for pairs that are not stored.
        clean: Its first code level as it gave it, before any tokens became one-hot rows.
    """
    cache = CodeCache(store, digest(identity, nuisance, NUISANCE_VERSION))
    levels = cache.get(distinct_pairs([pairs]), partial(_altered_encoder, load, nuisance))
    assert levels is not None
    codes = next(iter(levels.values()))
    if is_measured_as_tokens(clean):
        codes = codes.with_values(one_hot(codes.values, among=clean.values))
    return codes.flat(*pairs.T)
