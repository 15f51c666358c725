"""How well a small decoder, fitted on frozen codes, predicts the target."""

from __future__ import annotations

from functools import partial

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.steps import Steps, energy
from lamaudit.measures.fitting.probe import HELD_OUT
from lamaudit.measures.fitting.ridge import least_squares
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples

DECODER_GAIN, OTHER_CODE_LOSS = "fitted_decoder_gain", "fitted_decoder_other_code_loss"


class FittedDecoder:
    """A ridge decoder D from the source a and the code z to the target b, in frozen features.

    Every model gets the same one, so the numbers compare codes and not decoders:

        fitted_decoder_gain = 1 - |b - D(a, z)|^2 / |b - a|^2

    ``fitted_decoder_other_code_loss`` is how far that gain falls when z is replaced by the code of
    a pair from another recording. A copy of the target does well on both.
    """

    def __init__(self, samples: Samples) -> None:
        self._steps = once_per_data(Steps.every, samples)

    def pairs(self) -> Indices:
        return distinct_pairs(self._steps.pairs.values() if self._steps.usable else [])

    def score(self, codes: Codes) -> Scores:
        scores, steps = Scores(), self._steps
        if not steps.usable:
            return scores
        changes = steps.changes()
        fits = steps.of(codes).code.beside(steps.source).fits
        decode = least_squares(fits, changes, in_full=partial(fits, moments=steps.foretold))
        gain, loss = {}, {}
        for split in HELD_OUT:
            repeating = energy(changes[split])
            own = energy(changes[split] - decode(split))
            other = energy(changes[split] - decode(split, steps.partners[split]))
            gain[split] = np.stack([repeating - own, repeating])
            loss[split] = np.stack([other - own, repeating])
        add_ratio(scores, DECODER_GAIN, gain)
        add_ratio(scores, OTHER_CODE_LOSS, loss)
        return scores


FITTED_DECODER = MeasureSpec(
    "fitted-decoder", lambda samples, _: FittedDecoder(samples), every_level=True
)
