"""Codes built by hand, which every audit scores to give the models' numbers a scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lamaudit.audit.cells import Cell
from lamaudit.audit.jobs import WITHOUT_A_MODEL
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CellGroup, Request
from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.core.results import Role, variant_text
from lamaudit.measures import references
from lamaudit.measures.codes import Codes
from lamaudit.measures.samples import Samples
from lamaudit.models.stored_codes import Levels


def hand_built(
    data: Prepared,
    family: str,
    build: Callable[[Indices], Codes],
    variant: str = "",
    identity: object = None,
) -> CellGroup:
    """One hand-built code.

    Args:
        build: Gives its codes for (P, 2) state pairs.
        identity: Whatever decides them, apart from the data and the names.
    """
    cell = Cell(family, "", Role.REFERENCE.value, "", data.pairings.rule, None, 0, variant)

    def encode(request: Request) -> Iterator[tuple[Cell, Levels]]:
        yield cell, {"": build(request.pairs(cell))}

    return CellGroup({cell: digest(family, variant, identity)}, encode, cost=WITHOUT_A_MODEL)


def hand_built_groups(data: Prepared, models: Sequence[CellGroup]) -> list[CellGroup]:
    """A constant, a copy of the target, and the feature difference, also at each codebook size."""
    features = data.dataset.features
    assert features is not None
    groups = [
        hand_built(data, references.CONSTANT, references.constant_code),
        hand_built(data, references.DIFFERENCE, partial(references.difference_code, features)),
        hand_built(data, references.TARGET_COPY, partial(references.target_copy_code, features)),
    ]
    for tokens, size in dict.fromkeys(group.codebook for group in models if group.codebook):
        build = partial(
            references.quantised_difference_code,
            features,
            training=Samples(data.pairings, limit=data.settings.scoring.max_triples).steps("train"),
            tokens=tokens,
            codebook_size=size,
        )
        variant = variant_text(codebook=f"{tokens}x{size}")
        groups.append(hand_built(data, references.QUANTISED, build, variant))
    return groups
