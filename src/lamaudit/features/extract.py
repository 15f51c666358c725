"""Frozen features for a data set, from the cache where it has them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.notices import Notice
from lamaudit.core.settings import flag
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import say
from lamaudit.data.dataset import Dataset
from lamaudit.data.media.frames import with_notes
from lamaudit.data.notes import Notes
from lamaudit.features.cache import cache_folder
from lamaudit.features.clips import Clips
from lamaudit.features.encoders.choose import choose_encoders
from lamaudit.features.encoders.own import EncoderTrial
from lamaudit.features.encoders.pixels import PixelEncoder
from lamaudit.features.encoders.protocol import Encoder
from lamaudit.features.encoding import Extraction, failure, file_stamps, loaded, spare_cores
from lamaudit.features.settings import EncoderSettings
from lamaudit.features.shards import Shard, assemble, plan_shards
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings, devices

# Enough jobs to keep workers evenly busy, and few enough that each is worth a task on a cluster.
_JOBS = 64
_MOST_STATES_IN_A_JOB = 8192
_TRIAL_RECORDINGS = _TRIAL_FRAMES = 4


def unused_flags(settings: EncoderSettings, encoders: Sequence[Encoder]) -> list[Notice]:
    """A warning, also printed, for the flags that none of these encoders reads."""
    is_read = {
        "clip_length": any(one.clip_length == settings.clip_length for one in encoders),
        "clip_stride": any(one.clip_length > 1 for one in encoders),
        "pooling": any(hasattr(one, "pooling") for one in encoders),
        "encoder_precision": any(hasattr(one, "precision") for one in encoders),
    }
    unused = [
        name
        for name, read in is_read.items()
        if not read and getattr(settings, name) != EncoderSettings.model_fields[name].default
    ]
    if not unused:
        return []
    labels = " or ".join(one.label for one in encoders)
    reason = f"{labels} does not" if encoders else "the data comes with its features"
    flags = ", ".join(map(flag, unused))
    message = f"{flags} had no effect: only a frozen encoder reads such flags, and {reason}."
    if {"clip_length", "clip_stride"} & set(unused):
        message += " A model of your own asks for earlier frames with its attribute `context`."
    say(f"Warning: {message}")
    return [Notice("unused-settings", message)]


def _job_count(execution: ExecutionSettings) -> int:
    """One long job a worker where cores are left to decode for it, since each job starts cold."""
    if execution.executor != "local" or execution.shard is not None:
        return _JOBS  # Every machine must list the same jobs.
    workers = devices(execution)
    return len(workers) if spare_cores(len(workers), workers[0]) else _JOBS


def _grouped(shards: Sequence[Shard], jobs: int) -> Iterator[dict[str, Shard]]:
    distinct = {shard.key: shard for shard in shards}
    enough = min(_MOST_STATES_IN_A_JOB, -(-shards[-1].stop // jobs))
    group, states = {}, 0
    for key, shard in distinct.items():
        group[key] = shard
        states += shard.stop - shard.start
        if states >= enough:
            yield group
            group, states = {}, 0
    if group:
        yield group


def _label(shards: Sequence[Shard]) -> str:
    first, last = shards[0].name, shards[-1].name
    return f"recording {first}" if first == last else f"recordings {first} to {last}"


def _encoded(
    dataset: Dataset,
    encoder: Encoder,
    stamps: str,
    stride: int,
    store: Store,
    execution: ExecutionSettings,
) -> Dataset:
    assert dataset.frames is not None
    clips = Clips.of(dataset, encoder.clip_length, stride)
    hashed = dataset
    if dataset.sample is None and not isinstance(encoder, PixelEncoder):
        # Recordings that are hashed whole share costly features with other gaps and commands.
        hashed = replace(dataset, frames=with_notes(dataset.frames, Notes()))
    shards = plan_shards(hashed, clips, encoder.cached_as)
    cached = all(store.has(shard.key) for shard in shards)  # Finding the devices imports torch.
    workers = 1 if cached else len(devices(execution))
    jobs = [
        Job(
            tuple(group),
            _label(list(group.values())),
            Extraction(dataset.frames, clips, encoder, stamps, group, workers),
            cost=sum(shard.stop - shard.start for shard in group.values()),
        )
        for group in _grouped(shards, _JOBS if cached else _job_count(execution))
    ]
    title = f"Encoding {dataset.name} with {encoder.label}"
    try:
        failures = run_jobs(jobs, store, execution, title, prerequisite=True, fail_fast=True)
    finally:
        loaded.cache_clear()
    if failures:
        raise failure(store, failures)
    return replace(
        dataset.with_warnings(*clips.notices(encoder.label)),
        features=assemble(store, shards, encoder.label),
        encoder=encoder.label,
        facts={**dataset.facts, **clips.facts(), "encoder identity": encoder.identity},
    )


def _trial(dataset: Dataset, execution: ExecutionSettings) -> EncoderTrial:
    def frames() -> Array:
        assert dataset.frames is not None
        found, recordings = [], np.unique(dataset.state_recording)
        for recording in recordings[:: -(-len(recordings) // _TRIAL_RECORDINGS)].tolist():
            numbers = np.unique(dataset.state_frame[dataset.state_recording == recording])
            spread = numbers[:: -(-len(numbers) // _TRIAL_FRAMES)].tolist()
            found += [views[0] for views in dataset.frames.read(recording, spread)]
        return np.stack([frame for frame in found if frame.shape == found[0].shape])

    return EncoderTrial(frames, execution)


def with_features(
    dataset: Dataset, settings: EncoderSettings, execution: ExecutionSettings
) -> list[Dataset]:
    """The data set once for each encoder, with ``features`` and ``encoder`` filled in.

    A data set that already has features comes back alone. Several cameras are encoded one by one,
    and their features joined.
    """
    if dataset.features is not None:
        if unused := unused_flags(settings, []):
            dataset = dataset.with_warnings(*unused)
        if not settings.encoder:
            return [dataset]
        message = f"{dataset.name} comes with its features, so --encoder does not apply to it."
        return [dataset.with_warnings(Notice("encoder-unused", message))]
    cache = cache_folder(settings.cache_dir)
    encoders = choose_encoders(settings, cache, _trial(dataset, execution))
    if not settings.encoder:
        say(f"Encoder: {encoders[0].label} (the default; choose another with --encoder).")
    dataset = dataset.with_warnings(*unused_flags(settings, encoders))
    store = Store(cache / "features")
    stamped = {encoder: file_stamps(encoder) for encoder in encoders}
    return [
        _encoded(dataset, encoder, stamps, settings.clip_stride, store, execution)
        for encoder, stamps in stamped.items()
    ]
