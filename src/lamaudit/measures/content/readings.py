"""What the probe reads of the action, or of the label, from each set of inputs."""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary, proxy

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.steps import CodeInputs, Steps
from lamaudit.measures.fitting.inverse import unheard_directions, with_products
from lamaudit.measures.fitting.probe import Guess, Probe
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.measure import once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions, Labels, Target, probed_actions


def probed_transitions(samples: Samples, split: str) -> Indices:
    """The sampled transitions that a probe uses: with labels alone, those that have one."""
    dataset, chosen = samples.dataset, samples.probed(split)
    if dataset.action is None and dataset.label is not None:
        return np.asarray(chosen[dataset.label[chosen] != ""])
    return chosen


def transitions_with_motion(samples: Samples, split: str) -> Indices:
    """The sampled transitions whose motion was measured."""
    motion, chosen = samples.dataset.motion, samples.probed(split)
    return chosen[:0] if motion is None else np.asarray(chosen[np.isfinite(motion[chosen, 0])])


class ProbeData:
    """The pairs and the target of the probe, and all that no model changes.

    Args:
        of_motion: The target is the measured motion, as it is weighed, and not the action.

    Attributes:
        usable: Whether the data has actions or labels that vary. If not, it has nothing else.
        target: The standardised actions, or the labels.
        in_raw_units: The actions as they are recorded, or the labels.
    """

    def __init__(self, samples: Samples, of_motion: bool = False) -> None:
        dataset, self.steps = samples.dataset, once_per_data(Steps.every, samples)
        with_target = transitions_with_motion if of_motion else probed_transitions
        chosen = {split: with_target(samples, split) for split in SPLITS}
        self.usable = all(len(part) > 1 for part in chosen.values())
        self.target: Target
        self.in_raw_units: Target
        if self.usable and of_motion and dataset.motion is not None:
            motion = {split: dataset.motion[part] for split, part in chosen.items()}
            self.target = self.in_raw_units = Actions(motion, dataset.motion_parts)
            if any(len(chosen[at]) < len(self.steps.transitions[at]) for at in SPLITS):
                self.steps = Steps(dataset, chosen)
        elif self.usable and (action := probed_actions(dataset)) is not None:
            actions = {split: action[part] for split, part in chosen.items()}
            self.in_raw_units = Actions(actions, dataset.action_names)
            self.target = Actions.standardised(actions, dataset.action_names)
        elif self.usable and dataset.label is not None:
            labels = Labels({split: dataset.label[part] for split, part in chosen.items()})
            self.target = self.in_raw_units = labels
            self.steps = Steps(dataset, chosen, labels.weights["train"])
        else:
            self.usable = False
        self.usable = self.usable and self.target.usable
        self._of_codes: WeakKeyDictionary[Codes, Readings] = WeakKeyDictionary()

    @classmethod
    def of_motion(cls, samples: Samples) -> ProbeData:
        """That of the motion. Build it with ``once_per_data``."""
        return cls(samples, of_motion=True)

    def pairs(self, with_stills: bool = False) -> Indices:
        """The pairs to encode."""
        if self.usable and with_stills:
            return self.steps.with_stills()
        return distinct_pairs(self.steps.pairs.values() if self.usable else [])

    @cached_property
    def probe(self) -> Probe:
        """The probe of the target."""
        return Probe(self.target.true, self.target.weights)

    @cached_property
    def source_ridge(self) -> Guess:
        """The ridge from the source's frozen features."""
        return self.probe.ridge(self.steps.source)

    @cached_property
    def source_guesses(self) -> list[Guess]:
        """That ridge, and the networks on the same features."""
        return self.probe.with_networks(self.source_ridge, self.steps.source)

    @cached_property
    def target_products(self) -> Ridge:
        """The training target, and its products with the source's features."""
        return with_products(self.target.true["train"], self.steps.source)

    def ridges(self, inputs: Ridge) -> list[Guess]:
        """The ridge from these inputs alone, and that with the source's features."""
        if inputs.is_constant:
            return [self.probe.mean, self.source_ridge]
        return [self.probe.ridge(inputs), self.probe.ridge(inputs, self.steps.source)]

    def of(self, codes: Codes) -> Readings:
        """The fits from a model's codes, which all measures share while the codes live."""
        if codes not in self._of_codes:
            self._of_codes[codes] = Readings(proxy(self), self.steps.of(codes))
        return self._of_codes[codes]

    def scored(self, guess: Guess) -> dict[str, Floats]:
        """(fits + 1, 2, n) on each held-out split: the score of the mean fit, and then of each."""
        return {
            split: self.target.explained(split, each_fit(rows)) for split, rows in guess.items()
        }


def each_fit(predictions: Floats) -> Floats:
    """The mean of (fits, n, outputs) predictions, followed by each of them."""
    return np.concatenate([predictions.mean(axis=0, keepdims=True), predictions])


class Readings:
    """One model's fits. Each is made when it is first needed."""

    def __init__(self, data: ProbeData, inputs: CodeInputs) -> None:
        self._data, self._probe, self.inputs = data, data.probe, inputs

    @cached_property
    def code_ridges(self) -> list[Guess]:
        """From z(a, b): alone, and with the source's features."""
        return self._data.ridges(self.inputs.code)

    @cached_property
    def from_code(self) -> list[Guess]:
        """The ridge and the networks from the code alone."""
        return self._probe.with_networks(self.code_ridges[0], self.inputs.code)

    @cached_property
    def without_target(self) -> list[Guess]:
        """Every fit from what is known without the target: the source's features, and z(a, a)."""
        probe, still, known = self._probe, self.inputs.still, self._data.source_guesses
        if still.is_constant:
            return known
        alone, joint = self._data.ridges(still)
        together = probe.with_networks(joint, self._data.steps.source, still)
        return [*known, *probe.with_networks(alone, still), *together]

    @cached_property
    def with_target(self) -> list[Guess]:
        """Those, and the fits that also see z(a, b), if it holds anything that z(a, a) does not."""
        inputs, source = self.inputs, self._data.steps.source
        if inputs.response.is_constant:
            return self.without_target
        joint = self.code_ridges[1]
        if not inputs.still.is_constant:
            joint = self._probe.ridge(inputs.response_and_still, source)
        together = self._probe.with_networks(joint, source, inputs.response, inputs.still)
        quiet = unheard_directions(inputs.response, self._data.target_products, source)
        if not quiet.is_constant:
            # What drowns these directions in z(a, b) is in z(a, a) too, so that is left out.
            together += self._probe.with_networks(joint, source, quiet)[1:]
        return [*self.without_target, *self.from_code, *together]
