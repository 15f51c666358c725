"""What releases 0.1.0 and 0.2.0 stored, translated as it is read.

No other module knows of an earlier release. Nothing here writes.
"""

from __future__ import annotations

import ast
import pickle
import re
import struct
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.core.results import Row, variant_parts
from lamaudit.core.storage.files import read_bytes, read_record
from lamaudit.core.storage.store import Store

# Settings

_ONCE_ACCEPTED = (
    {"seeds", "realisations", "action_margin", "succession_margin"},  # by score
    {"device", "gpus"},  # by collect
    {"pictures"},  # by plan
)


def _policy_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """A policy study had its ``keep_epoch`` under ``checkpoint``, and the latter as ``weights``."""
    if "keep_epoch" in values or values.get("checkpoint") not in ("last", "best-rollouts"):
        return dict(values)
    names = {"checkpoint": "keep_epoch", "weights": "checkpoint"}
    return {names.get(name, name): value for name, value in values.items()}


def stored_settings(values: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The settings of a ``config.toml`` or a plan, without those that had no effect there.

    A stored file lists every setting, so it has the whole of such a set, where a typed one has not.

    Args:
        known: The settings that the command has now.
    """
    if "keep_epoch" in known:
        values = _policy_settings(values)
    unknown = values.keys() - set(known)
    dropped = {name for names in _ONCE_ACCEPTED if names <= unknown for name in names}
    return {name: value for name, value in values.items() if name not in dropped}


# Keys of stored cells

_BEFORE_IT_EXISTED = {
    "covariance_weight": 0,
    "precision": "float32",
    "fit": "stretch",
    "context": 0,
    "frame_stack": 1,
    "backbone_transfer": "partial",
    "code_map": "linear",
}
_NAMES_IN_KEYS = {"keep_epoch": "checkpoint"}


def for_key(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they enter a key. One that acts as lamaudit did without it is left out."""
    return {
        _NAMES_IN_KEYS.get(name, name): value
        for name, value in values.items()
        if name not in _BEFORE_IT_EXISTED or value != _BEFORE_IT_EXISTED[name]
    }


# Run folders


def _provenance(folder: Path) -> dict[str, Any]:
    return dict((read_record(folder / "report.json", sys.maxsize) or {}).get("provenance", {}))


def _command_in(provenance: Mapping[str, Any]) -> str | None:
    name = next(iter(str(provenance.get("command", "")).split()[1:]), None)
    return "plan" if name == "collect" else name


def folder_record(folder: Path) -> dict[str, Any]:
    """The ``FolderRecord`` of a folder that has none: what its other files say."""
    # Looked at first, since another shard may write its record, and then weights, meanwhile.
    is_trained = any((folder / "store" / part).is_dir() for part in ("weights", "pretrained"))
    has_policies = any((folder / "store" / part).is_dir() for part in ("pretrained", "policy"))
    seeds = read_record(folder / "store/.seeds.json", 1) or {}
    weight = read_record(folder / "store/covariance_weight.json", 1) or {}
    provenance, has_plan = _provenance(folder), (folder / "plan.json").is_file()
    # 0.1.0 let several commands share a folder, and had no covariance penalty.
    commands = (_command_in(provenance), seeds.get("command"), "plan" if has_plan else None)
    return {
        "commands": list(dict.fromkeys(filter(None, commands))),
        "planned_seeds": seeds.get("planned", provenance.get("planned_seeds")),
        "covariance_weight": weight.get("weight", 0.0 if is_trained else None),
        "has_former_defaults": has_policies,
    }


def policy_defaults(benchmark: str) -> dict[str, Any]:
    """The defaults of ``policy`` in both releases, where they differ from today's."""
    former = {name: _BEFORE_IT_EXISTED[name] for name in ("backbone_transfer", "code_map")}
    return former | ({"keep_epoch": "best-rollouts"} if benchmark.startswith("libero-") else {})


def score_settings(folder: Path) -> dict[str, Any] | None:
    """The settings of a folder's last ``score``. An unfinished one of 0.1.0 had a gap of 1 s."""
    marker = read_record(folder / ".lamaudit.json", 1)
    is_first = marker is not None and "revision" not in marker and (folder / "store/codes").is_dir()
    stored: dict[str, Any] | None = _provenance(folder).get("settings")
    return stored or ({"gap_seconds": 1.0} if is_first else None)


def made_without_sample(folder: Path) -> bool:
    """Whether a folder's ``score`` or plan read all the data, as both releases always did."""
    stored = (read_record(folder / "plan.json", sys.maxsize) or {}).get("settings")
    stored = stored or score_settings(folder)
    return stored is not None and not stored.get("sample")


def revision_without_marker(folder: Path) -> int | None:
    """The revision of an earlier release's folder that was copied without its hidden files."""
    made = (read_record(folder / "plan.json", sys.maxsize) or {}).get("made")
    versions = made or _provenance(folder).get("versions", {})
    return 2 if versions.get("lamaudit") in ("0.1.0", "0.2.0") else None


def copies_left_alone(folder: Path) -> float | None:
    """In a folder that an earlier release began, the share of near-copies that changed no split."""
    marker = read_record(folder / ".lamaudit.json", 1)
    return 0.05 if marker is not None and marker.get("revision", 1) < 3 else None


# Reports

_TWO_INTERVALS = (
    "A verdict needed both a t interval over seeds and an interval over {} to agree. The first is "
    "shown, or with one seed the second."
)


def _add_interval(finding: dict[str, Any], kind: str) -> None:
    """Release 0.1.0 stored two intervals, over seeds and over recordings, and no joint one."""
    details = finding["details"]
    finding["interval"] = finding["seed_interval"] or finding["recording_interval"]
    if finding["seed_interval"] and kind != "seeds":
        sampled = "initial states" if "episode_interval" in details else "test recordings"
        details["interval_rule"] = _TWO_INTERVALS.format(sampled)
    for task in (details, details.get("direction", {})):
        for statistic in task.get("statistics", {}).values():
            statistic["interval"] = statistic["recording_interval"]


def _add_headline(finding: dict[str, Any]) -> None:
    """Both releases stored the summary alone. Their wording is final, so it can be split."""
    finding["headline"], *rest = re.split(r"(?<=[.?]) (?=[A-Z])", finding["summary"])
    beaten = [one for one in rest if one.startswith("The model does no better than")]
    if beaten and finding["verdict"] != "no":
        finding["details"]["caution"] = beaten[0]


def _rename_policy_fields(finding: dict[str, Any], seeds: int | None) -> None:
    """A policy's finding had its own names for its seeds' values and its second interval."""
    details = finding["details"]
    values = details.pop("values")
    # The list does not say which seeds it holds, unless it holds them all.
    prefix = "" if len(values) == seeds else "finished "
    details["by_seed"] = {f"{prefix}{place}": value for place, value in enumerate(values)}
    if "episode_interval" in details:
        finding["recording_interval"] = details.pop("episode_interval")
        details["resampled"] = "initial states"


def _key_of(model: Mapping[str, Any], data: str, findings: Sequence[Any]) -> dict[str, str]:
    """The key columns of a compared model, which format 1 knew by its name and its data's."""
    for found in findings:
        parts = variant_parts(found.get("variant", ""))
        name = "/".join(filter(None, (found.get("family"), parts.get("checkpoint"))))
        on = " with ".join(filter(None, (found.get("dataset"), found.get("encoder"))))
        on += f", gap={parts['gap']}" if "gap" in parts else ""
        is_named = name in (model["name"], f"{model['family']}/{model['name']}")
        if is_named and "level" in found and (data == on or data.startswith(f"{on} (")):
            return {**{name: found[name] for name in found if name in Row._fields}, "measure": ""}
    return {}


def _add_to_comparison(comparison: dict[str, Any], findings: Sequence[Any]) -> None:
    """Format 1 set no model against a constant, and corrected for their number (Bonferroni)."""
    models, best_copies = comparison["models"], comparison.pop("best_copies")
    differences = sum(model["difference"] is not None for model in models)
    comparison |= {"beside": None, "constant": None, "confidence": 1 - 0.01 / max(differences, 1)}
    comparison["note"] = ""
    comparison["why_none"] = "not-measured" if comparison["best"] is None else None
    for model in models:
        copies = model["standing"] == "best" and best_copies
        model |= {"beside": None, "leakage": "yes" * copies, "warnings": []}
        model["key"] = _key_of(model, comparison["data"], findings)


def upgrade_report(report: dict[str, Any]) -> None:
    """Add, in place, what the findings and the comparison of a parsed ``report.json`` lack."""
    if report["format"] == 1 and (comparison := report.get("comparison")):
        for one in (comparison, *comparison["others"]):
            _add_to_comparison(one, report["findings"])
    for finding in report["findings"]:
        if "interval" not in finding:
            _add_interval(finding, report["kind"])
        if finding["question"].startswith("policy-") and "values" in finding["details"]:
            seeds = report["provenance"].get("settings", {}).get("seeds")
            _rename_policy_fields(finding, seeds)
        if "headline" not in finding:
            _add_headline(finding)


# The rows of results.csv

_BINNED = re.compile(r"((?:bend|displacement)_\w+)_([1-5])")


def row_columns(version: int) -> Sequence[str]:
    """The columns of ``results.csv`` under a ``format`` of ``report.json``."""
    added = ("bin", "low", "high") if version == 1 else ()
    return [name for name in Row._fields if name not in added]


def upgraded_rows(rows: list[Row], version: int) -> list[Row]:
    """Format 1 had a bin in the measure's name, and a row for each end of an interval."""
    if version > 1:
        return rows
    by_key = {row.key: row for row in rows}
    for row in rows:
        measure, _, end = row.measure.rpartition("_")
        if binned := _BINNED.fullmatch(row.measure):
            by_key[row.key] = row._replace(measure=binned[1], bin=binned[2])
        elif end in ("low", "high") and (owner := row._replace(measure=measure).key) in by_key:
            ends: dict[str, Any] = {end: by_key.pop(row.key).value}
            by_key[owner] = by_key[owner]._replace(**ends)
    return list(by_key.values())


# Plans


def plan_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record of ``plan.json``, with the fields that earlier releases lacked."""
    first_questions = ["constraint", "certificate", "succession", "action"]
    lacked = {"known_questions": first_questions, "design": None, "existing": []}
    return {**lacked, **record, "settings": {"sample": False, **record["settings"]}}


# The identity of training code in the keys of its cells


def _traced_identity(folder: Path, source_hash: str) -> str | None:
    """0.2.0 named a folder after each version of the code. This is the one that it used last."""
    versions = list(folder.glob(f"store/usercode/{source_hash}/[0-9a-f]*"))
    reported = _provenance(folder).get("recipe")

    def last_used(version: Path) -> float:
        # A run that was interrupted after the report began a later version.
        files = [version, *([folder / "report.json"] if version.name == reported else [])]
        return max(file.stat().st_mtime for file in files)

    latest = max(versions, key=last_used, default=None)
    return None if latest is None else latest.name


def _imports(file: Path, roots: Sequence[Path]) -> Iterator[tuple[Sequence[Path], list[str]]]:
    """For each import statement, the folders that it is looked for in, and its dotted name."""
    try:
        nodes = list(ast.walk(ast.parse(read_bytes(file), str(file))))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((roots, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            places = list(file.parents)[node.level - 1 : node.level] if node.level else roots
            parts = node.module.split(".") if node.module else []
            yield from ((places, [*parts, alias.name]) for alias in node.names)


def _imported_files(path: Path, roots: Sequence[Path]) -> list[Path]:
    """The file and the local files that it imports, which is what 0.1.0 hashed."""
    found = [path]
    for file in found:
        for places, parts in _imports(file, roots):
            if places is roots and parts[0] in ("lamaudit", *sys.stdlib_module_names):
                continue
            depths = range(1, len(parts) + 1)
            for stem in (place.joinpath(*parts[:depth]) for place in places for depth in depths):
                candidates = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
                found += [one for one in candidates if one not in found and one.is_file()]
    return found


def file_identity(
    folder: Path, source_hash: str, file: Path, name: str, roots: Sequence[Path]
) -> str | None:
    """The identity that ``FILE.py:NAME`` had in a folder; None if it is known to have changed.

    Args:
        source_hash: As in ``UserCode``.
        roots: The folders in which the file's imports are looked for.
    """
    if any(folder.glob("store/usercode/*/[0-9a-f]*")):
        return _traced_identity(folder, source_hash)
    identity = digest(name, [read_bytes(one) for one in _imported_files(file, roots)])
    return identity if _provenance(folder).get("recipe", identity) == identity else None


def object_identity(folder: Path) -> str | None:
    """The identity that a recipe or a benchmark had, if it was passed from Python.

    It was the hash of a pickle, so it can only be read from the folder. 0.1.0 knew a benchmark by
    its own fingerprint alone, which is the empty identity.
    """
    identity = _traced_identity(folder, "*") or _provenance(folder).get("recipe")
    if (folder / "store/demonstrations").is_dir() and identity in (None, digest("fingerprint")):
        return ""
    return identity


def method_identity(
    folder: Path, method: str, side: int, defaults: str, version: int
) -> str | None:
    """The identity of a ``--method`` in a folder of 0.2.0, which hashed the pickle written here."""

    def value(plain: object) -> bytes:  # Without a pickle's header, frame and stop.
        return pickle.dumps(["x" * 8, plain], 5)[25:-2]

    def instance(module: str, name: str, fields: Mapping[str, bytes]) -> bytes:
        state = b"".join(value(key) + field for key, field in fields.items())
        return value(module) + value(name) + b"\x93\x94)\x81\x94}\x94(" + state + b"ub"

    frames = {"size": (side, side), "layout": "chw", "scale": "unit", "cameras": "channels"}
    pixels = instance("lamaudit.models.protocol", "Pixels", {k: value(frames[k]) for k in frames})
    fields = {"method": value(method), "pixels": pixels, "defaults": value(defaults)}
    body = instance("lamaudit.sources.method", "MethodRecipe", fields | {"version": value(version)})
    return _traced_identity(
        folder, digest(b"\x80\x05\x95" + struct.pack("<Q", len(body) + 1) + body + b".")
    )


# The identity of a trained model's codes


def codes_identity(store: Store, parts: Sequence[object], pairs: Indices) -> str | None:
    """The identity under which a model's codes were stored, with its codes of four pairs in it.

    Args:
        parts: The hashes of the model, of its state dict and of its inputs.
        pairs: (T, 2) the states of every transition.
    """
    name = digest(1, *parts)
    key = f"witness/{digest(name, pairs[np.linspace(0, len(pairs) - 1, 4).astype(int)])}"
    return digest(name, store.read(key).arrays) if store.intact(key) else None
