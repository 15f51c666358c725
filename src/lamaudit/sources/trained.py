"""Route 1: trained models are scored as they are."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Evaluation
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.results import Results
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.run import Job
from lamaudit.jobs.settings import devices
from lamaudit.models.observations import Observations, observations
from lamaudit.models.protocol import pixels_of
from lamaudit.models.stored_codes import agree
from lamaudit.sources.encoding import (
    ENCODING_VERSION,
    WITNESS_PAIRS,
    CodeCache,
    Encoder,
    entry_levels,
    weights_of,
)
from lamaudit.sources.given import audit_given, given_task, joined
from lamaudit.sources.scoring import announce, cell_scores, own_evaluation
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained_loading import Trained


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


def _witnessed(label: str, identity: str, encoder: Encoder, at: Prepared, store: Store) -> str:
    """The hash, made to change with the codes too: a function's weights can be anywhere."""
    chosen = np.linspace(0, len(at.dataset.source) - 1, WITNESS_PAIRS).astype(int)
    pairs = np.stack([at.dataset.source[chosen], at.dataset.target[chosen]], axis=1)
    shape = tuple(encoder.observations(pairs[:, 0]).shape)
    try:
        with trying(label, f"encoding inputs shaped {shape}"):
            entry = encoder.entry(pairs)
    except InputError as error:
        if isinstance(error.__cause__, FloatingPointError):
            return identity  # Its job fails, and other checkpoints go on.
        raise
    key = f"witness/{digest(identity, pairs)}"
    if not (store.intact(key) and agree(entry_levels(store.read(key)), entry_levels(entry))):
        store.write(key, entry)
    return digest(identity, store.read(key).arrays)


@dataclass(frozen=True, eq=False)
class _Scoring:
    trained: Trained
    weights: str
    identity: str
    observations: Observations
    batch: int | None
    evaluation: Evaluation

    def __call__(
        self, store: Store, missing: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry]]:
        def load() -> Encoder:
            model, where = self.trained.load(device)
            if digest(weights_of(model)) != self.weights:
                remedy = "Score a checkpoint that is no longer being written."
                raise InputError("changed its weights meanwhile", remedy, self.trained.label)
            return Encoder(model, self.observations, where, self.batch)

        exam = self.evaluation.exam(0, self.evaluation.prepared.pairings.rule)
        levels = CodeCache(store, self.identity).get(exam.pairs, load)
        assert levels is not None
        yield missing[0], cell_scores(exam, levels)


def trial_device(settings: ScoreSettings) -> str:
    """Where the calling process tries a model. A cluster's login node has no GPU."""
    return devices(settings)[0] if settings.executor == "local" else "cpu"


def audit_trained(
    prepared: Prepared,
    models: Sequence[Trained],
    family: str,
    settings: ScoreSettings,
    store: Store,
    variant: str = "",
) -> Results:
    """Try each model on a few pairs, then encode what is missing, score it, and conclude."""
    evaluation, tasks, jobs = own_evaluation(prepared, settings), [], []
    for trained in models:
        with trying(trained.label, "loading it"), confined_to(device := trial_device(settings)):
            model, where = trained.load(device)
            pixels = pixels_of(model)
        inputs, inputs_hash = observations(prepared.dataset, pixels, settings.cache_dir)
        encoder = Encoder(model, inputs, where, settings.encode_batch)
        weights = digest(weights_of(model))
        identity = digest(ENCODING_VERSION, trained.identity, weights, inputs_hash)
        with confined_to(device):
            identity = _witnessed(trained.label, identity, encoder, prepared, store)
        task = given_task(family, joined(trained.variant, variant), identity, evaluation)
        work = _Scoring(trained, weights, identity, inputs, settings.encode_batch, evaluation)
        tasks.append(task)
        jobs.append(Job((task.store_key,), task.label, work))
        del model, encoder
    announce(tasks, "model", evaluation, store)
    return audit_given(tasks, jobs, evaluation, settings.questions, store, settings, variant)
