"""How much of a code is the state itself, and not its change."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lamaudit.core.arrays import Floats, Indices, squared_distances
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.steps import HELD_OUT, Steps, centred, energy, stills
from lamaudit.measures.fitting.ridge import clearly_positive, standardised
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples

STATE_SHARE, STILL_SHARE, CUT_COPYING = "state_share", "still_frame_share", "scene_cut_copying"
RECORDING_ACCURACY, RECORDING_CHANCE = "recording_accuracy", "recording_chance"

_Items = Mapping[str, Floats]


def _products(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", one, other))


def _largest_on_validation(candidates: list[_Items]) -> _Items:
    return max(candidates, key=lambda items: items["val"][0].sum() / (items["val"][1].sum() or 1))


class Copying:
    """Sets the code z(a, b) against the codes of still frames, and of pairs across a scene cut.

    With e the end of the pair, a or b, that gives the larger value on validation:

        still_frame_share = Var z(a, a) / Var z(a, b)
        state_share = Cov(z(a, b), z(e, e)) / Var z(a, b)

    Both are 0 for any code of the change, and 1 for a copy. Noise also has a still-frame share of
    1, but no state share. That is zero unless validation shows it by three standard errors.

    A cut joins the source of one pair to the target of a pair from another recording. With z' its
    code, and z that of the pair whose end e it kept:

        scene_cut_copying = 2 Cov(z, z') / (Var z + Var z')

    It is 1 for a copy, even one that is switched off on still frames. For a difference of
    stationary features it is at most 2/3.
    """

    def __init__(self, samples: Samples) -> None:
        self._steps = once_per_data(Steps, samples)

    def _cuts(self, split: str) -> Indices:
        pairs = self._steps.pairs[split]
        return np.stack([pairs[:, 0], pairs[self._steps.partners[split], 1]], axis=1)

    def _stills(self, end: int) -> dict[str, Indices]:
        """The still frames at one end of the held-out pairs. Those of training give the mean."""
        pairs = self._steps.pairs
        ends = {"train": 0} | dict.fromkeys(HELD_OUT, end)
        return {split: stills([pairs[split]], at)[0] for split, at in ends.items()}

    def pairs(self) -> Indices:
        if not self._steps.usable:
            return distinct_pairs([])
        asked = [*self._stills(0).values(), *self._stills(1).values(), *map(self._cuts, HELD_OUT)]
        return distinct_pairs([*self._steps.pairs.values(), *asked])

    def score(self, codes: Codes) -> Scores:
        scores, steps = Scores(), self._steps
        if not steps.usable:
            return scores
        code = centred(codes, steps.pairs | {f"cut {at}": self._cuts(at) for at in HELD_OUT})
        still = [centred(codes, self._stills(end)) for end in (0, 1)]

        def share(top: Mapping[str, Floats]) -> _Items:
            return {split: np.stack([top[split], energy(code[split])]) for split in HELD_OUT}

        def across_cut(kept: Mapping[str, Floats]) -> _Items:
            both = {split: (kept[split], code[f"cut {split}"]) for split in HELD_OUT}
            return {
                split: np.stack([2 * _products(own, cut), energy(own) + energy(cut)])
                for split, (own, cut) in both.items()
            }

        # The earlier frames of (b, b) lead up to b, so a model that gets them sees the step.
        ends = still[:1] if codes.context or codes.frame_stack else still
        state = _largest_on_validation(
            [share({at: _products(code[at], end[at]) for at in HELD_OUT}) for end in ends]
        )
        if not clearly_positive(state["val"][0], 3):
            state = {split: items * [[0], [1]] for split, items in state.items()}
        partners = {split: code[split][steps.partners[split]] for split in HELD_OUT}
        add_ratio(scores, STATE_SHARE, state)
        add_ratio(scores, STILL_SHARE, share({at: energy(still[0][at]) for at in HELD_OUT}))
        copying = _largest_on_validation([across_cut(code), across_cut(partners)])
        add_ratio(scores, CUT_COPYING, copying)
        return scores


class RecordingIdentity:
    """How often a code tells which test recording it is from.

    Each recording is known by the mean code of the first half of its pairs. A pair of the second
    half is given to the nearest mean. Recordings count alike, so chance is one over their number.
    """

    def __init__(self, samples: Samples) -> None:
        self._pairs = samples.steps("test")
        recording = samples.dataset.recording[samples.transitions("test")]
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


COPYING = MeasureSpec("copying", lambda samples, _: Copying(samples), every_level=True)
RECORDING = MeasureSpec(
    "recording", lambda samples, _: RecordingIdentity(samples), every_level=True
)
