"""``lamaudit report``: rebuild a report, or merge several, without training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lamaudit.api.command import command
from lamaudit.api.publish import draw
from lamaudit.bench.merge import load_shared, merge_benchmarks
from lamaudit.core.errors import InputError
from lamaudit.core.memory import collector_paused
from lamaudit.core.results import Results
from lamaudit.core.storage.files import shortest_endings
from lamaudit.core.storage.folder import MARKER, read_run_folder
from lamaudit.core.storage.results_io import REPORT_FILE, read_results
from lamaudit.report.merge import merge
from lamaudit.report.sections import experiment


def _labels(folders: Sequence[Path]) -> list[str]:
    paths = [folder.resolve() for folder in folders]
    for folder, path in zip(folders, paths, strict=True):
        if paths.count(path) > 1:
            raise InputError("is named twice", "Name each folder once.", folder)
    return shortest_endings(paths)


def _merged_kind(parts: Sequence[Results]) -> str:
    for part in parts:
        if part.kind == "seeds":
            remedy = "Join the tables, and give them to lamaudit seeds."
            raise InputError("holds a seed analysis, which cannot be merged", remedy, part.folder)
        if experiment(part.kind) != experiment(parts[0].kind):
            cause = (
                f"holds {part.kind} results, and {parts[0].folder} holds {parts[0].kind} results"
            )
            raise InputError(cause, "Merge audits, or policy studies, but not both.", part.folder)
    return "merged" if experiment(parts[0].kind) == "audit" else parts[0].kind


def _merge_into(out: Path, folders: Sequence[Path], parts: Sequence[Results]) -> Results:
    labelled = dict(zip(_labels(folders), parts, strict=True))
    is_bench = any(part.kind == "bench" for part in parts)
    merged = merge_benchmarks(labelled) if is_bench else merge(labelled, _merged_kind(parts))
    if out.resolve() in [folder.resolve() for folder in folders] or (
        (out / REPORT_FILE).exists() and "merged" not in read_results(out).provenance
    ):
        raise InputError("holds results of its own", "Give --out a new or empty folder.", out)
    with command(["report", *folders, "--out", out], out) as run:
        return run.publish(merged)


def load(folder: str | Path) -> Results:
    """The results stored in a finished run folder. Nothing is written to it."""
    path = Path(folder).expanduser()
    if shared := load_shared(path):
        return shared
    if (path / MARKER).exists() or not path.is_dir():
        read_run_folder(path)
    return read_results(path)


@collector_paused()
def report(*folders: str | Path, out: str | Path | None = None) -> Results:
    """Make a report from stored results, without any model or data.

    Args:
        folders: Finished run folders. One folder alone has its report rebuilt in place. For
            ``bench``, a ``result.json`` will do in place of its folder.
        out: The folder for a report that shows all of them. The models of folders of ``score`` are
            ranked together if their data and splits agree. Otherwise the primary verdicts are
            those of the first folder that tested each question.
    """
    paths = [Path(folder).expanduser() for folder in folders]
    if not paths:
        raise InputError("no folder was named", "Name the folder that --out named.")
    parts = list(map(load, paths))
    if out is not None:
        return _merge_into(Path(out).expanduser(), paths, parts)
    if len(paths) > 1 or not (paths[0] / REPORT_FILE).exists():
        raise InputError("merging needs a folder to write to", "Add --out DIR.")
    draw(parts[0], paths[0])
    return parts[0]
