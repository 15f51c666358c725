"""A worker's part: encode the clips that its shards lack, and store each shard as it completes."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data.dataset import Frames
from lamaudit.features.clips import Clips
from lamaudit.features.encoders.protocol import Encoder, Loaded
from lamaudit.features.feeding import Clip, feed
from lamaudit.features.shards import Shard, already_encoded, require_one_width
from lamaudit.jobs.devices import available_cpus

Features = dict[Clip, Floats]


def file_stamps(encoder: Encoder) -> str:
    """A hash that changes when one of the encoder's files is written."""
    found = [file.stat() for file in encoder.files if file.exists()]
    return digest([(status.st_size, status.st_mtime_ns) for status in found])


@lru_cache(maxsize=1)
def loaded(encoder: Encoder, stamps: str, device: str) -> Loaded:
    """The encoder, loaded once for all the jobs of a worker."""
    # A job may wait for hours, and must not store new weights' features under the old key.
    if file_stamps(encoder) != stamps:
        raise InputError("changed after extraction began", "Repeat the command.", encoder.label)
    return encoder.load(device)


def _refusal_key(shard: str) -> str:
    return f"refusals/{digest(shard)}"


def failure(store: Store, failures: Mapping[str, str]) -> LamauditError:
    """The error behind the first failed shard. Bad input comes back from a worker in the store."""
    shard, reason = next(iter(failures.items()))
    if not store.intact(key := _refusal_key(shard)):
        return LamauditError(f"extraction: {reason}")
    return InputError(**store.read(key).meta)


def spare_cores(workers: int, device: str) -> int:
    """The cores that can decode for one worker: its share, less the one that a CPU model takes."""
    share = available_cpus() // workers
    return max(0, share - 1) if device == "cpu" else max(1, share)


@dataclass(frozen=True, eq=False)
class Extraction:
    """The work of one job, which shares its machine's cores with ``workers`` in all."""

    frames: Frames
    clips: Clips
    encoder: Encoder
    stamps: str
    shards: dict[str, Shard]
    workers: int

    def __call__(
        self, store: Store, keys: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry]]:
        for key in keys:
            store.path(_refusal_key(key)).unlink(missing_ok=True)
        try:
            yield from self._entries(store, [self.shards[key] for key in keys], device)
        except InputError as error:
            refusal = Entry(
                meta={"cause": error.cause, "remedy": error.remedy, "where": error.where}
            )
            store.write(_refusal_key(next(key for key in keys if not store.has(key))), refusal)
            raise

    def _clips(self, shard: Shard) -> list[Clip]:
        return list(map(tuple, self.clips.numbers(slice(shard.start, shard.stop)).tolist()))

    def _entries(
        self, store: Store, shards: list[Shard], device: str
    ) -> Iterator[tuple[str, Entry]]:
        name = self.encoder.cached_as  # Another gap may have left some of the clips under it.
        known = {one: already_encoded(store, one, set(self._clips(one)), name) for one in shards}
        missing = {one: sorted(set(self._clips(one)) - known[one].keys()) for one in shards}
        complete = [(shard, Features()) for shard in shards if not missing[shard]]
        wanted = {shard: clips for shard, clips in missing.items() if clips}
        with closing(self._encoded(wanted, device)) as encoded:
            for shard, new in itertools.chain(complete, encoded):
                rows, clips = known.pop(shard) | new, self._clips(shard)
                require_one_width({len(row) for row in rows.values()}, self.encoder.label)
                features = np.stack([rows[clip] for clip in clips])
                yield shard.key, Entry({"clips": np.array(clips, np.int64), "features": features})

    def _encoded(
        self, wanted: Mapping[Shard, Sequence[Clip]], device: str
    ) -> Generator[tuple[Shard, Features], None, None]:
        """Each shard's wanted clips, with the cameras joined, as soon as they are all encoded."""
        if not wanted:
            return
        model, cameras = loaded(self.encoder, self.stamps, device), range(len(self.frames.cameras))
        found: dict[Shard, dict[tuple[Clip, int], Floats]] = {shard: {} for shard in wanted}
        threads = spare_cores(self.workers, device)
        with closing(feed(self.frames, wanted, model, threads)) as batches:
            for views, batch in batches:
                for (shard, clip, camera), row in zip(views, model.encode(batch), strict=True):
                    self._require_finite(row, shard, clip)
                    found[shard][clip, camera] = row
                    if len(found[shard]) == len(wanted[shard]) * len(cameras):
                        rows = found.pop(shard)
                        parts = {one: [rows[one, n] for n in cameras] for one in wanted[shard]}
                        joined = partial(np.concatenate, dtype=np.float32)
                        yield shard, dict(zip(parts, map(joined, parts.values()), strict=True))

    def _require_finite(self, row: Floats, shard: Shard, clip: Clip) -> None:
        if not row.size or not np.isfinite(row).all():
            raise InputError(
                f"{self.encoder.label} gave {'NaN or infinity' if row.size else 'nothing'}",
                "Check the encoder and its weights.",
                f"recording {shard.name}, frame {clip[-1]}",
            )
