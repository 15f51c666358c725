"""How much the probe still reads under a distractor, a shaken camera or changing light."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.readings import ProbeData, Readings
from lamaudit.measures.fitting.probe import Guess, Probe
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.measure import MeasureSpec, once_per_data
from lamaudit.measures.samples import Samples, at_most
from lamaudit.stats.bootstrap import Resampling

KEPT = {nuisance: f"kept_with_{nuisance}" for nuisance in ("distractor", "shake", "light")}
"""The name of each nuisance's row."""

ALTERED_PAIRS = 200
"""The most test pairs that are encoded again under each nuisance."""

_LEAST_GAIN, _MOST_AXES = 0.02, 512


class Robustness:
    """The share of the code's gain that a probe, fitted on clean pairs, keeps on altered ones.

    The gain is the R^2 that z(a, b) adds to what is known without the target, which stays clean. It
    is that of the action or the label, and without either, of the motion. So 1 says that the
    nuisance costs nothing, 0 that the code is of no use under it, and less that it misleads.

    There is no number unless the clean gain is over 0.02 and its interval is above zero, and none
    for a nuisance under which a code is not finite; ``kept_not_finite`` counts those.
    """

    def __init__(self, samples: Samples, draws: int) -> None:
        data = once_per_data(ProbeData, samples)
        self._data = data if data.usable else once_per_data(ProbeData.of_motion, samples)
        self._draws = draws

    def pairs(self) -> Indices:
        return self._data.pairs(with_stills=True)

    @cached_property
    def _chosen(self) -> Indices:
        """The rows of the probe's test split that are altered."""
        return at_most(np.arange(len(self._data.steps.pairs["test"])), ALTERED_PAIRS, "altered")

    def _predictions(self, readings: Readings, codes: Codes, versions: list[Floats]) -> Floats:
        """(1 + versions, chosen, outputs): without the target, then from each version of the codes.

        All versions stand in one test split, so that one and the same fit reads them.
        """
        data, shared, steps = self._data, self._data.probe, self._data.steps
        rows = np.tile(self._chosen, len(versions))
        probe = Probe(
            {**data.target.true, "test": data.target.true["test"][rows]}, data.target.weights
        )
        axes = readings.inputs.code.axes[:, :_MOST_AXES]
        fitted = {split: codes.flat(*steps.pairs[split].T) @ axes for split in ("train", "val")}
        code = Ridge({**fitted, "test": np.concatenate(versions) @ axes}, steps.weights)
        guesses = [probe.ridge(code)]
        alone = shared.unexplained(shared.blend([*readings.without_target, *readings.from_code]))
        if alone - shared.unexplained(shared.blend(readings.with_target)) < _LEAST_GAIN:
            guesses = probe.with_networks(guesses[0], code)
        else:
            seen = {split: part[:, :_MOST_AXES] for split, part in steps.source.rows.items()}
            source = Ridge({**seen, "test": seen["test"][rows]}, steps.weights)
            guesses += probe.with_networks(probe.ridge(code, source), source, code)
        known: list[Guess] = [
            {**one, "test": one["test"][:, rows]} for one in readings.without_target
        ]
        without, read = (
            probe.blend(each)["test"].mean(axis=0) for each in (known, known + guesses)
        )
        return np.stack([without[: len(self._chosen)], *np.split(read, len(versions))])

    def _gains(self, predictions: Floats, resampling: Resampling) -> list[Floats]:
        """For each version, the R^2 that it adds on the chosen pairs, and in each resample."""
        target = self._data.target
        whole = np.tile(target.true["test"], (len(predictions), 1, 1))
        whole[:, self._chosen] = predictions
        explained, variance = target.r_squared("test", whole)[..., self._chosen].swapaxes(0, 1)
        unit = variance[0].sum() or np.inf
        return [resampling.sums(one - explained[0]) / unit for one in explained[1:]]

    def score(self, codes: Codes) -> Scores:
        scores, data = Scores(), self._data
        if not data.usable or codes.altered is None:
            return scores
        readings, probe = data.of(codes), data.probe
        less, more = map(probe.blend, (readings.without_target, readings.with_target))
        if probe.unexplained(less) - probe.unexplained(more) <= _LEAST_GAIN:
            return scores
        pairs, altered = data.steps.pairs["test"][self._chosen], {}
        for nuisance, name in KEPT.items():
            with suppress(FloatingPointError):
                altered[name] = codes.altered(nuisance, pairs)
        if unsound := len(KEPT) - len(altered):
            scores.add("kept_not_finite", unsound)
        resampling = Resampling(data.steps.groups["test"][self._chosen], self._draws)
        predictions = self._predictions(readings, codes, [codes.flat(*pairs.T), *altered.values()])
        clean, *gains = self._gains(predictions, resampling)
        for name, gain in zip(altered, gains, strict=True):
            if clean[0] > _LEAST_GAIN and (ends := resampling.ratio_interval(gain, clean)):
                scores.add(name, gain[0] / clean[0], interval=ends)
        return scores


ROBUSTNESS = MeasureSpec(
    "robustness",
    lambda samples, settings: Robustness(samples, settings.bootstrap_draws),
    settings=("bootstrap_draws",),
    applies=lambda codes: codes.altered is not None,
)
