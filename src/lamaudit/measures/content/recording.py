"""Whether a code tells which recording it is from."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Indices, squared_distances
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.fitting.ridge import standardised
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples

RECORDING_ACCURACY, RECORDING_CHANCE = "recording_accuracy", "recording_chance"


class RecordingIdentity:
    """How often a code tells which test recording it is from.

    Each recording is known by the mean code of the first half of its pairs. A pair of the second
    half is given to the nearest mean. Recordings count alike, so chance is one over their number.
    """

    def __init__(self, samples: Samples) -> None:
        chosen = samples.probed("test")
        self._pairs, recording = samples.dataset.pairs(chosen), samples.dataset.recording[chosen]
        every = (np.flatnonzero(recording == each) for each in np.unique(recording))
        self._halves = [np.array_split(rows, 2) for rows in every if len(rows) > 1]

    def pairs(self) -> Indices:
        return distinct_pairs([self._pairs])

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        if len(self._halves) > 1:
            code = standardised({"train": codes.flat(*self._pairs.T)})["train"]
            means = np.stack([code[early].mean(axis=0) for early, _ in self._halves])
            nearest = squared_distances(code, means).argmin(axis=1)
            right = [np.mean(nearest[late] == at) for at, (_, late) in enumerate(self._halves)]
            scores.add(RECORDING_ACCURACY, float(np.mean(right)))
            scores.add(RECORDING_CHANCE, 1 / len(self._halves))
        return scores


RECORDING = MeasureSpec(
    "recording", lambda samples, _: RecordingIdentity(samples), every_level=True
)
