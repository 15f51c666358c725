"""The results of several runs of ``bench`` in one ranking."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lamaudit.bench.ranking import KIND, as_results, own_results
from lamaudit.bench.result import RESULT_FILE, read_result
from lamaudit.core.errors import InputError
from lamaudit.core.results import Results
from lamaudit.core.storage.results_io import REPORT_FILE


def load_shared(path: Path) -> Results | None:
    """The results of a ``result.json`` that came without its run folder; None for anything else."""
    if path.is_dir() and not (path / REPORT_FILE).exists():
        path = path / RESULT_FILE
    if not path.is_file() or path.suffix.lower() != ".json":
        return None
    return replace(as_results([read_result(path)], {}), folder=path)


def merge_benchmarks(parts: Mapping[str, Results]) -> Results:
    """The models of all parts, which are named by their folders. A name in two gets the folder's.

    Raises:
        InputError: A part is of another command, or of another suite.
    """
    first = next(part for part in parts.values() if part.kind == KIND)
    suite = first.datasets[0]["name"]
    for part in parts.values():
        if (other := part.datasets[0]["name"] if part.kind == KIND else part.kind) != suite:
            cause = f"holds results of {other}, and {first.folder} holds results of {suite}"
            raise InputError(cause, "Only results of one suite can be ranked.", part.folder)
    found = [(label, one) for label, part in parts.items() for one in own_results(part)]
    names = [one.model for _, one in found]
    own = [
        one.model_copy(update={"model": f"{one.model} ({label})"})
        if names.count(one.model) > 1
        else one
        for label, one in found
    ]
    pictures = max((part.datasets[0]["pictures"] for part in parts.values()), key=len)
    failures = {
        f"{name} ({label})": reason
        for label, part in parts.items()
        for name, reason in part.failures.items()
    }
    sources = [{"folder": label, "provenance": part.provenance} for label, part in parts.items()]
    return replace(as_results(own, pictures, failures), provenance={"merged": sources})
