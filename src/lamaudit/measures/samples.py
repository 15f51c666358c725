"""The triples and pairs that every model of a study is asked about."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.measures.settings import ScoringSettings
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

    Args:
        probe_limit: The most training transitions that probes are fitted on; by default ``limit``.
    """

    def __init__(
        self,
        pairings: Pairings,
        realisation: int = 0,
        rule: TripleRule | None = None,
        limit: int = 5000,
        probe_limit: int | None = None,
    ) -> None:
        self.probe_limit = probe_limit or limit
        self.pairings, self.dataset = pairings, pairings.dataset
        self.realisation, self.rule, self.limit = realisation, rule or pairings.rule, limit
        self._starts: dict[str, Indices] = {}

    @classmethod
    def of(
        cls,
        pairings: Pairings,
        settings: ScoringSettings,
        realisation: int = 0,
        rule: TripleRule | None = None,
    ) -> Samples:
        """The samples of the sizes that the settings give."""
        return cls(pairings, realisation, rule, settings.max_triples, settings.max_pairs)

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

    def first_steps(self, split: str) -> Indices:
        """``starts``, under the data's own triple rule."""
        return at_most(self.pairings.starts(split), self.limit, f"triples {split}")

    def probed(self, split: str) -> Indices:
        """The transitions of the probes. Fitting needs more of them than choosing and scoring."""
        limit = self.probe_limit
        if split != "train":
            limit = min(limit, max(self.limit, limit // 4))
        chosen = at_most(self.pairings.transitions_in(split), limit, f"transitions {split}")
        is_larger = split == "test" and limit > self.limit
        return np.union1d(chosen, self.first_steps(split)) if is_larger else chosen

    def steps(self, split: str, pairing: str = "real") -> Indices:
        """(n, 2) the source and target of each sampled transition."""
        chosen = self.transitions(split)
        return np.stack([self.dataset.source[chosen], self.targets[pairing][chosen]], axis=1)
