"""RLDS, the format of Open X-Embodiment: one TFRecord an episode, described by features.json.

It is read without TensorFlow, and some shards are enough. Recordings are named SPLIT-SHARD-NUMBER,
and identical episodes form a group. Cameras must be TFDS ``Image`` features.
"""

from __future__ import annotations

import hashlib
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.containers.tfrecord import feature_values, read_example, skim_examples
from lamaudit.data.dataset import Image
from lamaudit.data.files import decoding, each_readable, laid_out_as, read_json
from lamaudit.data.layout.columns import choose_columns, read_episode
from lamaudit.data.layout.description import Layout
from lamaudit.data.media.images import decode_image
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, unreadable
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import known_split

_LAST_BYTES = 1024
_SHARD = re.compile(r".*-(?P<split>\w+)\.tfrecord-(?P<shard>\d+)-of-(?P<shards>\d+)")


def recognises(path: Path) -> bool:
    return (path / "features.json").exists() and (path / "dataset_info.json").exists()


def _leaves(node: dict[str, Any], key: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The key, kind and description of each image and tensor."""
    if "sequence" in node:
        yield from _leaves(node["sequence"]["feature"], key)
    for name, inner in node.get("featuresDict", {}).get("features", {}).items():
        yield from _leaves(inner, f"{key}/{name}".lstrip("/"))
    yield from ((key, kind, node[kind]) for kind in ("image", "tensor") if kind in node)


def _width(tensor: dict[str, Any]) -> int:
    return math.prod(int(size) for size in tensor.get("shape", {}).get("dimensions", ()))


@dataclass(frozen=True)
class _RecordTrack:
    path: Path
    offset: int
    key: str
    length: int
    content: str

    def fingerprint(self) -> str:
        return self.content

    def file_states(self, numbers: Sequence[int]) -> object:
        return self.content

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        return self.content

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        images = feature_values(read_example(self.path, self.offset)[f"steps/{self.key}"])
        for number in numbers:
            yield decode_image(bytes(images[number]), f"{self.path}, {self.key}, step {number}")


def _blank(images: list[memoryview], where: str) -> bool:
    if not images or any(image != images[0] for image in images):
        return not images
    return not decode_image(bytes(images[0]), where).any()


def _group(layout: Layout, example: dict[str, memoryview]) -> str:
    """A hash in which the copies of an episode agree: its numbers, and how each camera ends."""
    films = [example[f"steps/{name}"] for name in layout.camera]
    numbers = [bytes(example[f"steps/{name}"]) for name in layout.observation + layout.action]
    return digest([(len(film), bytes(film[-_LAST_BYTES:])) for film in films], numbers)


def _episode(
    place: tuple[Path, int],
    split: str,
    group: str,
    layout: Layout,
    tensors: dict[str, Any],
    log: ReadLog,
) -> Recording:
    example, where = read_example(*place), f"{place[0]}, byte {place[1]}"

    def values(name: str) -> Any:
        if f"steps/{name}" not in example:
            raise unreadable(f"has no steps/{name}", where)
        return feature_values(example[f"steps/{name}"])

    def column(name: str) -> Array:
        tensor, stored = tensors[name], values(name)
        if isinstance(stored, list):
            inflate = zlib.decompress if tensor.get("encoding") == "zlib" else bytes
            stored = np.frombuffer(b"".join(map(inflate, stored)), tensor["dtype"])
        return np.reshape(stored, (-1, _width(tensor)))

    with decoding("RLDS", where):
        tracks = []
        for name in layout.camera:
            images = values(name)
            # Bridge fills in a camera that an episode lacks, and its has_image flags are not to
            # be trusted.
            if _blank(images, where):
                log.count("episodes_with_a_blank_camera")
                return Recording(length=0)
            content = hashlib.sha256(b"".join(images)).hexdigest()[:24]
            tracks.append(_RecordTrack(*place, name, len(images), content))
        return replace(read_episode(layout, column, tracks, where, log), split=split, group=group)


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    described = root / "features.json"
    with laid_out_as("the features of an RLDS set", described):
        steps = read_json(described)["featuresDict"]["features"]["steps"]
        leaves = sorted(_leaves(steps, ""), key=lambda leaf: natural(leaf[0]))
        tensors = {
            key: about
            for key, kind, about in leaves
            if kind == "tensor" and about["dtype"] != "string" and _width(about) > 0
        }
    cameras = [key for key, kind, _ in leaves if kind == "image"]
    layout = choose_columns(cameras, list(tensors), settings, log, root, Layout())
    shards = {
        path: found for path in sorted(root.iterdir()) if (found := _SHARD.fullmatch(path.name))
    }
    if not shards:
        raise InputError("has no .tfrecord shards", "Download at least one of them.", root)
    declared = {found["split"]: int(found["shards"]) for found in shards.values()}
    if absent := sum(declared.values()) - len(shards):
        log.drop("shards that are not there", absent)
        log.warn("missing-shards", f"{absent} of {absent + len(shards)} shards are not there.")
    recordings, places = {}, {}
    skim = partial(skim_examples, summary=partial(_group, layout))
    listed = tracked("Listing episodes", shards, len(shards))
    for path, groups in each_readable(listed, skim, settings.skip_unreadable, log):
        found = shards[path]
        split = known_split(found["split"])
        for number, (offset, group) in enumerate(groups.items()):
            name = f"{found['split']}-{found['shard']}-{number:04d}"
            recordings[name] = partial(_episode, (path, offset), split, group, layout, tensors, log)
            places[name] = split, group
    widths = {key: _width(tensor) for key, tensor in tensors.items()}
    return Collection("RLDS", recordings, layout, layout.action_names(widths), places=places)
