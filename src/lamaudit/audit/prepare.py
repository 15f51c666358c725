"""A data set made ready for a study: its pairings, and the hashes that identify its cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.settings import Settings
from lamaudit.core.store import Entry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.devices import one_thread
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
    """A data set's pairings, with a hash of what each kind of result depends on.

    Attributes:
        real: The features, transitions and splits, and which transitions take part.
        destroyed: The same, and the impostors to draw from.
        annotated: The same, and the actions, labels, times and groups.
    """

    pairings: Pairings
    real: str
    destroyed: str
    annotated: str

    @property
    def dataset(self) -> Dataset:
        return self.pairings.dataset


def _require_triples(pairings: Pairings, splits: tuple[str, ...]) -> None:
    for split in splits:
        if (count := len(pairings.starts(split))) < FEWEST_TRIPLES:
            lost = "; ".join(f"{n:,} {reason}" for reason, n in pairings.dropped().items())
            raise InputError(
                f"the {split} split has {count} usable triples, and {FEWEST_TRIPLES} are needed"
                + (f" (left out: {lost})" if lost else ""),
                "A swap needs other, distinct states in the same recording. Use more or longer "
                "recordings, a shorter --gap, or a smaller --swap-min-distance.",
                pairings.dataset.name,
            )


def prepare(
    dataset: Dataset,
    settings: PairingSettings,
    store: Store,
    splits: tuple[str, ...] = ("train", "test"),
) -> Prepared:
    """Find the impostors of a data set with features, and check that ``splits`` have triples."""
    table = digest(dataset.features, dataset.source, dataset.target, dataset.following)
    times = digest(dataset.start, dataset.end, dataset.recordings, dataset.state_recording)
    swap = values_of(settings, PairingSettings)
    del swap["triple_rule"]
    candidates = cached(
        store,
        f"candidates/{digest(PAIRING_VERSION, table, times, swap)}",
        lambda: Entry({"candidates": find_candidates(dataset, settings)}),
    ).arrays["candidates"]
    pairings = Pairings(dataset, settings, candidates)
    _require_triples(pairings, splits)
    split = (dataset.recording_split, dataset.state_recording)
    real = digest(table, split, pairings.starts(rule="pre"), pairings.starts(rule="post"))
    destroyed = digest(PAIRING_VERSION, real, candidates)
    notes = (dataset.action, dataset.action_names, dataset.label, dataset.recording_group)
    return Prepared(pairings, real, destroyed, digest(destroyed, times, notes))
