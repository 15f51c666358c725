"""Trained models as a code source: they are scored as they are."""

from __future__ import annotations

import math
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CellGroup, CodeSource, Models, Request
from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.settings import trial_device
from lamaudit.measures.codes import distinct_pairs
from lamaudit.measures.reduction import count_sketch
from lamaudit.models.compositions import composed_sample
from lamaudit.models.observations import Observations, observations
from lamaudit.models.protocol import context_of, pixels_of
from lamaudit.models.stored_codes import Levels, codebook_of, with_first
from lamaudit.pairing.couples import draw_couples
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
from lamaudit.sources.trained.loading import Trained
from lamaudit.usercode.behaviour import FirstOutputs, known_by, weights_hash

_SAMPLED = 128
_WIDEST = 1024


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


def _sample_pairs(dataset: Dataset) -> Indices:
    """(P, 2) some hundreds of pairs of every kind that an audit asks for."""
    chosen = np.linspace(0, len(dataset.source) - 1, _SAMPLED).astype(int)
    real, some = dataset.pairs(chosen), dataset.pairs(chosen[::4])
    chained = chosen[::4][dataset.following[chosen[::4]] >= 0]
    after_next = np.stack([dataset.source[chained], dataset.target[dataset.following[chained]]], 1)
    across = np.stack([some[:, 0], np.roll(some[:, 1], len(some) // 2)], axis=1)
    return distinct_pairs([real, some[:, ::-1], some[:, [0, 0]], after_next, across])


def _outputs(encoder: PairEncoder, pairs: Indices) -> tuple[Entry, Levels]:
    """All that a model gives for these pairs, with wide rows sketched; and its first few codes."""
    first = encoder(pairs[:FINGERPRINT_PAIRS])
    size = encoder.pairs_at_once(bytes_a_pair(first))
    blocks: dict[str, list[Array]] = defaultdict(list)
    for start in range(0, len(pairs), size):
        entry = encoder.entry(pairs[start : start + size])
        codes = np.asarray(next(iter(entry_levels(entry).values())).values)
        for name, rows in (entry.arrays | composed_sample(encoder.composition, codes)).items():
            is_wide = rows.dtype.kind == "f" and math.prod(rows.shape[1:]) > _WIDEST
            blocks[name].append(count_sketch(rows, _WIDEST) if is_wide else np.atleast_1d(rows))
    return Entry({name: np.concatenate(rows) for name, rows in blocks.items()}, entry.meta), first


@dataclass(frozen=True, eq=False)
class KnownModel:
    """A trained model that has been tried on a data set. It encodes the pairs that are not stored.

    Attributes:
        weights: A hash of its weights.
        behaviour: A hash of those, of its inputs, and of all it gives for a sample of pairs.
        identity: The name of its codes in the store: ``behaviour``, unless they were adopted.
        sample: Its codes of a few pairs, which show their size.
        responses: ``Codes.responses``, which are taken anew by every command.
        pairs: The sample by which it is known, for which it gave ``first``.
    """

    trained: Trained
    weights: str
    behaviour: str
    identity: str
    observations: Observations
    batch: int | None
    sample: Levels
    responses: dict[str, Array]
    pairs: Indices
    first: FirstOutputs

    def codes(self, store: Store, pairs: Indices, device: str) -> Levels:
        """The codes of ``distinct_pairs``. Call it inside ``trained.running``."""

        def load() -> PairEncoder:
            model, where = self.trained.load(device)
            if weights_hash(model) != self.weights:
                remedy = "Score a checkpoint that is no longer being written."
                raise InputError("changed its weights meanwhile", remedy, self.trained.label)
            encoder = PairEncoder(model, self.observations, where, self.batch)
            label = self.trained.label
            self.first.require_repeated(lambda: _outputs(encoder, self.pairs)[0], device, label)
            return encoder

        levels = CodeCache(store, self.identity).get(pairs, load)
        assert levels is not None
        return with_first(levels, responses=self.responses)

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels]]:
        (cell,) = request.cells
        with self.trained.running():
            yield cell, self.codes(request.store, request.pairs(cell), request.device)


def _adopted(
    trained: Trained, encoder: PairEncoder, inputs_hash: str, dataset: Dataset, store: Store
) -> str | None:
    """The identity of its codes in a folder from before ``known_by``, if they are still its own."""
    if not (store.root / "witness").is_dir():
        return None
    parts = (
        trained.stored_identity(store.root.parent),
        digest(weights_of(encoder.model)),
        inputs_hash,
    )
    identity = upgrade.codes_identity(store, parts, np.stack([dataset.source, dataset.target], 1))
    return identity if identity and CodeCache(store, identity).came_from(encoder) else None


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


def identify(
    trained: Trained,
    dataset: Dataset,
    store: Store,
    settings: ScoreSettings,
    couples: Indices | None = None,
) -> KnownModel:
    """Load a model, and know it by its weights and by what it gives for a sample of the data.

    Args:
        couples: The pairs on which to take its responses, if those are needed.

    Raises:
        InputError: It cannot run. For codes that are not finite, the cause is a
            ``FloatingPointError``.
    """
    device, batch = trial_device(settings.execution), settings.encoding.encode_batch
    with trying(trained.label, "loading it"), confined_to(device):
        model, where = trained.load(device)
        pixels, context = pixels_of(model), context_of(model)
    inputs, inputs_hash = observations(dataset, pixels, settings.features.cache_dir, context)
    encoder, weights = PairEncoder(model, inputs, where, batch), weights_hash(model)
    pairs = _sample_pairs(dataset)
    doing = f"encoding inputs shaped {tuple(inputs(pairs[:FINGERPRINT_PAIRS, 0]).shape)}"
    with trying(trained.label, doing), confined_to(device), trained.running():
        outputs, sample = _outputs(encoder, pairs)
        adopted = _adopted(trained, encoder, inputs_hash, dataset, store)
        responses = {} if couples is None else encoder.responses(couples)
    name = digest(ENCODING_VERSION, trained.identity, weights, inputs_hash)
    behaviour = known_by(store, name, outputs)
    identity, first = adopted or behaviour, FirstOutputs(outputs, device)
    return KnownModel(
        trained, weights, behaviour, identity, inputs, batch, sample, responses, pairs, first
    )


def unknown_overlap(whose: str) -> tuple[Notice, str]:
    """The warning and the caveat for models that were trained before the test split was chosen."""
    message = (
        f"It is not known whether {whose} trained on the test recordings, which would flatter "
        "the errors and probes. Name the recordings never seen with --test-recordings, or pass "
        "--held-out if none was seen."
    )
    caveat = "Overlap between training and the test recordings is unknown."
    return Notice("training-overlap-unknown", message), caveat


@dataclass(frozen=True, eq=False)
class TrainedModels(CodeSource):
    """Models that came trained. Each is first tried on a sample, so that errors show at once.

    Attributes:
        models: Each model's checkpoints, by its name.
    """

    models: Mapping[str, Sequence[Trained]]
    settings: ScoreSettings

    @cached_property
    def reads_frames(self) -> bool:
        return all_take_frames(self.models, trial_device(self.settings.execution))

    @property
    def compare_by(self) -> str | None:
        return self.settings.comparison.compare_by

    def _group(self, trained: Trained, cell: Cell, data: Prepared) -> CellGroup:
        known = identify(
            trained, data.dataset, data.store, self.settings, draw_couples(data.dataset)
        )
        # The scores rest on the decoder too, which can change while the codes stay.
        with_decoder = known_by(
            data.store, digest(known.identity, known.behaviour), Entry(known.responses)
        )
        disk = partial(CodeCache(data.store, known.identity).bytes_left, bytes_a_pair(known.sample))
        return CellGroup({cell: with_decoder}, known, codebook=codebook_of(known.sample), disk=disk)

    def resolve(self, data: Prepared) -> Models:
        """A model that cannot run fails alone, unless none can."""
        groups, errors, identities = [], [], {}
        for name, checkpoints in self.models.items():
            for trained in checkpoints:
                rule, variant = data.pairings.rule, trained.variant
                cell = Cell(name, "", Role.GIVEN.value, "", rule, None, 0, variant)
                label = ", ".join(filter(None, (name * (len(self.models) > 1), variant))) or name
                identities[label] = trained.identity
                try:
                    groups.append(self._group(trained, cell, data))
                except InputError as error:
                    has_diverged = isinstance(error.__cause__, FloatingPointError)
                    errors += [] if has_diverged else [error]
                    groups.append(CellGroup({cell: digest(cell.label)}, error_text(error)))
        if len(errors) == len(groups):
            raise errors[0]
        is_known = self.settings.reading.test_recordings or self.settings.trained.held_out
        notes = dict([] if is_known else [unknown_overlap("the model was")])
        return Models(groups, list(notes), list(notes.values()), identities=identities)
