"""The real pairing of a data set, its destroyed realisations, and their triples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Indices, Mask
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset
from lamaudit.pairing.candidates import find_candidates
from lamaudit.pairing.settings import PairingSettings, TripleRule

PAIRINGS = ("real", "destroyed")


@dataclass(frozen=True, eq=False)
class Triples:
    """T triples of states (a, b, c), each built from the transitions ``first`` and ``second``."""

    a: Indices
    b: Indices
    c: Indices
    first: Indices
    second: Indices

    def __len__(self) -> int:
        return len(self.a)

    def pairs(self) -> Indices:
        """(4 T, 2) the pairs ab, bc, ac and ba that Eq. (1) reads."""
        a, b, c = self.a, self.b, self.c
        return np.stack([np.concatenate([a, b, a, b]), np.concatenate([b, c, c, a])], axis=1)


class Pairings:
    """Every pairing of one data set.

    A pairing is an array that gives each transition a target state. The transitions and triples
    in use are the same for the real pairing and for every destroyed one.

    Args:
        dataset: Its ``features`` are the space in which step sizes are matched.
        settings: The swap's guards.
        candidates: The result of ``find_candidates``, where it is already known.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: PairingSettings | None = None,
        candidates: Indices | None = None,
    ) -> None:
        settings = settings or PairingSettings()
        self.dataset = dataset
        self.candidates = find_candidates(dataset, settings) if candidates is None else candidates
        self.rule: TripleRule = (
            _natural_rule(dataset) if settings.triple_rule == "auto" else settings.triple_rule
        )

    @property
    def kept(self) -> Mask:
        """(N,) whether a transition has an impostor, and so takes part."""
        return np.asarray(self.candidates[:, 0] >= 0)

    def transitions_in(self, split: str) -> Indices:
        """The transitions of a split that take part."""
        transitions = self.dataset.transitions_in(split)
        return transitions[self.kept[transitions]]

    @cached_property
    def _linked(self) -> Indices:
        """The transitions that some realisation can join to the following one."""
        following, kept = self.dataset.following, self.kept
        first = np.flatnonzero(kept & (following >= 0) & kept[following])
        single = (self.candidates >= 0).sum(axis=1) == 1
        only = self.candidates[:, 0]
        stuck = single[following[first]] & (only[first] == only[following[first]])
        return np.asarray(first[~stuck])

    def draw(self, pairing: str, realisation: object = 0) -> Indices:
        """(N,) each transition's target under ``real`` or ``destroyed``; -1 where it is dropped.

        Consecutive transitions never get the same impostor, which would make b and c one state.
        """
        if pairing == "real":
            return np.where(self.kept, self.dataset.target, -1)
        rng = random_stream("realisation", realisation)
        count = np.maximum((self.candidates >= 0).sum(axis=1), 1)
        choice = rng.integers(0, count)
        first, second = self._linked, self.dataset.following[self._linked]
        while True:
            target = self.candidates[np.arange(len(choice)), choice]
            again = second[target[first] == target[second]]
            if not len(again):
                return np.asarray(target)
            choice[again] = (choice[again] + rng.integers(1, count[again])) % count[again]

    def starts(self, split: str | None = None, rule: TripleRule | None = None) -> Indices:
        """The first transition of each triple in use."""
        real = self.triples(self.dataset.target, self._linked, rule)
        usable = (real.a != real.b) & (real.b != real.c) & (real.a != real.c)
        if split is not None:
            usable &= self.dataset.recording_split[self.dataset.recording[real.first]] == split
        return np.asarray(real.first[usable])

    def triples(self, target: Indices, starts: Indices, rule: TripleRule | None = None) -> Triples:
        """The triples that begin at the transitions ``starts``, under the pairing ``target``."""
        source, second = self.dataset.source, self.dataset.following[starts]
        middle = source[second] if (rule or self.rule) == "pre" else target[starts]
        return Triples(source[starts], middle, target[second], starts, second)

    def dropped(self) -> dict[str, int]:
        """What every arm leaves out, by reason."""
        following, kept = self.dataset.following, self.kept
        both_kept = int((kept & (following >= 0) & kept[following]).sum())
        counts = {
            "transitions with no possible impostor": int((~kept).sum()),
            "triples with two corners in one state": both_kept - len(self.starts()),
        }
        return {reason: count for reason, count in counts.items() if count}


def _natural_rule(dataset: Dataset) -> TripleRule:
    first = np.flatnonzero(dataset.following >= 0)
    chained = dataset.target[first] == dataset.source[dataset.following[first]]
    return "post" if 2 * chained.sum() >= len(first) else "pre"
