"""What a code is made of: the shares of its variance that go with the action and with the scene."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.action_content import action_group
from lamaudit.measures.content.copies import copied_directions, signal_share
from lamaudit.measures.content.moving import MovingState
from lamaudit.measures.content.readings import ProbeData, each_fit
from lamaudit.measures.content.steps import Steps, centred, energy, products, share_held, stills
from lamaudit.measures.fitting.inverse import posterior_means
from lamaudit.measures.fitting.probe import (
    AXES,
    HELD_OUT,
    Guess,
    Probe,
    could_be_missed,
    directions,
)
from lamaudit.measures.fitting.ridge import BySplit, Ridge
from lamaudit.measures.measure import MeasureSpec, add_fitted, add_ratio, once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions

TRANSFER_SHARE, STATE_SHARE = "transfer_share", "state_share"
STILL_SHARE, CUT_COPYING = "still_frame_share", "scene_cut_copying"
WITH_ACTION, SOURCE_OVER_TARGET = f"{STATE_SHARE}.with_action", f"{CUT_COPYING}.source_over_target"
"""Test items with no row: the state share before g(action) is taken out, and how much more of the
code follows the source than the target across a cut."""

_PAIRS_A_DIRECTION = 10

_Items = Mapping[str, Floats]


def has_absolute_actions(dataset: Dataset) -> bool:
    """Whether the actions were found, on reading, to be positions and not changes."""
    return any(notice.code == "absolute-actions" for notice in dataset.warnings)


def _over(top: Floats, bottom: Floats) -> Floats:
    """(..., 2, n) items, from (..., n) numerators and their (n,) denominators."""
    return np.stack(np.broadcast_arrays(top, bottom), axis=-2)


def _on_validation(items: _Items) -> float:
    top, bottom = items["val"].sum(axis=-1).reshape(-1, 2)[0]
    return float(top / (bottom or 1))


def _ends(codes: Codes) -> tuple[int, ...]:
    """The ends of a pair whose copy can be told from a code of the step."""
    # The earlier frames of (b, b) lead up to b, so a model that gets them sees the step.
    return (0,) if codes.context or codes.frame_stack else (0, 1)


class _Data:
    """The pairs of the shares, and the action or the label as the input of a probe."""

    def __init__(self, samples: Samples, of_motion: bool = False) -> None:
        self.probed = once_per_data(ProbeData.of_motion if of_motion else ProbeData, samples)
        self.steps = self.probed.steps if of_motion else once_per_data(Steps.every, samples)
        self._label = samples.dataset.label
        self.has_actions = self.probed.usable and isinstance(self.probed.target, Actions)
        self.is_absolute = self.has_actions and has_absolute_actions(samples.dataset)
        self.moving = MovingState(samples, self.steps)

    @classmethod
    def of_motion(cls, samples: Samples) -> _Data:
        return cls(samples, of_motion=True)

    @cached_property
    def action(self) -> Ridge:
        """The standardised action, or the label, where none counts as one more."""
        if self.has_actions:
            return Ridge(self.probed.target.true)
        assert self._label is not None
        labels = {split: self._label[chosen] for split, chosen in self.steps.transitions.items()}
        known = np.unique(labels["train"])
        return Ridge({split: 1.0 * (part[:, None] == known) for split, part in labels.items()})

    @cached_property
    def grippers(self) -> Ridge:
        """The dimensions of the action that are named as a gripper's, or that take two values."""
        target = self.probed.target
        assert isinstance(target, Actions)
        is_level = [
            action_group(name) == "gripper" or len(np.unique(column)) == 2
            for name, column in zip(target.dimensions, target.true["train"].T, strict=True)
        ]
        return Ridge({split: rows[:, is_level] for split, rows in target.true.items()})


class Shares:
    """Sets the code z(a, b) against the action, against still frames, and across a scene cut.

    With g the probe from the action to the code, and e the end of the pair, a or b, that gives the
    larger value on validation:

        transfer_share = 1 - |z(a, b) - g(action)|^2 / Var z(a, b)
        state_share = h Cov(z(a, b) - g(action), z(e, e)) / Var z(a, b)
        still_frame_share = Var z(a, a) / Var z(a, b)

    h is the ``share_held`` of z(e, e), and without actions or labels g is the mean code. So a level
    in the action, such as a gripper's, is no part of the state's share. Absolute actions are the
    pose itself, so of them only the ``grippers`` are taken out of it.

    A copy can be switched off on still frames. So the code across a cut, in the directions that a
    cut leaves alone, stands in for h z(e, e) where it gives more. ``MovingState`` looks further.

    A cut joins the source of one pair to the target of a pair from another recording. With z' its
    code, and z that of the pair whose end e it kept:

        scene_cut_copying = 2 Cov(z, z') / (Var z + Var z')

    That is 1 for a copy, even where the action gives the pose away. For a difference of stationary
    features it is at most 2/3.
    """

    def __init__(self, samples: Samples, of_motion: bool = False) -> None:
        self._data = once_per_data(_Data.of_motion if of_motion else _Data, samples)
        self._steps = self._data.steps

    def _cuts(self, split: str) -> Indices:
        pairs = self._steps.pairs[split]
        return np.stack([pairs[:, 0], pairs[self._steps.partners[split], 1]], axis=1)

    def _stills(self, end: int) -> dict[str, Indices]:
        """The still frames at one end of the held-out pairs. Those of training give the mean."""
        pairs = self._steps.pairs
        ends = {"train": 0} | dict.fromkeys(HELD_OUT, end)
        return {split: stills([pairs[split]], at)[0] for split, at in ends.items()}

    def _others(self) -> dict[str, Indices]:
        cuts = {f"cut {split}": self._cuts(split) for split in HELD_OUT}
        return cuts | self._data.moving.pairs

    def pairs(self) -> Indices:
        if not self._steps.usable:
            return distinct_pairs([])
        asked = (self._steps.pairs, self._stills(0), self._stills(1), self._others())
        return distinct_pairs(pairs for each in asked for pairs in each.values())

    def _from_action(self, code: Ridge) -> Guess:
        """g(action) in every split, along the code's axes."""
        probe, data = Probe(code.rows, predicted=SPLITS), self._data
        if code.is_constant or not data.probed.usable:
            return probe.mean
        linear = probe.ridge(data.action)
        return probe.blend(
            probe.with_networks(linear, data.action) if data.has_actions else [linear]
        )

    def _refined(self, code: Ridge, g: Guess) -> Guess:
        """g, mended on the held-out splits by a fit of the axes which no network predicts."""
        if not self._data.has_actions or len(code.variances) <= AXES:
            return g
        return g | Probe(code.rows).blend([g, *posterior_means(self._data.action, code)])

    def _add_transfer(
        self, scores: Scores, name: str, code: BySplit, axes: Ridge, g: Guess
    ) -> None:
        items, unseen = {}, {}
        for split in HELD_OUT:
            fits, along = axes.unit * each_fit(g[split]), code[split] @ axes.axes
            explained = _over(2 * products(fits, along) - energy(fits), energy(code[split]))
            probed = self._data.probed.steps.transitions[split]
            items[split] = explained[..., np.isin(self._steps.transitions[split], probed)]
            unseen[split] = 1 - energy(along).sum() / (energy(code[split]).sum() or 1)
        top, bottom = items["test"][0].sum(axis=1)
        found, missed = top / (bottom or 1), could_be_missed(axes)
        if not axes.is_constant:
            # No fit reaches a direction that training never showed, such as an unused entry.
            missed += unseen["val"]
            # A few test recordings can lack a rare kind of action that the many of training have.
            in_training = 1 - axes.share @ energy(axes.rows["train"] - g["train"].mean(axis=0))
            missed += max(0.0, in_training - found)
            # A fit finds less of a code that has few pairs for each direction, as ids do.
            missed += max(0.0, found) * _PAIRS_A_DIRECTION * directions(axes) / len(axes.share)
        add_fitted(scores, name, items, missed)

    def add_share_of_target(self, scores: Scores, name: str, codes: Codes) -> None:
        """Add ``transfer_share`` alone, under another name."""
        axes, code = self._steps.of(codes).code, centred(codes, self._steps.pairs)
        self._add_transfer(scores, name, code, axes, self._refined(axes, self._from_action(axes)))

    def _across_cut(self, code: BySplit, axes: Ridge, end: int) -> dict[str, tuple[Floats, Floats]]:
        """For each pair, the summed copied part of the cuts that keep this end, and their count."""
        partners = self._steps.partners
        found: dict[str, tuple[Floats, Floats]] = {}
        kept = {at: partners[at] if end else np.arange(len(partners[at])) for at in HELD_OUT}
        basis = copied_directions(code["val"][kept["val"]], code["cut val"], axes.axes)
        for split, rows in kept.items():
            summed = np.zeros((len(rows), basis.shape[1]))
            np.add.at(summed, rows, code[f"cut {split}"] @ basis)
            found[split] = summed @ basis.T, 1.0 * np.bincount(rows, minlength=len(rows))
        return found

    def _add_state(
        self, scores: Scores, codes: Codes, code: BySplit, axes: Ridge, g: Guess
    ) -> None:
        still = [centred(codes, self._stills(end)) for end in (0, 1)]
        own = self._steps.of(codes).still
        signal = signal_share(self._steps, own, still[0]["val"], still[1]["val"])
        ends = _ends(codes)

        def copies() -> Iterator[Mapping[str, tuple[Floats, Floats | float]]]:
            for end in ends:
                held = share_held(code["val"], still[end]["val"], signal)
                yield {split: (held * still[end][split], 1.0) for split in HELD_OUT}
                yield self._across_cut(code, axes, end)

        beyond: list[_Items] = []
        whole: list[_Items] = []
        for copy in copies():
            less, more = {}, {}
            for split, (rows, count) in copy.items():
                shared, variance = products(code[split], rows), count * energy(code[split])
                of_action = products(axes.unit * each_fit(g[split]), rows @ axes.axes)
                less[split], more[split] = (_over(shared - x, variance) for x in (of_action, 0))
            beyond.append(less)
            whole.append(more)
        shares = {at: _over(energy(still[0][at]), energy(code[at])) for at in HELD_OUT}
        add_ratio(scores, STILL_SHARE, shares)
        missed = could_be_missed(axes) * any(still[end]["val"].any() for end in ends)
        add_fitted(scores, STATE_SHARE, max(beyond, key=_on_validation), missed)
        scores.items[WITH_ACTION] = max(whole, key=_on_validation)["test"]

    def _add_cut(self, scores: Scores, code: BySplit, is_stacked: bool) -> None:
        def across_cut(kept: BySplit) -> _Items:
            both = {split: (kept[split], code[f"cut {split}"]) for split in HELD_OUT}
            return {
                split: _over(2 * products(own, cut), energy(own) + energy(cut))
                for split, (own, cut) in both.items()
            }

        partners = {split: code[split][self._steps.partners[split]] for split in HELD_OUT}
        source, target = across_cut(code), across_cut(partners)
        # The target's stack shows the step by itself, so a code of the step survives that cut.
        ends = [source] if is_stacked else [source, target]
        add_ratio(scores, CUT_COPYING, max(ends, key=_on_validation))
        if not is_stacked:
            scores.items[SOURCE_OVER_TARGET] = source["test"] - target["test"] * [[1], [0]]

    def score(self, codes: Codes) -> Scores:
        scores, steps = Scores(), self._steps
        if not steps.usable:
            return scores
        axes = steps.of(codes).code
        code, g = centred(codes, steps.pairs | self._others()), self._from_action(axes)
        del code["train"]
        refined = self._refined(axes, g)
        if self._data.probed.usable:
            self._add_transfer(scores, TRANSFER_SHARE, code, axes, refined)
        if self._data.is_absolute and not axes.is_constant:
            probe = Probe(axes.rows, predicted=SPLITS)
            g = refined = probe.blend([probe.ridge(self._data.grippers)])
        self._add_state(scores, codes, code, axes, refined)
        self._data.moving.add(scores, code, axes, g, of_target=1 in _ends(codes))
        self._add_cut(scores, code, bool(codes.frame_stack))
        return scores


SHARES = MeasureSpec("shares", lambda samples, _: Shares(samples), every_level=True)
