"""Trained models as a code source: they are scored as they are."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CellGroup, CodeSource, Request, qualify
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.store import Store
from lamaudit.core.tracebacks import error_text
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.settings import trial_device
from lamaudit.models.observations import Observations, observations
from lamaudit.models.protocol import UNUSED_CONTEXT, context_of, declared_context, pixels_of
from lamaudit.models.stored_codes import Levels, agree, codebook_of
from lamaudit.sources.encoding import (
    ENCODING_VERSION,
    FINGERPRINT_PAIRS,
    CodeCache,
    PairEncoder,
    bytes_a_pair,
    entry_levels,
    weights_of,
)
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained_loading import Trained


def subject(names: Sequence[str]) -> str:
    """What a report on these trained models is about."""
    scored = f"{names[0]} as it is" if len(names) == 1 else f"{len(names)} models as they are"
    return (
        f"This scores {scored}, without retraining. It asks what the code carries, and shows the "
        "numbers beside those of codes built by hand."
    )


@contextmanager
def trying(label: str, doing: str) -> Iterator[None]:
    """Turn what the user's code raises into one message, with the line that it came from."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.remedy, error.where or label) from error
    except LamauditError:
        raise
    except (Exception, SystemExit) as error:
        file = label.partition(":")[0]
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.endswith(file)]
        raise InputError(
            f"{doing} raised {type(error).__name__}: {error}",
            "Correct the model, or give it the inputs that it expects.",
            f"{label}, line {lines[-1]}" if lines else label,
        ) from error


def _fingerprint(
    label: str, identity: str, encoder: PairEncoder, dataset: Dataset, store: Store
) -> tuple[str, Levels | None]:
    """The model's hash, made to change with its codes too, since its weights can be anywhere.

    Returns:
        The hash, and the codes of a few fixed pairs; None for these if they are not finite.
    """
    pairs = dataset.pairs(np.linspace(0, len(dataset.source) - 1, FINGERPRINT_PAIRS).astype(int))
    shape = tuple(encoder.observations(pairs[:, 0]).shape)
    try:
        with trying(label, f"encoding inputs shaped {shape}"):
            entry = encoder.entry(pairs)
            encoder.responses(pairs.reshape(2, -1, 2))
    except InputError as error:
        if isinstance(error.__cause__, FloatingPointError):
            return identity, None  # Its job fails, and other checkpoints go on.
        raise
    key, levels = f"witness/{digest(identity, pairs)}", entry_levels(entry)
    if not (store.intact(key) and agree(entry_levels(store.read(key)), levels)):
        store.write(key, entry)
    return digest(identity, store.read(key).arrays), levels


@dataclass(frozen=True, eq=False)
class Encoding:
    """Encodes the pairs that are not stored. ``weights`` is a hash of the model's weights."""

    trained: Trained
    weights: str
    identity: str
    observations: Observations
    batch: int | None

    def codes(
        self, store: Store, pairs: Indices, device: str, couples: Indices | None = None
    ) -> Levels:
        """The codes of ``distinct_pairs``. Call it inside ``trained.watched``."""

        def load() -> PairEncoder:
            model, where = self.trained.load(device)
            if digest(weights_of(model)) != self.weights:
                remedy = "Score a checkpoint that is no longer being written."
                raise InputError("changed its weights meanwhile", remedy, self.trained.label)
            return PairEncoder(model, self.observations, where, self.batch)

        levels = CodeCache(store, self.identity, couples).get(pairs, load)
        assert levels is not None
        return levels

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels]]:
        (cell,) = request.cells
        with self.trained.watched():
            yield (
                cell,
                self.codes(request.store, request.pairs(cell), request.device, request.couples),
            )


def all_take_frames(models: Mapping[str, Sequence[Trained]], device: str) -> bool:
    """Whether no model needs frozen features. Each is asked at its first checkpoint that loads."""
    take_frames, errors = [], []
    for checkpoints in models.values():
        for trained in checkpoints:
            try:
                with trying(trained.label, "loading it"):
                    take_frames.append(pixels_of(trained.load(device)[0]) is not None)
                break
            except InputError as error:
                errors.append(error)
    if not take_frames:
        raise errors[0]
    return all(take_frames)


def tried(
    trained: Trained, dataset: Dataset, store: Store, settings: ScoreSettings
) -> tuple[Encoding, Levels | None]:
    """Identify a model, and try it on a few pairs of the data.

    Returns:
        What encodes with it, and the codes of those pairs; None for these if they are not finite.
    """
    device, trained = trial_device(settings), trained.identified(store, settings.cache_dir)
    with trying(trained.label, "loading it"), confined_to(device):
        model, where = trained.load(device)
        pixels, context = pixels_of(model), context_of(model)
    if declared_context(model) != context:
        say(f"Warning: {trained.label}: {UNUSED_CONTEXT}")
    inputs, inputs_hash = observations(dataset, pixels, settings.cache_dir, context)
    encoder = PairEncoder(model, inputs, where, settings.encode_batch)
    weights = digest(weights_of(model))
    identity = digest(ENCODING_VERSION, trained.identity, weights, inputs_hash)
    with confined_to(device), trained.watched():
        identity, sample = _fingerprint(trained.label, identity, encoder, dataset, store)
    return Encoding(trained, weights, identity, inputs, settings.encode_batch), sample


def note_unknown_overlap(results: Results, whose: str) -> None:
    """Warn of models that were trained before the test recordings were chosen."""
    message = (
        f"It is not known whether {whose} trained on the test recordings, which would flatter "
        "the errors and probes. Name the recordings never seen with --test-recordings, or pass "
        "--held-out if none was seen."
    )
    notice = Notice("training-overlap-unknown", message)
    qualify(results, notice, "Overlap between training and the test recordings is unknown.")


@dataclass(frozen=True, eq=False)
class TrainedModels(CodeSource):
    """Models that came trained. Each is first tried on a few pairs, so that errors show at once.

    Attributes:
        models: Each model's checkpoints, by its name.
        identities: The hash of each that has been tried, with the files that its code uses.
    """

    models: Mapping[str, Sequence[Trained]]
    settings: ScoreSettings
    identities: dict[Trained, str] = field(default_factory=dict)

    def _group(self, trained: Trained, cell: Cell, data: Prepared) -> CellGroup:
        encode, sample = tried(trained, data.dataset, data.store, self.settings)
        self.identities[trained], identity = encode.trained.identity, encode.identity
        if sample is None:
            return CellGroup({cell: identity}, encode)
        disk = partial(CodeCache(data.store, identity).bytes_left, bytes_a_pair(sample))
        return CellGroup({cell: identity}, encode, codebook=codebook_of(sample), disk=disk)

    def groups(self, data: Prepared) -> list[CellGroup]:
        """A model that cannot run fails alone, unless none can."""
        groups, errors = [], []
        for name, checkpoints in self.models.items():
            for trained in checkpoints:
                cell = Cell(name, "", "given", "", data.pairings.rule, None, 0, trained.variant)
                try:
                    groups.append(self._group(trained, cell, data))
                except InputError as error:
                    errors.append(error)
                    groups.append(CellGroup({cell: digest(cell.label)}, error_text(error)))
        if len(errors) == len(groups):
            raise errors[0]
        return groups

    def compare_by(self) -> str | None:
        return self.settings.compare_by

    def add_notes(self, data: Prepared, results: Results) -> None:
        if not (self.settings.test_recordings or self.settings.held_out):
            note_unknown_overlap(results, "the model was")
