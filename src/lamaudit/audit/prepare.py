"""A data set made ready for an audit: its pairings, and the hashes that identify its cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.settings import StudySettings
from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role, Row
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.file_rows import FileRows
from lamaudit.core.storage.folder import open_folder
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import say
from lamaudit.data.dataset import Dataset
from lamaudit.data.media.frames import with_notes
from lamaudit.data.near_copies import with_near_copies_grouped
from lamaudit.data.notes import Notes
from lamaudit.data.read_log import Sampling
from lamaudit.features.cache import cache_folder
from lamaudit.features.decoding import PixelFeatures, fill
from lamaudit.features.extract import with_features
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.targets import probed_actions, with_jitter_named
from lamaudit.models.examples import anchor_targets
from lamaudit.models.objectives import objective_named
from lamaudit.models.observations import frame_store
from lamaudit.models.protocol import Pixels
from lamaudit.pairing.candidates import find_candidates
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.stretches import is_sampled, sample_of

PAIRING_VERSION = 1
FEWEST_TRIPLES = 10
_STRETCH, _LEAST_TRAINING, _LEAST_HELD_OUT = 24, 1500, 500
_NEVER_SAMPLED = _LEAST_TRAINING + 2 * _LEAST_HELD_OUT


_PIXEL_SPACE = (
    "Step sizes are matched, and the references built, in the `pixels` space (frames reduced to "
    "16 x 16). Choose other features with --encoder."
)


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
        variants = [cell.variant, self.variant][:: -1 if cell.role is Role.REFERENCE else 1]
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


def sampling_of(settings: StudySettings) -> Sampling | None:
    """The sample that holds the pairs and triples which the settings ask for, if one is taken."""
    if not settings.takes_a_sample:
        return None
    scoring = settings.scoring
    # A stretch has fewer triples than transitions, and some transitions have no impostor.
    held_out = max(scoring.max_triples * 3 // 2, scoring.succession_transitions, _LEAST_HELD_OUT)
    held_out = max(held_out, scoring.max_pairs // 4) * 11 // 10
    train = max(held_out, max(scoring.max_pairs, _LEAST_TRAINING) * 11 // 10)
    stretch = max(_STRETCH, 2 * max(scoring.horizons, default=0))
    return Sampling({"train": train, "val": held_out, "test": held_out}, stretch)


def notes_of(settings: StudySettings) -> Notes:
    """Where a command that takes a sample notes what it has learned of the user's files."""
    if not settings.takes_a_sample:
        return Notes()
    return Notes(cache_folder(settings.features.cache_dir) / "notes")


def sampled(dataset: Dataset, settings: StudySettings, context: Callable[[], int]) -> Dataset:
    """The part of a data set that is used.

    Args:
        context: Gives the most frames that a model takes before a source. Only a sample asks.
    """
    if (sampling := sampling_of(settings)) is None:
        return dataset
    dataset = replace(dataset, frames=with_notes(dataset.frames, notes_of(settings)))
    if is_sampled(dataset, sampling):
        return sample_of(dataset, sampling, settings.reading, context())
    if isinstance(dataset.features, FileRows):
        return replace(dataset, features=np.asarray(dataset.features))
    return dataset


def _decode_once(dataset: Dataset, pixels: Iterable[Pixels], settings: StudySettings) -> None:
    """Store the pixel features, and the frames in these forms, from one pass over the data."""
    assert dataset.frames is not None
    cache, recordings = settings.features.cache_dir, np.unique(dataset.state_recording).tolist()
    stores = [frame_store(dataset, one, cache) for one in pixels]
    for store in stores:
        store.require_room(recordings)
    fill(dataset.frames, [PixelFeatures(dataset, cache), *stores], recordings)


def encoded_datasets(
    dataset: Dataset, settings: StudySettings, on_frames: bool, pixels: Iterable[Pixels] = ()
) -> list[Dataset]:
    """The ``sampled`` data set under each encoder, with its final splits.

    Args:
        on_frames: The models read frames. They need no encoder, so none is downloaded for them.
        pixels: The forms in which they read them, where that is known by now.
    """
    encoders, execution = settings.features, settings.execution
    if on_frames and dataset.features is None and not encoders.encoder:
        say(_PIXEL_SPACE)
        dataset = dataset.with_warnings(Notice("pixel-space", _PIXEL_SPACE))
        encoders = encoders.changed(encoder=("pixels",))
        if execution.executor == "local" and execution.shard is None:
            _decode_once(dataset, pixels, settings)
    encoded = with_features(dataset, encoders, execution)
    left_alone = upgrade.copies_left_alone(folder) if (folder := open_folder()) else None
    # A Monitor with another sample could decide otherwise, and its model may have trained on that.
    has_one_view = dataset.sample is None and len(dataset.source) <= _NEVER_SAMPLED
    may_redraw = has_one_view or not settings.scores_trained_models
    return [with_near_copies_grouped(d, settings.reading, left_alone, may_redraw) for d in encoded]


def prepare(dataset: Dataset, settings: StudySettings, store: Store, variant: str = "") -> Prepared:
    """Find the impostors of a data set with features, and check that it has enough triples."""
    table = digest(dataset.features, dataset.source, dataset.target, dataset.following)
    times = digest(dataset.start, dataset.end, dataset.recordings, dataset.state_recording)
    swap = settings.pairing.flat()
    del swap["triple_rule"]
    candidates = cached(
        store,
        f"candidates/{digest(PAIRING_VERSION, table, times, swap)}",
        lambda: Entry({"candidates": find_candidates(dataset, settings.pairing)}),
    ).arrays["candidates"]
    pairings = Pairings(with_jitter_named(dataset), settings.pairing, candidates)
    _require_triples(pairings)
    split = (dataset.recording_split, dataset.state_recording)
    real = digest(table, split, pairings.starts(rule="pre"), pairings.starts(rule="post"))
    destroyed = digest(PAIRING_VERSION, real, candidates)
    notes = (probed_actions(dataset), dataset.action_names, dataset.label, dataset.recording_group)
    annotated = digest(destroyed, times, notes)
    return Prepared(pairings, settings, store, real, destroyed, annotated, variant)
