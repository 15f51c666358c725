"""Trying trained models on a sample of the data, which shows errors at once and identifies them."""

from __future__ import annotations

import math
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.source import Request
from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.jobs.settings import devices
from lamaudit.jobs.trial import Trial, Tried, hardware, run_trials
from lamaudit.measures.codes import distinct_pairs
from lamaudit.measures.reduction import count_sketch
from lamaudit.models.compositions import composed_sample
from lamaudit.models.observations import Observations, frames_digest, observations
from lamaudit.models.protocol import Pixels, context_of, pixels_of
from lamaudit.models.stored_codes import RESPONSE, Levels, codebook_of, level_key, with_first
from lamaudit.models.tokens import are_tokens, with_tokens
from lamaudit.sources.encoding import (
    ENCODING_VERSION,
    FINGERPRINT_PAIRS,
    CodeCache,
    PairEncoder,
    bytes_a_pair,
    entry_levels,
    weights_of,
)
from lamaudit.sources.settings import EncodingSettings, ScoreSettings
from lamaudit.sources.trained.altered import altered_codes
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.usercode.behaviour import FirstOutputs, known_by, modules_behind, weights_hash

_SAMPLED = 128
_WIDEST = 1024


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


def _first_look(encoder: PairEncoder, pairs: Indices) -> tuple[Levels, str]:
    """A model's first few codes, and a hash of the weights that it refers to or used for them."""
    first = encoder(pairs[:FINGERPRINT_PAIRS])
    return first, weights_hash([*modules_behind(encoder.model.model), *encoder.model.modules])


def _outputs(encoder: PairEncoder, pairs: Indices, pair_bytes: int) -> Entry:
    """All that a model gives for these pairs, with wide rows sketched."""
    size = encoder.pairs_at_once(pair_bytes)
    blocks: dict[str, list[Array]] = defaultdict(list)
    for start in range(0, len(pairs), size):
        entry = encoder.entry(pairs[start : start + size])
        codes = np.asarray(next(iter(entry_levels(entry).values())).values)
        composed = composed_sample(encoder.model.composition, codes)
        for name, rows in (entry.arrays | composed).items():
            is_wide = rows.dtype.kind == "f" and math.prod(rows.shape[1:]) > _WIDEST
            blocks[name].append(count_sketch(rows, _WIDEST) if is_wide else np.atleast_1d(rows))
    return Entry({name: np.concatenate(rows) for name, rows in blocks.items()}, entry.meta)


@dataclass(frozen=True, eq=False)
class KnownModel:
    """A trained model that has been tried on a data set. It encodes the pairs that are not stored.

    Attributes:
        weights: A hash of its weights.
        behaviour: A hash of those, of its inputs, and of all it gives for a sample of pairs.
        identity: The name of its codes in the store: ``behaviour``, unless they were adopted.
        pair_bytes: About what one pair takes in the store.
        codebook: (tokens, entries a token), if it has a quantiser of a known size.
        responses: ``Codes.responses``, which are taken anew by every command.
        pairs: The sample by which it is known, for which it gave ``first``.
    """

    trained: Trained
    weights: str
    behaviour: str
    identity: str
    observations: Observations
    settings: EncodingSettings
    pair_bytes: int
    codebook: tuple[int, int] | None
    responses: dict[str, Array]
    pairs: Indices
    first: FirstOutputs
    built: LastBuilt

    @property
    def gives_tokens(self) -> bool:
        outputs = self.first.outputs
        return are_tokens(outputs.arrays[level_key(outputs.meta["levels"][0])])

    def _encoder(self, device: str) -> PairEncoder:
        was_tried, label = self.built.holds(self.trained, device), self.trained.label
        model = self.built.model(self.trained, device)
        encoder = PairEncoder(model, self.observations, self.settings)
        if not was_tried and _first_look(encoder, self.pairs)[1] != self.weights:
            remedy = "Score a checkpoint that is no longer being written."
            raise InputError("changed its weights meanwhile", remedy, label)
        encoder.nondeterministic = "nondeterministic" in self.first.outputs.arrays
        if not encoder.nondeterministic:
            again = partial(_outputs, encoder, self.pairs, self.pair_bytes)
            self.first.require_repeated(again, device, label)
        return encoder

    def codes(self, store: Store, pairs: Indices, device: str) -> Levels:
        """The codes of ``distinct_pairs``. Call it inside ``trained.running``."""
        load = cache(partial(self._encoder, device))
        levels = CodeCache(store, self.identity).get(pairs, load)
        assert levels is not None
        if self.observations.pixels:
            altered = partial(
                altered_codes, store, self.identity, load, next(iter(levels.values()))
            )
            levels = with_first(levels, altered=altered)
        return with_tokens(with_first(levels, responses=self.responses))

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels]]:
        (cell,) = request.cells
        with self.trained.running():
            yield cell, self.codes(request.store, request.pairs(cell), request.device)


Use = Callable[[KnownModel, str], None]
"""Does something with a model, on the device where it is built."""


@dataclass(frozen=True, eq=False)
class _Sample:
    """What the models of one command are tried on."""

    dataset: Dataset
    couples: Indices | None
    store: Store
    settings: ScoreSettings
    built: LastBuilt
    _served: dict[tuple[Pixels | None, int], tuple[Observations, str]] = field(default_factory=dict)

    def identity(self, trained: Trained) -> str:
        data, encoding = self.dataset, self.settings.encoding.flat()
        frames = None if data.frames is None else frames_digest(data)
        inputs = (data.features, frames, data.source, data.target, self.couples)
        return digest(trained.identity_with_weights, inputs, encoding)

    def _inputs(self, pixels: Pixels | None, context: int) -> tuple[Observations, str]:
        if (pixels, context) not in self._served:
            cache = self.settings.features.cache_dir
            self._served[pixels, context] = observations(self.dataset, pixels, cache, context)
        return self._served[pixels, context]

    def _earlier_identity(self, trained: Trained, model: object, inputs_hash: str) -> str | None:
        """The identity of its codes in a folder from before ``known_by``."""
        store, dataset = self.store, self.dataset
        if not (store.root / "witness").is_dir():
            return None
        parts = trained.stored_identity(store.root.parent), digest(weights_of(model)), inputs_hash
        return upgrade.codes_identity(store, parts, np.stack([dataset.source, dataset.target], 1))

    def tried(self, trained: Trained, device: str) -> Entry:
        """Load a model, check it, and take all by which it is known."""
        with trying(trained.label, "loading it"):
            model = self.built.model(trained, device)
            pixels, context = pixels_of(model.model), context_of(model.model)
        inputs, inputs_hash = self._inputs(pixels, context)
        encoder = PairEncoder(model, inputs, self.settings.encoding)
        pairs = _sample_pairs(self.dataset)
        earlier = self._earlier_identity(trained, model.model, inputs_hash)
        doing = f"encoding inputs shaped {tuple(inputs(pairs[:FINGERPRINT_PAIRS, 0]).shape)}"
        with trying(trained.label, doing), trained.running():
            first, weights = _first_look(encoder, pairs)
            with model.running():
                encoder.check(pairs)
                outputs = _outputs(encoder, pairs, bytes_a_pair(first))
                is_adopted = earlier and CodeCache(self.store, earlier).came_from(encoder)
                responses = {} if self.couples is None else encoder.responses(self.couples)
        meta: dict[str, Any] = {
            "outputs": outputs.meta,
            "pixels": pixels and vars(pixels),
            "context": context,
            "weights": weights,
            "adopted": earlier if is_adopted else None,
            "pair_bytes": bytes_a_pair(first),
            "codebook": codebook_of(first),
        }
        named = {RESPONSE + name: values for name, values in responses.items()}
        return Entry(outputs.arrays | named, meta)

    def tried_and_used(self, trained: Trained, use: Use, device: str) -> Entry:
        """``tried``, after which the model is used before another is built."""
        entry = self.tried(trained, device)
        use(self.known(trained, Tried(entry, hardware(device))), device)
        return entry

    def known(self, trained: Trained, tried: Tried) -> KnownModel:
        """The model as ``tried`` found it, which may have been on another machine."""
        arrays, meta = dict(tried.entry.arrays), tried.entry.meta
        named = [name for name in arrays if name.startswith(RESPONSE)]
        responses = {name.removeprefix(RESPONSE): arrays.pop(name) for name in named}
        pixels = Pixels(**meta["pixels"]) if meta["pixels"] else None
        inputs, inputs_hash = self._inputs(pixels, meta["context"])
        outputs = Entry(arrays, meta["outputs"])
        name = digest(ENCODING_VERSION, trained.identity, meta["weights"], inputs_hash)
        behaviour = known_by(self.store, name, outputs)
        return KnownModel(
            trained=trained,
            weights=meta["weights"],
            behaviour=behaviour,
            identity=meta["adopted"] or behaviour,
            observations=inputs,
            settings=self.settings.encoding,
            pair_bytes=meta["pair_bytes"],
            codebook=tuple(meta["codebook"]) if meta["codebook"] else None,
            responses=responses,
            pairs=_sample_pairs(self.dataset),
            first=FirstOutputs(outputs, tried.hardware),
            built=self.built,
        )


def identify(
    models: Sequence[tuple[str, Trained]],
    dataset: Dataset,
    store: Store,
    settings: ScoreSettings,
    built: LastBuilt,
    couples: Indices | None = None,
    uses: Sequence[Use] = (),
) -> list[KnownModel | LamauditError]:
    """Know each named model by its weights, and by what it gives for a sample of the data.

    Args:
        couples: The pairs on which to take their responses, if those are needed.
        uses: For each model, what to do with it while it is built. Workers then share the models.

    Returns:
        For one that cannot run, its error. For codes that are not finite, the cause of that is a
        ``FloatingPointError``.
    """
    sample = _Sample(dataset, couples, store, settings, built)
    trials = [
        Trial(name, partial(sample.identity, trained), partial(sample.tried, trained))
        for name, trained in models
    ]
    for at, use in enumerate(uses):
        trials[at] = replace(trials[at], work=partial(sample.tried_and_used, models[at][1], use))
    workers = devices(settings.execution)
    in_workers = bool(uses) and len(workers) > 1
    if in_workers:
        built.clear()
    title = f"{'Scoring' if uses else 'Trying'} models on {dataset.name}"
    outcomes = run_trials(trials, store, settings.execution, title, in_workers=in_workers)
    if len(workers) > 1 and (len(models) > 1 or workers[0] != "cpu"):
        built.clear()  # Each worker builds its own, and needs the memory.
    return [
        sample.known(trained, outcome) if isinstance(outcome, Tried) else outcome
        for (_, trained), outcome in zip(models, outcomes, strict=True)
    ]
