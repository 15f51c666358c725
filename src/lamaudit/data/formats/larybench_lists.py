"""LARYBench's regression lists: tables of ``src_img``, ``tgt_img`` and ``action``, a pair a row."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lamaudit.core.errors import InputError
from lamaudit.core.tables import Table, read_table
from lamaudit.data.files import check_annotation
from lamaudit.data.read_log import some

COLUMNS = ("src_img", "tgt_img", "action")

_FOLDERS = {
    **dict.fromkeys(("vlabench", "vlabench_15", "vlabench_30"), "vlabench"),
    "agibotbeta": "agibot_45",
    "robocoin": "robocoin_10",
}
_SPLIT_FOLDERS = {("calvin", "train"): "train_stride5", ("calvin", "val"): "val_stride5"}
_BESIDE = {"train": ("val",), "seen_train": ("seen_val", "unseen")}
_SPLIT = "(?P<split>seen_train|seen_val|unseen|train|val)"
_NAMES = (
    re.compile(rf"(?P<dataset>\w+)_metadata_{_SPLIT}"),
    re.compile(rf"{_SPLIT}_la_(?P<dataset>vlabench_(15|30)(?=_\d)|[a-z]+)_\d+_.+"),
)
_FRAME_NUMBER = re.compile(r"(\d{1,9})\.\w+$")
_HEAD_BYTES = 1 << 14


class Pair(NamedTuple):
    """One row. Its paths are as the list gives them, with forward slashes.

    Attributes:
        episode: The folder of its frames, less ``images``. It is the same in every list.
        start, end: The numbers in the names of its two frames.
    """

    episode: str
    start: int
    end: int
    source: str
    target: str
    action: str


@dataclass(frozen=True, eq=False)
class PairList:
    """One list. ``dataset`` and ``split`` are LARYBench's names; a renamed list has no split."""

    dataset: str
    split: str
    table: Table
    pairs: list[Pair]

    def folder(self, root: Path | None, alone: bool) -> Path:
        """The folder that its paths start from.

        Args:
            root: That folder or one above it. By default ``$DATA_DIR``, or the list's own place.
            alone: Whether no other list is read.
        """
        split_folder = _SPLIT_FOLDERS.get((self.dataset, self.split))
        parts = ["regression", _FOLDERS.get(self.dataset, self.dataset), split_folder or ""]
        here, usual = self.table.path.parent, os.environ.get("DATA_DIR")
        roots = [root] if root else [*([Path(usual)] if usual else []), here, here.parent]
        for base in (one.expanduser().absolute() for one in roots):
            places = [base.joinpath(*parts[first:]) for first in range(len(parts))]
            # CALVIN's two splits use the same file names, so neither may stand in for the other.
            if base.name == split_folder or (alone and base.name not in _SPLIT_FOLDERS.values()):
                places.append(base)
            for place in places:
                sample = self.pairs[:: len(self.pairs) // 8 + 1]
                if any(located(place, "images", pair.source).is_file() for pair in sample):
                    return place
        expected = located(Path(*parts), "images", self.pairs[0].source)
        raise InputError(
            f"lists frames that are not in {some(roots)}, such as {expected}",
            "Name the folder that holds LARYBench's `regression` with --videos, or in DATA_DIR.",
            self.table.path,
        )


def located(folder: Path, kind: str, path: str) -> Path:
    """A listed file. Some lists leave the folder ``images`` or ``actions`` out of their paths."""
    plain = folder / path
    return plain if kind in path.split("/") or plain.exists() else folder / kind / path


def is_list(path: Path) -> bool:
    """Whether a file is a table with a column of source images."""
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES).replace(b"\0", b"")
    return re.search(rb"(?i)src\W*_?img", head) is not None


def _named(path: Path) -> re.Match[str] | None:
    return next(filter(None, (name.fullmatch(path.stem) for name in _NAMES)), None)


def lists_in(folder: Path) -> list[Path]:
    """The lists under LARYBench's own names in a folder, or in a checkout's ``data``."""
    found = [*folder.glob("*_metadata_*.csv"), *folder.glob("data/*_metadata_*.csv")]
    return sorted(path for path in found if _named(path) and is_list(path))


def list_paths(path: Path) -> list[Path]:
    """The lists that a path stands for. A training list brings the held-out ones beside it."""
    if path.is_dir():
        found = lists_in(path)
        if len({one.stem.partition("_metadata_")[0] for one in found}) == 1:
            return sorted(found, key=lambda one: ("train" not in one.stem, one.stem))
        raise InputError(
            f"holds the lists of several data sets: {some((one.name for one in found), 20)}",
            "Name one list. A training list brings its held-out lists along.",
            path,
        )
    if not (name := _named(path)):
        return [path]
    before, after = path.stem[: name.start("split")], path.stem[name.end("split") :]
    others = [path.with_stem(before + split + after) for split in _BESIDE.get(name["split"], ())]
    return [path, *(other for other in others if other.exists())]


def _pair(source: str, target: str, action: str) -> Pair | str:
    """The pair, or what is wrong with it."""
    (folder, _, first), (other, _, second) = source.rpartition("/"), target.rpartition("/")
    if not action.lower().endswith(".npy"):
        return f"the action {action!r} is no .npy file"
    start, end = _FRAME_NUMBER.search(first), _FRAME_NUMBER.search(second)
    if not (start and end):
        return f"the name of {target if start else source!r} does not end in a frame number"
    if folder != other or int(end[1]) <= int(start[1]):
        return f"{target!r} is not a later frame in the folder of {source!r}"
    episode = "/".join(part for part in folder.split("/") if part not in ("images", "", "."))
    return Pair(episode or "images", int(start[1]), int(end[1]), source, target, action)


def read_list(path: Path) -> PairList:
    """One list. No file that it names is opened."""
    check_annotation(path)
    table, name = read_table(path, COLUMNS), _named(path)
    dataset, split = (name["dataset"], name["split"]) if name else (path.stem, "")
    within = _SPLIT_FOLDERS.get((dataset, split))
    pairs = []
    for row, cells in enumerate(zip(*map(table.texts, COLUMNS), strict=True)):
        pair = _pair(*(cell.replace("\\", "/") for cell in cells))
        if isinstance(pair, str):
            remedy = (
                "Only LARYBench's regression lists are read: each row has two numbered frames of "
                "one episode, and the file of the actions between them."
            )
            raise InputError(pair, remedy, table.where(row))
        pairs.append(pair._replace(episode=f"{within}/{pair.episode}") if within else pair)
    return PairList(dataset, split, table, pairs)
