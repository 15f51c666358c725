"""The triples and pairs that every model of a study is asked about."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.pairing.pairings import PAIRINGS, Pairings, Triples
from lamaudit.pairing.settings import TripleRule


def at_most(items: Indices, limit: int, name: str) -> Indices:
    """All the items, or a fixed random sample of them, in their order."""
    if len(items) <= limit:
        return items
    return np.sort(random_stream("sample", name).choice(items, limit, replace=False))


class Samples:
    """Samples of at most ``limit`` items a split, so that the codes to store stay bounded.

    Which transitions are sampled depends on neither the model nor the realisation.
    """

    def __init__(
        self,
        pairings: Pairings,
        realisation: int = 0,
        rule: TripleRule | None = None,
        limit: int = 5000,
    ) -> None:
        self.pairings, self.dataset = pairings, pairings.dataset
        self.realisation, self.rule, self.limit = realisation, rule or pairings.rule, limit
        self._starts: dict[str, Indices] = {}

    @cached_property
    def targets(self) -> dict[str, Indices]:
        """Each transition's target under ``real`` and ``destroyed``."""
        return {pairing: self.pairings.draw(pairing, self.realisation) for pairing in PAIRINGS}

    def starts(self, split: str) -> Indices:
        """The first transition of each sampled triple."""
        if split not in self._starts:
            every = self.pairings.starts(split, self.rule)
            self._starts[split] = at_most(every, self.limit, f"triples {split}")
        return self._starts[split]

    def triples(self, split: str, pairing: str) -> Triples:
        return self.pairings.triples(self.targets[pairing], self.starts(split), self.rule)

    def transitions(self, split: str) -> Indices:
        """The sampled transitions."""
        return at_most(self.pairings.transitions_in(split), self.limit, f"transitions {split}")

    def steps(self, split: str, pairing: str = "real") -> Indices:
        """(n, 2) the source and target of each sampled transition."""
        chosen = self.transitions(split)
        return np.stack([self.dataset.source[chosen], self.targets[pairing][chosen]], axis=1)
