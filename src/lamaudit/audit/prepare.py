"""A data set made ready for an audit: its pairings, and the hashes that identify its cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lamaudit.audit.cells import Cell
from lamaudit.audit.settings import StudySettings
from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.results import Row
from lamaudit.core.settings import Settings
from lamaudit.core.store import Entry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.targets import probed_actions, with_jitter_named
from lamaudit.models.examples import anchor_targets
from lamaudit.models.objectives import objective_named
from lamaudit.pairing.candidates import find_candidates
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import PairingSettings

PAIRING_VERSION = 1
FEWEST_TRIPLES = 10


def values_of(settings: Settings, *groups: type[Settings]) -> dict[str, Any]:
    """The values of some groups of settings, for a hash."""
    names = {name for group in groups for name in group.model_fields}
    return settings.model_dump(mode="json", include=names)


def cached(store: Store, key: str, make: Callable[[], Entry]) -> Entry:
    """An entry that is quick enough to make in this process."""
    if not store.intact(key):
        with one_thread():
            store.write(key, make())
    return store.read(key)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A data set that is ready for an audit.

    Attributes:
        pairings: Its real and destroyed pairings.
        settings: The audit's settings.
        store: Where its cells are kept.
        real: A hash of the features, transitions and splits, and of which transitions take part.
        destroyed: A hash of the same, and of the impostors to draw from.
        annotated: A hash of the same, and of the actions, labels, times and groups.
        variant: What sets it apart from other data sets of its name, such as its gap.
    """

    pairings: Pairings
    settings: StudySettings
    store: Store
    real: str
    destroyed: str
    annotated: str
    variant: str = ""

    @property
    def dataset(self) -> Dataset:
        return self.pairings.dataset

    @property
    def name(self) -> str:
        """The data set and its encoder, in words."""
        return " with ".join(filter(None, (self.dataset.name, self.dataset.encoder)))

    @cached_property
    def anchors(self) -> Array | None:
        """What anchoring predicts for each transition; None without actions or labels."""
        return anchor_targets(self.dataset)

    def trainable(self, cells: Iterable[Cell]) -> list[Cell]:
        """The cells, without the anchored ones if there is nothing to anchor to."""
        anchored = {cell: objective_named(cell.objective).anchored for cell in cells}
        return [cell for cell in anchored if not anchored[cell] or self.anchors is not None]

    def columns(self, cell: Row) -> Row:
        """A cell's key columns, with those that name this data set."""
        variants = [cell.variant, self.variant][:: -1 if cell.objective == "reference" else 1]
        variant = ",".join(filter(None, variants))
        return cell._replace(
            dataset=self.dataset.name, encoder=self.dataset.encoder, variant=variant
        )

    def label(self, cell: str) -> str:
        """The name in ``failures`` of the cell with this label."""
        return ", ".join(
            filter(None, (self.dataset.name, self.dataset.encoder, cell, self.variant))
        )


def _require_triples(pairings: Pairings) -> None:
    for split in ("train", "test"):
        if (count := len(pairings.starts(split))) < FEWEST_TRIPLES:
            lost = "; ".join(f"{n:,} {reason}" for reason, n in pairings.dropped().items())
            raise InputError(
                f"the {split} split has {count} usable triples, and {FEWEST_TRIPLES} are needed"
                + (f" (left out: {lost})" if lost else ""),
                "A swap needs other, distinct states in the same recording. Use more or longer "
                "recordings, a shorter --gap, or a smaller --swap-min-distance.",
                pairings.dataset.name,
            )


def prepare(dataset: Dataset, settings: StudySettings, store: Store) -> Prepared:
    """Find the impostors of a data set with features, and check that it has enough triples."""
    table = digest(dataset.features, dataset.source, dataset.target, dataset.following)
    times = digest(dataset.start, dataset.end, dataset.recordings, dataset.state_recording)
    swap = values_of(settings, PairingSettings)
    del swap["triple_rule"]
    candidates = cached(
        store,
        f"candidates/{digest(PAIRING_VERSION, table, times, swap)}",
        lambda: Entry({"candidates": find_candidates(dataset, settings)}),
    ).arrays["candidates"]
    pairings = Pairings(with_jitter_named(dataset), settings, candidates)
    _require_triples(pairings)
    split = (dataset.recording_split, dataset.state_recording)
    real = digest(table, split, pairings.starts(rule="pre"), pairings.starts(rule="post"))
    destroyed = digest(PAIRING_VERSION, real, candidates)
    notes = (probed_actions(dataset), dataset.action_names, dataset.label, dataset.recording_group)
    return Prepared(pairings, settings, store, real, destroyed, digest(destroyed, times, notes))
