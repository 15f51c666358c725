"""Data sets on the Hugging Face Hub."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, LamauditError, require
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import read_record, write_record
from lamaudit.core.terminal.progress import progress
from lamaudit.data.files import laid_out_as, read_json
from lamaudit.data.read_log import ReadLog, some

_PREFIX = r"(?:hf://(?:datasets/)?|https://huggingface\.co/datasets/)"
_FILE_SUFFIX = r"\.(npz|npy|safetensors|parquet|hdf5|h5|zarr|zip|csv|tsv|txt|json|mp4)$"
_LEROBOT_INFO, _LEROBOT_TAG = "meta/info.json", "v3.0"
_LISTING_FORMAT = 1


def hub_id(text: str) -> str | None:
    """The repository that a text names, unless it reads as a mistyped path."""
    found = re.fullmatch(rf"({_PREFIX})?((\w[\w.-]*)/\w[\w.-]*)/?", text)
    if found and (found[1] or not (Path(found[3]).exists() or re.search(_FILE_SUFFIX, text))):
        return found[2]
    return None


class _HubError(InputError):
    """A request failed. ``status`` is that of the Hub's answer, or None if there was none."""

    status: int | None = None
    unreachable: bool = False


@contextmanager
def _hub(repository: str) -> Iterator[Any]:
    hub = require("huggingface_hub", "encoders")
    try:
        yield hub
    except Exception as error:
        # The client's errors come from several HTTP libraries, depending on its version.
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        status = next((answer.status_code for answer in answers if answer is not None), None)
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        remedy = "Check the path or id and the network; for a private or gated set, set HF_TOKEN."
        if status == 429:
            remedy = "The Hub limits requests: wait, or set HF_TOKEN, and repeat the command."
        elif status and status >= 500:
            remedy = "The Hub is failing: repeat the command later."
        failure = _HubError(
            f"is no local path, and could not be fetched from the Hub ({reason})",
            remedy,
            repository,
        )
        kinds = type(error).__name__ + type(error.__cause__).__name__
        failure.status = status
        failure.unreachable = not status and bool(re.search("Connect|Timeout|Offline", kinds))
        raise failure from error


@dataclass(frozen=True)
class Remote:
    """All files of a data set. Without a ``repository``, they are all at hand under ``root``."""

    root: Path
    names: list[str]
    repository: str = ""
    offline: bool = False

    def fetch(self, names: Iterable[str]) -> None:
        """Bring these files into ``root``, unless they are there."""
        listed = dict.fromkeys(names) if self.repository else ()
        wanted = [name for name in listed if not (self.root / name).exists()]
        if not wanted:
            return
        if self.offline:
            cause = f"is only partly downloaded, and the Hub cannot be reached: {some(wanted)}"
            remedy = "Repeat the command with a network and without HF_HUB_OFFLINE."
            raise InputError(f"{cause} are missing", remedy, self.repository)
        where = {"repo_type": "dataset", "revision": self.root.name}
        with (
            _hub(self.repository) as hub,
            progress(f"Fetching {self.repository}", len(wanted)) as bar,
            ThreadPoolExecutor(8) as pool,
        ):
            for _ in pool.map(lambda n: hub.hf_hub_download(self.repository, n, **where), wanted):
                bar.advance(1)


def _commit(repository: str, revision: str | None) -> str:
    with _hub(repository) as hub:
        return str(hub.dataset_info(repository, revision=revision).sha)


def _listed(repository: str, commit: str, cache: Path) -> Remote:
    with _hub(repository) as hub:
        names = hub.list_repo_files(repository, repo_type="dataset", revision=commit)
    return Remote(cache / "snapshots" / commit, names, repository)


def _ask_the_hub(repository: str, revision: str | None, cache: Path) -> Remote:
    """The revision asked for. LeRobot reads the tag of its format's version, and so does this."""
    remote = _listed(repository, _commit(repository, revision), cache)
    if revision is not None or _LEROBOT_INFO not in remote.names:
        return remote
    remote.fetch([_LEROBOT_INFO])
    info = read_json(remote.root / _LEROBOT_INFO)
    declared = info.get("codebase_version") if isinstance(info, dict) else None
    for tag in dict.fromkeys((_LEROBOT_TAG, str(declared or _LEROBOT_TAG))):
        try:
            commit = _commit(repository, tag)
        except _HubError as error:
            if error.status != 404:
                raise
        else:
            return remote if commit == remote.root.name else _listed(repository, commit, cache)
    return remote


def open_snapshot(repository: str, revision: str | None, log: ReadLog) -> Remote:
    """A data set's files, in the Hub's cache, with those under ``meta`` fetched.

    The list of files is kept in the cache, so that a partial download is known as such offline.
    """
    constants = require("huggingface_hub.constants", "encoders")
    cache = Path(constants.HF_HUB_CACHE, "--".join(["datasets", *repository.split("/")]))
    listing = cache / "lamaudit" / f"{digest(revision)}.json"
    try:
        remote = _ask_the_hub(repository, revision, cache)
    except _HubError as error:
        if not error.unreachable:
            raise
        record = read_record(listing, _LISTING_FORMAT)
        if record is None and (cache / "snapshots").is_dir():
            cause = "cannot be checked against the Hub, and its download may be partial"
            remedy = f"Run once with a network, or name a whole snapshot under {cache}."
            raise InputError(cause, remedy, repository) from error
        if record is None:
            raise
        remote = Remote(cache / "snapshots" / record["commit"], record["names"], repository, True)
        if not constants.HF_HUB_OFFLINE:
            log.warn("hub-unreachable", "The Hub cannot be reached; the cached revision was used.")
    else:
        record = {"commit": remote.root.name, "names": remote.names}
        # A cache that is shared may be read-only.
        with suppress(OSError, LamauditError):
            listing.parent.mkdir(parents=True, exist_ok=True)
            write_record(listing, _LISTING_FORMAT, record)
    log.facts.update(hub_id=repository, revision=remote.root.name)
    remote.fetch(name for name in remote.names if name.startswith("meta/"))
    return remote


def _unfinished(records: Path, root: Path, folder: Path) -> list[str]:
    """The files under ``folder`` that the Hub's client set out to fetch into ``root``, in vain.

    Newer clients keep the repository's list of files among their ``records``. Older ones leave only
    a part of each file, which no longer counts once the file has arrived.
    """
    own = records / "trees" / f"{root.name}.json"
    listings = [own] if own.exists() else list(records.glob("trees/*.json"))
    if listings and (own.exists() or records.is_relative_to(root)):
        listing = max(listings, key=lambda path: path.stat().st_mtime)
        with laid_out_as("the Hub client's list of files", listing):
            listed = [root / name for name in read_json(listing)["files"]]
        return [path.name for path in listed if path.is_relative_to(folder) and not path.exists()]
    parts = [*records.glob("blobs/*.incomplete"), *records.glob("download/**/*.incomplete")]
    notes = records.glob("download/**/*.metadata") if parts else ()
    arrived = {word for note in notes for word in note.read_text().split()}
    arrived |= {blob.name for blob in records.glob("blobs/*") if parts}
    return [part.name for part in parts if arrived.isdisjoint(part.name.split("."))]


def warn_if_unfinished(folder: Path, log: ReadLog) -> None:
    """Warn if a folder is, or lies in, a download from the Hub that lacks files."""
    for root in (folder, *folder.parents):
        cached = root.parent.name == "snapshots"
        records = root.parents[1] if cached else root / ".cache" / "huggingface"
        if missing := _unfinished(records, root, folder):
            log.warn(
                "partial-download",
                f"{len(missing)} files of this download are not there ({some(missing, 3)}), so "
                "recordings may be missing. Repeat the download, unless you left them out.",
            )
