"""What a model's own decoder makes of its codes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import Dataset
from lamaudit.measures.codes import PREDICTIONS, Codes, distinct_pairs
from lamaudit.measures.fitting.probe import HELD_OUT
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.couples import draw_couples
from lamaudit.stats.bootstrap import Resampling

OWN_GAIN, OWN_GAIN_LOST = "own_decoder_gain", "own_decoder_gain_lost"

_ROUNDING, _PICTURED = 1e-8, 4


def decoded_sources(dataset: Dataset, split: str) -> Indices:
    """The source of each item of ``OWN_GAIN`` and ``OWN_GAIN_LOST`` in a held-out split."""
    return np.sort(draw_couples(dataset, (split,))[..., 0].ravel())


def _decoder_items(found: Mapping[str, Array], sources: Indices) -> dict[str, Floats]:
    """(2, n) the items by which a decoder ranks models; none unless it was tried on ``sources``."""
    order = np.argsort(found["source"], kind="stable")
    is_tried = {"repeat", "own", "other"} <= found.keys() and len(order)
    if not is_tried or not np.array_equal(found["source"][order], sources):
        return {}
    errors = np.array([found[name][order] for name in ("repeat", "own", "other")], np.float64)
    repeat, own, other = errors
    gains = {OWN_GAIN: repeat - own, OWN_GAIN_LOST: other - own}
    is_sound = np.isfinite(errors).all() and repeat.any()
    return {name: np.stack([gain, repeat]) for name, gain in gains.items() if is_sound}


def _quotient(numerator: Floats, denominator: Floats) -> Floats:
    undefined = np.full(len(numerator), np.nan)
    return np.asarray(np.divide(numerator, denominator, out=undefined, where=denominator > 0))


def _statistics(sums: dict[str, Floats]) -> dict[str, Floats]:
    """The numbers that these sums of ``Codes.responses`` allow, in each resample."""
    found = {}
    if {"repeat", "own", "other"} <= sums.keys():
        repeat, own, other = sums["repeat"], sums["own"], sums["other"]
        found[OWN_GAIN] = 1 - _quotient(own, repeat)
        found["own_decoder_gain_other_code"] = 1 - _quotient(other, repeat)
        found[OWN_GAIN_LOST] = _quotient(other - own, repeat)
        if "cycle" in sums:
            # An exact decoder's errors are rounding, and their ratio would mean nothing.
            floor = _ROUNDING * repeat
            found["cycle_transfer"] = _quotient(sums["cycle"] + floor, own + floor)
            found["own_decoder_gain_cycled_code"] = 1 - _quotient(sums["cycle"], repeat)
    return found


class Responses:
    """Numbers from the model itself, each with a 95% interval over test recordings.

    With E(z) the mean squared error of the target that the decoder predicts from the source and a
    code z, and R that of repeating the source:

    - ``own_decoder_gain`` is 1 - E(z) / R. Its ``_other_code`` form takes z from a pair of another
      recording, and ``_lost`` is the first minus the second.
    - ``cycle_transfer`` is E(z') / E(z), where z' is inferred again after z has been applied to the
      other pair's source. ``own_decoder_gain_cycled_code`` is 1 - E(z') / R.

    A number whose denominator is zero is left out. So are those that would rest on a NaN, and
    ``responses_not_finite`` then counts the pairs that gave one.
    """

    def __init__(self, samples: Samples, draws: int) -> None:
        dataset = samples.dataset
        self._group, self._draws = dataset.recording_group[dataset.state_recording], draws
        self._split = dataset.recording_split[dataset.state_recording]
        self._sources = {split: decoded_sources(dataset, split) for split in HELD_OUT}

    def pairs(self) -> Indices:
        return distinct_pairs([])

    def _in_split(self, responses: Mapping[str, Array], split: str) -> dict[str, Array]:
        rows = self._split[responses["source"]] == split
        return {name: one[rows] for name, one in responses.items() if name not in PREDICTIONS}

    def _items(self, responses: Mapping[str, Array]) -> dict[str, Array]:
        items = {}
        for split, sources in self._sources.items():
            for name, one in _decoder_items(self._in_split(responses, split), sources).items():
                items[name if split == "test" else f"{name}.{split}"] = one
        if PREDICTIONS[0] in responses:
            shown = np.flatnonzero(self._split[responses[PREDICTIONS[0]][:, 0, 0]] == "test")
            shown = shown[:: -(-len(shown) // _PICTURED) or 1]
            items |= {name: responses[name][shown] for name in PREDICTIONS}
        return items

    def score(self, codes: Codes) -> Scores:
        scores = Scores(items=self._items(codes.responses))
        found = self._in_split(codes.responses, "test")
        if not len(found["source"]):
            return scores
        resampling = Resampling(self._group[found.pop("source")], self._draws)
        if unsound := int((~np.isfinite(list(found.values()))).any(axis=0).sum()):
            scores.add("responses_not_finite", unsound)
        sums = {
            name: resampling.sums(values.astype(np.float64))
            for name, values in found.items()
            if np.isfinite(values).all()
        }
        for name, values in _statistics(sums).items():
            if np.isnan(values[0]):
                continue
            ends = resampling.effect({"": values}).interval()
            if ends and name == "cycle_transfer":
                ends = max(ends[0], 0), ends[1]
            scores.add(name, values[0], interval=ends)
        return scores


RESPONSES = MeasureSpec(
    "responses",
    lambda samples, settings: Responses(samples, settings.bootstrap_draws),
    settings=("bootstrap_draws",),
    applies=lambda codes: bool(codes.responses),
)
