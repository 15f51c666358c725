"""Does the additivity error tell false triples from real ones? (section IV-F)"""

from __future__ import annotations

from contextlib import suppress

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.results import Scores
from lamaudit.measures.algebra.errors import residuals
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.pairing.negatives import negative_triples
from lamaudit.pairing.pairings import Triples


class Separation:
    """The median additivity error on false triples, minus that on real ones.

    ``separation`` uses the swap's triples, and ``separation_mean`` their means. The ``_redrawn``
    and ``_matched`` forms use the repair's kinds of negatives, drawn independently of training's.
    """

    def __init__(self, samples: Samples) -> None:
        self._triples: dict[str, dict[str, Triples]] = {}
        for split in ("train", "test"):
            real = samples.triples(split, "real")
            kinds = {"real": real, "separation": samples.triples(split, "destroyed")}
            for kind in ("redrawn", "matched"):
                # Recordings too short for such negatives leave the number out.
                with suppress(InputError):
                    draw = ("evaluation", samples.realisation)
                    a, b, c = negative_triples(samples.pairings, real, kind, draw).T
                    kinds[f"separation_{kind}"] = Triples(a, b, c, real.first, real.second)
            self._triples[split] = kinds

    def pairs(self) -> Indices:
        return distinct_pairs(
            triples.pairs() for kinds in self._triples.values() for triples in kinds.values()
        )

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        for split, kinds in self._triples.items():
            found = {name: residuals(codes, each)["additivity"] for name, each in kinds.items()}
            real = found.pop("real")
            for name, false in found.items():
                scores.add(name, false.median - real.median, split)
            gap = found["separation"].errors.mean() - real.errors.mean()
            scores.add("separation_mean", float(gap), split)
        return scores


SEPARATION = MeasureSpec("separation", lambda samples, _: Separation(samples))
