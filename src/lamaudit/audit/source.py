"""What an audit asks of a code source: cells, and their codes for the pairs that it names."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.core.arrays import Indices
from lamaudit.core.memory import require_disk
from lamaudit.core.notices import Notice
from lamaudit.core.results import Row
from lamaudit.core.storage.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.job import Job
from lamaudit.models.protocol import Pixels
from lamaudit.models.stored_codes import Levels


@dataclass(frozen=True, eq=False)
class Request:
    """The codes that one job needs.

    Attributes:
        cells: The cells that have no scores yet.
        pairs: Gives the (P, 2) state pairs to encode for one of them.
        essential: Gives those of its pairs without which it cannot be scored at all.
        couples: The pairs on which to try the model itself, for ``Codes.responses``.
    """

    cells: Sequence[Cell]
    pairs: Callable[[Cell], Indices]
    essential: Callable[[Cell], Indices]
    store: Store
    device: str
    couples: Indices | None = None


Encoding = Callable[[Request], Iterable[tuple[Cell, Levels | Exception]]]
"""Trains or loads what it must, and yields each cell with its codes or with what failed it.

It may run in another process. Each cell is scored before it resumes, and the scores are kept only
if it ends without raising. A measure whose pairs the codes lack is skipped.
"""


@dataclass(frozen=True, eq=False)
class CellGroup:
    """Cells whose codes come from one piece of work, such as a training run or a file.

    Attributes:
        models: Each cell, with a hash of everything that decides its codes.
        encode: The work; or, where there is nothing to encode with, the reason in words.
        cost: Its rough time in seconds. The costliest groups start first.
        codebook: (tokens, entries a token), if its models are known to have a quantiser.
        disk: Where that is known beforehand, the bytes that are still to be stored for a cell
            with so many pairs.
        training: The job that trains its weights on a GPU, and their store key. ``encode`` then
            runs on a CPU, while the GPU trains the next group.
        is_built_here: This process holds its model, which a worker would have to build again.
        may_decode: False if its model is known to decode no steps, which spares some pairs.
    """

    models: Mapping[Cell, str]
    encode: Encoding | str
    cost: float = 1.0
    codebook: tuple[int, int] | None = None
    disk: Callable[[int], int] | None = None
    training: tuple[Job, str] | None = None
    is_built_here: bool = False
    may_decode: bool = True


@dataclass(frozen=True, eq=False)
class Models:
    """A source's cells on one data set, and what the report must say of them.

    Attributes:
        groups: Every cell. The first constrained one that is not degenerate is primary.
        caveats: Sentences to stand beside each verdict.
        rows: Numbers that were measured in choosing the cells.
        facts: What was chosen, by its name in the report.
        identities: A hash of each model that came trained, by its name.
        weights: The store key under which a cell's weights are kept for the user.
    """

    groups: Sequence[CellGroup]
    warnings: Sequence[Notice] = ()
    caveats: Sequence[str] = ()
    rows: Sequence[Row] = ()
    facts: Mapping[str, object] = field(default_factory=dict)
    identities: Mapping[str, str] = field(default_factory=dict)
    weights: Mapping[Cell, str] | None = None

    @property
    def cells(self) -> list[Cell]:
        return [cell for group in self.groups for cell in group.models]


class CodeSource(ABC):
    """Where the codes of an audit come from. It never sees a measure.

    Attributes:
        how_to_add_pairs: What the user can do about codes that lack a measure's pairs.
    """

    how_to_add_pairs = ""

    @property
    def compare_by(self) -> str | None:
        """The measure that the user chose to rank several trained models by, if any."""
        return None

    @property
    def reads_frames(self) -> bool:
        """Whether its models all take frames, so that no encoder need be downloaded for them."""
        return False

    @property
    def pixels(self) -> Sequence[Pixels]:
        """The forms in which they take frames, as far as that is known before they are tried."""
        return ()

    @property
    def context(self) -> int:
        """The most frames that one of them takes before a source."""
        return 0

    @abstractmethod
    def resolve(self, data: Prepared) -> Models:
        """Decide on the cells and their keys. This may load models, and try them."""

    @property
    def scores_while_resolving(self) -> bool:
        """Whether its models came trained, and ``resolve_and_score`` saves building them twice."""
        return False

    def resolve_and_score(self, data: Prepared, score: Callable[[CellGroup, str], None]) -> Models:
        """``resolve``, which calls ``score(group, device)`` while a group's model is at hand."""
        return self.resolve(data)

    def describe_cost(self, seconds: float, pairs: int) -> str:
        """The work that is left, in words, given its groups' cost and the pairs of one cell."""
        return (
            f"about {pairs:,} pairs to encode for each (fewer with --questions, --max-triples and "
            "--succession-transitions)"
        )

    def with_frames(self, data: Prepared) -> Dataset:
        """The data set with its frames, where they can be had, for the report's pictures."""
        return data.dataset


def require_disk_for_codes(needed: int, folder: Path) -> None:
    """Refuse to encode if the disk that holds ``folder`` has no room for the codes."""
    remedy = (
        "Put --out on a larger disk, or encode fewer pairs with --max-triples, "
        "--succession-transitions or --questions."
    )
    require_disk(needed, folder, "storing the codes", remedy)
