"""Train, validation and test splits, by group."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.notices import Notice
from lamaudit.core.tables import column_key
from lamaudit.core.text import read_lines
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.data.names import NameIndex, folded, natural, shuffled
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.settings import SplitSettings

SHARES = {"train": 0.6, "val": 0.15, "test": 0.25}
MINIMUM_GROUPS = {"train": 2, "val": 1, "test": 1}
MINIMUM_TRIPLES = {"train": 10, "val": 1, "test": 5}
FEWEST_TO_CHOOSE = 6
"""The fewest unseen groups that can be shared between validation and test."""
UNSEEN = "validation_set"
_SPELLINGS = {
    **{split: split for split in SPLITS},
    **{"training": "train", "testing": "test", "validation": "val", "valid": "val", "dev": "val"},
}
_HEADINGS = ("recording", "recordings", "test", "test_recordings", "name", "episode", "video")
_OFFICIAL = "official_split"
_MOVED = "recordings_moved_with_their_group"
_MORE = (
    "Add recordings, or cut long ones into time blocks with --block-transitions; "
    "--resplit ignores the splits that came with the data."
)


def known_split(text: str) -> str:
    """``train``, ``val`` or ``test`` for their usual spellings, else the empty text."""
    return _SPELLINGS.get(folded(text).rstrip("."), "")


def parse_split(text: str, where: object) -> str:
    """A split that the user typed; it may be left empty."""
    if text.strip() and not known_split(text):
        raise unknown_name("split", text, SPLITS, where)
    return known_split(text)


def assign_splits(
    names: Sequence[str],
    settings: SplitSettings | None = None,
    *,
    groups: Sequence[str] | None = None,
    given: Sequence[str] | None = None,
    official: bool = False,
    log: ReadLog | None = None,
) -> tuple[Array, Indices]:
    """The split and the group number of each recording.

    ``groups`` and ``given`` hold a group's name and a split for each recording, or empty texts.
    Given splits are kept, and those that are missing are drawn out of train. A group that
    straddles splits is refused or, if they are ``official``, moved to its most held-out one.
    """
    settings, log = settings or SplitSettings(), log or ReadLog()
    members: dict[tuple[bool, str], list[int]] = {}
    for row, (name, group) in enumerate(zip(names, groups or [""] * len(names), strict=True)):
        members.setdefault((bool(group), group or name), []).append(row)
    # A group goes by its first recording, so renaming groups does not change the draw.
    units = {
        min((names[row] for row in rows), key=natural if rows[1:] else None): rows
        for rows in members.values()
    }
    if given is None or settings.resplit or (official and len(set(given)) == 1):
        # Many sets call all of themselves train, which is no split and needs no warning.
        expected = _OFFICIAL in log.facts or {"val", "test"} & set(given or ())
        if given and official and expected and not settings.resplit:
            log.facts.pop(_OFFICIAL, None)
            log.warn(
                "unusable-splits",
                f"The data's own splits put every recording that was read in {given[0] or 'none'}, "
                "so all splits were drawn anew.",
            )
        given = [""] * len(names)
    placed = {
        unit: _group_split([(names[row], given[row]) for row in rows], official, log)
        for unit, rows in units.items()
    }
    trained = sum(len(rows) for unit, rows in units.items() if placed[unit] == "train")
    if 2 * trained < given.count("train"):
        log.warn(
            "unusable-splits",
            f"{log.facts.pop(_MOVED)} recordings have a copy or another view in a more "
            "held-out split, which leaves too little to train on. All splits were drawn anew.",
        )
        placed, given = dict.fromkeys(placed, ""), ()
        log.facts.pop(_OFFICIAL, None)
    if settings.test_recordings is not None:
        tested = named_for_test(names, settings.test_recordings, log)
        for unit, rows in units.items():
            named = sum(names[row] in tested for row in rows)
            log.count(_MOVED, len(rows) - named if named else 0)
            placed[unit] = "test" if named else placed[unit].replace("test", "train")
    log.facts.setdefault("test_set", "given" if "test" in placed.values() else "drawn")
    _draw_missing(placed, any(given), settings.split_seed, log)
    if moved := log.facts.get(_MOVED):
        log.warn(
            "straddling-groups",
            f"{moved} recordings were moved to a more held-out split, where another view or part "
            "of the same execution is. The splits differ from those given.",
        )
    number = np.empty(len(names), np.int64)
    sizes = [len(rows) for rows in units.values()]
    number[list(chain(*units.values()))] = np.repeat(np.arange(len(units)), sizes)
    return np.array([placed[unit] for unit in units], "<U5")[number], number


def named_for_test(names: Sequence[str], path: Path, log: ReadLog) -> set[str]:
    """The recordings that a file names, one a line."""
    # The time blocks of a recording answer to its name.
    whole = {name: re.sub(r"#[0-9]+$", "", name) for name in names}
    index = NameIndex({*names, *whole.values()})
    entries = [(name, f"{path}, line {line}") for line, name in read_lines(path)]
    if entries and column_key(entries[0][0]) in _HEADINGS and not index.find(*entries[0]):
        del entries[0]
    if not entries:
        raise InputError("names no recording", "Write one recording's name a line.", path)
    found = {entry: index.find(*entry) for entry in entries}
    absent = [entry for entry, name in found.items() if name is None]
    left_out = int(log.facts.get("recordings_left_out", 0))
    if absent and (len(absent) == len(found) or len({name for name, _ in absent}) > left_out):
        raise unknown_name("recording", absent[0][0], names, absent[0][1])
    if absent:
        listed = some(name for name, _ in absent)
        log.warn("absent-test-recordings", f"Named for test, but not read: {listed}.")
    log.facts["test_set"] = "given"
    tested = set(found.values())
    return {name for name in names if name in tested or whole[name] in tested}


def unseen_validation(
    names: Sequence[str], split: Array, group: Indices, settings: SplitSettings
) -> Array | None:
    """The splits for models that came trained, and may have seen all but ``--test-recordings``.

    A third of the named groups become the validation split, and all other recordings are train.
    It is None where too few are named for that.
    """
    if settings.test_recordings is None:
        return None
    named = sorted(np.flatnonzero(split == "test").tolist(), key=lambda at: natural(names[at]))
    # A group goes by its first recording, as in ``assign_splits``.
    units = {group[at]: names[at] for at in reversed(named)}
    if len(units) < FEWEST_TO_CHOOSE:
        return None
    drawn = set(shuffled(units.values(), "split", settings.split_seed)[: round(len(units) / 3)])
    chooses = np.isin(group, [number for number, first in units.items() if first in drawn])
    return np.select([chooses, np.isin(split, ("test", ""))], ["val", split], "train")


def note_unseen(
    facts: Mapping[str, str | int | float], warnings: Sequence[Notice]
) -> tuple[dict[str, str | int | float], list[Notice]]:
    """The facts and the warnings of data that has taken its ``unseen_validation``."""
    kept = [one for one in warnings if one.code != "carved-split"]
    return {**facts, UNSEEN: "a third of --test-recordings"}, kept


def with_unseen_validation(dataset: Dataset, settings: SplitSettings) -> Dataset:
    """The data set under its ``unseen_validation``, if that leaves enough to audit."""
    if dataset.sample is not None:  # That was settled before the sample was drawn.
        return dataset
    split, group = dataset.recording_split, dataset.recording_group
    if (unseen := unseen_validation(dataset.recordings, split, group, settings)) is None:
        return dataset
    facts, warnings = note_unseen(dataset.facts, dataset.warnings)
    shared = replace(dataset, recording_split=unseen, facts=facts, warnings=tuple(warnings))
    return dataset if shortfall(shared) else shared


def may_have_seen_validation(dataset: Dataset, settings: SplitSettings) -> bool:
    """Whether ``--test-recordings`` was given, and the validation recordings are not of those."""
    return settings.test_recordings is not None and UNSEEN not in dataset.facts


def _group_split(members: list[tuple[str, str]], official: bool, log: ReadLog) -> str:
    if len(members) == 1:
        return members[0][1]
    present = {split: name for name, split in members if split}
    chosen = max(present, key=SPLITS.index, default="")
    if len(present) > 1 and not official:
        places = " and ".join(f"{name!r} is in {split}" for split, name in present.items())
        remedy = "Give all recordings of a group one split, or pass --resplit."
        raise InputError(f"a group straddles splits: {places}", remedy)
    moved = sum(split not in ("", chosen) for _, split in members)
    log.count(_MOVED, moved)
    return chosen


def _draw_missing(placed: dict[str, str], came_split: bool, seed: int, log: ReadLog) -> None:
    unplaced = [unit for unit, split in placed.items() if not split]
    if unplaced and "train" in placed.values():
        log.warn(
            "recordings-without-split",
            f"{len(unplaced)} recordings or groups have no split, and count as train: "
            f"{some(unplaced)}.",
        )
    placed.update(dict.fromkeys(unplaced, "train"))
    missing = [split for split in ("test", "val") if split not in placed.values()]
    pool = shuffled((unit for unit, split in placed.items() if split == "train"), "split", seed)
    per_share = len(pool) / sum(SHARES[split] for split in ("train", *missing))
    for split in missing:
        count = min(max(1, round(per_share * SHARES[split])), len(pool) - 1)
        if count > 0:
            placed.update(dict.fromkeys(pool[:count], split))
            pool = pool[count:]
    drawn = [split for split in missing if split in placed.values()]
    log.validation_drawn |= "val" in drawn
    if came_split and drawn:
        log.warn(
            "carved-split",
            f"The data has no {' or '.join(drawn)} split; it was drawn out of train, by group.",
        )
    if seed and not missing:
        log.warn("unused-split-seed", "The data's own splits were kept; --resplit draws anew.")


def shortfall(dataset: Dataset) -> InputError | None:
    """Why the data set is too small to audit, if it is."""
    for split in SPLITS:
        groups = len(np.unique(dataset.recording_group[dataset.recording_split == split]))
        if groups < MINIMUM_GROUPS[split]:
            cause = (
                f"too few recordings: of {len(dataset.recordings)}, the {split} split gets "
                f"{groups} independent ones and needs {MINIMUM_GROUPS[split]}"
            )
            return InputError(cause, _MORE, dataset.name)
    for split in SPLITS:
        triples = np.count_nonzero(dataset.following[dataset.transitions_in(split)] >= 0)
        if triples < MINIMUM_TRIPLES[split]:
            cause = (
                f"too few triples: the {split} split has {triples} and needs "
                f"{MINIMUM_TRIPLES[split]} (a triple is two successive transitions of a recording)"
            )
            return InputError(cause, "Add recordings, or use a smaller --gap.", dataset.name)
    return None


def require_auditable(dataset: Dataset) -> None:
    """Refuse a data set that can be inspected, but not audited."""
    if dataset.frames is None and dataset.features is None:
        remedy = "Name the folder of videos with --videos."
        raise InputError("has annotations, but neither video nor features", remedy, dataset.name)
    if error := shortfall(dataset):
        raise error
