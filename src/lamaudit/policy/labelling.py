"""Labelling a task's demonstrations with the codes of the user's trained models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.file_rows import FileRows
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.data.dataset import Dataset, Image
from lamaudit.features.extract import with_features
from lamaudit.measures.fitting.ridge import principal_axes
from lamaudit.policy.demonstrations import Demonstrations, transitions
from lamaudit.policy.study import Study
from lamaudit.sources.trained.declared import all_take_frames
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.sources.trained.trial import KnownModel, identify

WIDEST_TARGET = 64
_SDS_IN_RANGE = 4


@dataclass(frozen=True, eq=False)
class _StoredFrames:
    """The ``Frames`` of demonstrations, read from their entry of the store."""

    images: FileRows
    edges: Indices
    views: tuple[int, ...]
    contents: tuple[str, ...]

    @property
    def cameras(self) -> tuple[str, ...]:
        return tuple(map(str, self.views))

    def length(self, recording: int) -> int:
        return int(self.edges[recording + 1] - self.edges[recording])

    def fingerprint(self, recording: int) -> str:
        return digest(self.contents[recording], self.views)

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        frames = self.images[self.edges[recording] + np.array(numbers, np.int64)]
        return (tuple(frame[view] for view in self.views) for frame in frames)


def _with_frames(study: Study, store: Store, task: str) -> Dataset:
    """The transitions of the demonstrations that a task's policies learn from."""
    settings, key = study.settings, study.demonstrations_key(task)
    stored = store.read(key, mapped=True).arrays
    data, images = Demonstrations(**stored).first(settings.cloning.demos), stored["images"]
    if (last := max(settings.labelling.camera)) >= data.cameras:
        cause = f"has the cameras 0 to {data.cameras - 1}, and no camera {last}"
        raise InputError(cause, "Change --camera.", task)
    assert isinstance(images, np.memmap)
    edges = np.cumsum([0, *data.lengths])
    frames = _StoredFrames(
        FileRows.in_file(store.path(key), images.offset, images.shape, images.dtype),
        edges,
        settings.labelling.camera,
        tuple(map(digest, np.split(data.images, edges[1:-1]))),
    )
    return replace(
        transitions(task, data, ["train"] * settings.cloning.demos, settings.pretraining.gap),
        frames=frames,
    )


def cloning_targets(codes: Floats) -> Floats:
    """(N, width) codes as a policy learns them: along their leading principal axes, in -1..1.

    One factor scales all axes, so that each keeps the weight that the model gave it.
    """
    centred = codes - codes.mean(axis=0)
    if not np.ptp(codes, axis=0).any():
        return np.zeros((len(codes), 1), np.float32)
    along = centred @ principal_axes(centred)[1][:, :WIDEST_TARGET]
    return np.asarray((along / (_SDS_IN_RANGE * along[:, 0].std())).clip(-1, 1), np.float32)


def _label(encoding: KnownModel, pairs: Indices, store: Store, device: str) -> Entry:
    with encoding.trained.running():
        first_level = next(iter(encoding.codes(store, pairs, device).values()))
    return Entry({"targets": cloning_targets(first_level.flat(pairs[:, 0], pairs[:, 1]))})


def try_models(
    study: Study, models: Mapping[str, Trained], store: Store
) -> tuple[dict[tuple[str, str], tuple[str, partial[Entry]]], dict[str, str]]:
    """Try each model on a few pairs of each task. One that cannot run fails alone, unless all do.

    Returns:
        For each model and task, the identity of its codes and the step that makes them; and the
        reason for each model that failed.
    """
    settings = study.settings.as_for_score()
    by_name = {name: [one] for name, one in models.items()}
    built = LastBuilt()
    on_frames = all_take_frames(by_name, settings, built)
    ready: dict[tuple[str, str], tuple[str, partial[Entry]]] = {}
    errors: dict[str, LamauditError] = {}
    for task in study.tasks:
        dataset = _with_frames(study, store, task)
        if not on_frames:
            (dataset,) = with_features(dataset, settings.features, settings.execution)
        pairs = np.stack([dataset.source, dataset.target], axis=1)
        outcomes = identify(list(models.items()), dataset, store, settings, built)
        for name, known in zip(models, outcomes, strict=True):
            if isinstance(known, KnownModel):
                identity = digest(known.identity, pairs, *["tokens"] * known.gives_tokens)
                ready[name, task] = identity, partial(_label, known, pairs)
            else:
                errors[name] = known
    if not ready:
        raise next(iter(errors.values()))
    return ready, {name: error_text(error) for name, error in errors.items()}
