"""CaptainCook4D: recipe steps in seconds. A step that was skipped has the times -1."""

from __future__ import annotations

from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.tables import read_table
from lamaudit.data.annotations.published import choose, match_splits
from lamaudit.data.files import check_annotation, laid_out_as, read_json
from lamaudit.data.layout.footage import join_footage
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_FILES = (
    "annotation_json/step_annotations.json",
    "annotation_json/complete_step_annotations.json",
    "annotation_csv/step_annotations.csv",
)
_SPLITS = [
    kind + ending
    for ending in ("", "_normal")
    for kind in ("recordings", "person", "environment", "recipes")
]


def recognises(path: Path) -> bool:
    if path.is_file():
        return path.name in {Path(name).name for name in _FILES}
    return any((path / name).exists() for name in _FILES)


def _steps(path: Path) -> dict[str, list[Segment]]:
    steps: dict[str, list[Segment]] = {}
    if path.suffix == ".csv":
        check_annotation(path)
        table = read_table(path, ["recording_id", "start_time", "end_time", "description"])
        columns = table.numbers("start_time"), table.numbers("end_time"), table.texts("description")
        for name, *step in zip(table.texts("recording_id"), *columns, strict=True):
            steps.setdefault(name, []).append(Segment._make(step))
        return steps
    with laid_out_as("CaptainCook4D's step annotations", path):
        return {
            name: [
                Segment(
                    float(step["start_time"]),
                    float(step["end_time"]),
                    str(step["description"] or "").strip(),
                )
                for step in recording["steps"]
            ]
            for name, recording in read_json(path).items()
        }


def _splits(root: Path, names: list[str], settings: DataSettings, log: ReadLog) -> dict[str, str]:
    if settings.resplit or not (settings.official_split or (root / "data_splits").is_dir()):
        return {}
    kind, _, normal = choose("official_split", _SPLITS, settings, log, root).partition("_")
    path = root / "data_splits" / f"{kind}_data_split_{normal or 'combined'}.json"
    with laid_out_as("CaptainCook4D's splits", path):
        lists = {split: list(listed) for split, listed in read_json(path).items()}
    if not any(lists.values()):
        raise InputError("lists no recordings", "Choose another --official-split.", path)
    return match_splits(lists, names, settings, path)


def read(path: Path, settings: DataSettings, log: ReadLog) -> Collection:
    if path.is_file():
        root = path.parents[1] if path.parent.name.startswith("annotation_") else path.parent
    else:
        root, path = path, next(path / name for name in _FILES if (path / name).exists())
    steps = _steps(path)
    splits = _splits(root, list(steps), settings, log)
    if str(log.facts.get("official_split")).endswith("_normal"):
        log.drop("recordings outside the official split", len(steps.keys() - splits.keys()))
        steps = {name: segments for name, segments in steps.items() if name in splits}
    annotations = {
        name: Recording(segments=segments, split=splits.get(name, ""))
        for name, segments in steps.items()
    }

    def videos(name: str) -> list[str]:
        return [f"{name}_360p", f"{name}_4K", name]

    return join_footage("CaptainCook4D", annotations, videos, root, settings, log)
