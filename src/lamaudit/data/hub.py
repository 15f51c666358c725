"""Data sets on the Hugging Face Hub."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require
from lamaudit.core.progress import progress
from lamaudit.data.files import relative_files

_PREFIX = r"(?:hf://(?:datasets/)?|https://huggingface\.co/datasets/)"
_FILE_SUFFIX = r"\.(npz|npy|safetensors|parquet|hdf5|h5|zarr|zip|csv|tsv|txt|json|mp4)$"


def hub_id(text: str) -> str | None:
    """The repository that a text names, unless it reads as a mistyped path."""
    found = re.fullmatch(rf"({_PREFIX})?((\w[\w.-]*)/\w[\w.-]*)/?", text)
    if found and (found[1] or not (Path(found[3]).exists() or re.search(_FILE_SUFFIX, text))):
        return found[2]
    return None


@contextmanager
def _hub(repository: str) -> Iterator[Any]:
    hub = require("huggingface_hub", "encoders")
    try:
        yield hub
    except Exception as error:
        # The client's errors come from several HTTP libraries, depending on its version.
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(
            f"is no local path, and could not be fetched from the Hub ({reason})",
            "Check the path or id and the network; for a private or gated set, set HF_TOKEN.",
            repository,
        ) from error


@dataclass(frozen=True)
class Remote:
    """A data set's files. Without a ``repository``, they are all at hand."""

    names: list[str]
    repository: str = ""
    commit: str = ""

    def fetch(self, names: Iterable[str]) -> None:
        """Bring these files into the snapshot's folder, unless they are there."""
        wanted = list(dict.fromkeys(names))
        if not self.repository or not wanted:
            return
        where = {"repo_type": "dataset", "revision": self.commit}
        with (
            _hub(self.repository) as hub,
            progress(f"Fetching {self.repository}", len(wanted)) as bar,
            ThreadPoolExecutor(8) as pool,
        ):
            for _ in pool.map(lambda n: hub.hf_hub_download(self.repository, n, **where), wanted):
                bar.advance(1)


def open_snapshot(repository: str, revision: str | None) -> tuple[Path, Remote]:
    """The snapshot's folder in the Hub's cache, with ``meta`` fetched, and its list of files."""
    with _hub(repository) as hub:
        where = {"repo_type": "dataset", "revision": revision}
        root = Path(hub.snapshot_download(repository, allow_patterns="meta/*", **where))
        try:
            names = hub.list_repo_files(repository, repo_type="dataset", revision=root.name)
        except Exception:
            # Offline, the cached files are all there is.
            if not root.is_dir():
                raise
            return root, Remote(relative_files(root))
    return root, Remote(names, repository, root.name)
