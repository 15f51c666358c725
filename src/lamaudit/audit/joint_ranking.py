"""The models of several folders, ranked together by the rule of ``score``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from lamaudit.audit.checkpoints import step_in_name
from lamaudit.audit.comparison import Contest, compare_models, model_name
from lamaudit.audit.scoring import read_scores
from lamaudit.core.arrays import Indices
from lamaudit.core.comparison import ComparedModel, Comparison, joined_comparisons
from lamaudit.core.hashing import digest
from lamaudit.core.results import Results, Role, Row, ScoredCell, variant_text
from lamaudit.core.settings import flag
from lamaudit.core.storage.files import refuse_newer
from lamaudit.core.storage.store import Entry, MissingEntry, Store
from lamaudit.data.settings import DataSettings
from lamaudit.features.settings import EncoderSettings
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.settings import ScoringSettings
from lamaudit.pairing.settings import PairingSettings

FORMAT = 1
CONTEST = "contest"
"""The field of a data set's description that holds the store key of its ``Contest``."""

_PLAIN_FIELDS = ("entries", "draws", "was_seen", "data", "defaults", "no_motion")
_DECIDE_THE_PAIRS = (DataSettings, EncoderSettings, PairingSettings, ScoringSettings)


class NotComparable(Exception):
    """The folders' models cannot be paired. The message says why, to follow "because"."""


def store_contest(contest: Contest, constant: ScoredCell, store: Store) -> str:
    """Store what ranking reads, with the keys of the scores in place of them. Returns its key."""
    scores = [cell.scores for cell in contest.scored.values()]
    taken = [
        name for name, one in HEADLINES.items() if any(one.items(s) is not None for s in scores)
    ]
    arrays = {name: contest.recordings(name) for name in taken}
    meta = {name: getattr(contest, name) for name in _PLAIN_FIELDS}
    meta |= {"scored": {name: cell.store_key for name, cell in contest.scored.items()}}
    meta |= {"format": FORMAT, "constant": constant.store_key}
    if not store.intact(key := f"contests/{digest(repr(meta), arrays)}"):
        store.write(key, Entry(arrays, meta))
    return key


@dataclass(frozen=True, eq=False)
class _Stored:
    """One folder's contest on one data set.

    Attributes:
        pairs: The key of a constant code's scores. It is a hash of the features, actions, splits,
            sample and measures, and so is equal just where scores can be paired.
        only_checkpoint: The file's name, if there was one checkpoint, which results do not name.
    """

    contest: Contest
    recordings: Mapping[str, Indices]
    pairs: str
    only_checkpoint: str

    @classmethod
    def read(cls, store: Store, key: str, only_checkpoint: str) -> _Stored:
        entry = store.read(key)
        refuse_newer(entry.meta["format"], FORMAT, store.path(key))

        def cell(store_key: str) -> ScoredCell:
            return replace(read_scores(store.read(store_key), Row())[0], store_key=store_key)

        contest = Contest(
            scored={name: cell(one) for name, one in entry.meta["scored"].items()},
            constant=cell(entry.meta["constant"]).scores,
            recordings=entry.arrays.__getitem__,
            **{name: entry.meta[name] for name in _PLAIN_FIELDS},
        )
        return cls(contest, entry.arrays, entry.meta["constant"], only_checkpoint)

    def models(self) -> Iterator[tuple[str, ComparedModel, ScoredCell | None]]:
        """Each model's checkpoint, its entry, and its scores unless it failed."""
        are_several = len({one["family"] for one in self.contest.entries.values()}) > 1
        for name, entry in self.contest.entries.items():
            has_family = are_several or name == entry["family"]
            checkpoint = name.removeprefix(entry["family"]).lstrip("/") if has_family else name
            if not are_several and not checkpoint:
                checkpoint = self.only_checkpoint
                entry = entry | {"step": step_in_name(checkpoint)}
            yield checkpoint, entry, self.contest.scored.get(name)


def _settings(part: Results) -> dict[str, Any]:
    return {
        **part.provenance.get("plan", {}).get("settings", {}),
        **part.provenance.get("settings", {}),
    }


def _read(label: str, part: Results) -> list[_Stored]:
    if any("=" in str(gap) for gap in _settings(part).get("gaps", ())):
        raise NotComparable(f"each model of {label} has a gap of its own")
    if not part.folder or not part.datasets or any(CONTEST not in one for one in part.datasets):
        raise NotComparable(f"{label} was not made by this version's `lamaudit score`")
    store, files = Store(part.folder / "store"), _settings(part).get("checkpoint", ())
    only = PurePath(files[0]).name if len(files) == 1 else ""
    try:
        return [_Stored.read(store, one[CONTEST], only) for one in part.datasets]
    except MissingEntry as error:
        raise NotComparable(f"the store/ of {label} is missing or damaged") from error


def _difference(one: Results, other: Results) -> str:
    """What sets two folders' pairs apart, as far as their reports tell."""
    names = [name for kind in _DECIDE_THE_PAIRS for name in kind.offered()]
    ours, theirs = _settings(one), _settings(other)
    flags = [flag(n) for n in (*names, "gaps", "questions") if ours.get(n) != theirs.get(n)]
    hint = f" (see {', '.join(flags[:3])})" * bool(flags)
    told = {"recordings": "recordings", "transitions": "pairs", "feature_size": "features"}
    for field, words in (told | {"splits": "splits"}).items():
        if [each[field] for each in one.datasets] != [each[field] for each in other.datasets]:
            return f"have different {words}{hint}"
    if flags:
        return f"were scored differently{hint}"
    return "differ in their recordings, their splits, or the version of lamaudit"


@dataclass(frozen=True)
class Joint:
    """The joint ranking.

    Attributes:
        families: For each folder, the new names of its models, where names had to be told apart.
    """

    comparison: Comparison | None
    families: Mapping[str, Mapping[str, str]]


def _families(stored: Mapping[str, Sequence[_Stored]]) -> dict[str, dict[str, str]]:
    """If one name stands for different models, every model is named after its folder."""
    known: dict[tuple[str, str], set[object]] = defaultdict(set)
    for first, *_ in stored.values():
        for checkpoint, entry, cell in first.models():
            variant = entry["key"].get("variant", checkpoint)
            for name in (checkpoint, variant):  # In the ranking, and in the rows.
                known[entry["family"], name].add((cell and cell.store_key, checkpoint, variant))
    clash, renamed = any(len(models) > 1 for models in known.values()), {}
    for label, (first, *_) in stored.items():
        own = {entry["family"] for entry in first.contest.entries.values()}
        renamed[label] = {
            name: f"{label}/{name}" if len(own) > 1 else label for name in own if clash
        }
    return renamed


def _joined(
    stored: Mapping[str, _Stored], families: Mapping[str, Mapping[str, str]], dataset: str
) -> Contest:
    models = [
        (families[label].get(entry["family"], entry["family"]), checkpoint, entry, cell)
        for label, one in stored.items()
        for checkpoint, entry, cell in one.models()
    ]
    are_several = len({family for family, *_ in models}) > 1
    entries, scored = dict[str, ComparedModel](), dict[str, ScoredCell]()
    for family, checkpoint, entry, cell in models:
        name = model_name(family, variant_text(checkpoint=checkpoint), are_several)
        key = entry["key"] and {**entry["key"], "family": family, "dataset": dataset}
        entries[name] = entry | {"name": name, "family": family, "key": key}
        scored |= {name: cell} if cell else {}
    recordings = {name: each for one in stored.values() for name, each in one.recordings.items()}
    return replace(
        next(iter(stored.values())).contest,
        entries=entries,
        scored=scored,
        recordings=recordings.__getitem__,
        was_seen=any(one.contest.was_seen for one in stored.values()),
    )


def rank_together(parts: Mapping[str, Results]) -> Joint | None:
    """Rank the trained models of folders, given by label. None unless several folders have some.

    The data keeps the first folder's name, and the first ``--compare-by`` that was given decides.

    Raises:
        NotComparable: The folders were not scored on the same pairs.
    """
    if sum(any(row.role is Role.GIVEN for row in part.rows) for part in parts.values()) < 2:
        return None
    stored = {label: _read(label, part) for label, part in parts.items()}
    first, *others = parts
    for label in others:
        if [one.pairs for one in stored[label]] != [one.pairs for one in stored[first]]:
            raise NotComparable(f"{first} and {label} {_difference(parts[first], parts[label])}")
    by = next(filter(None, (_settings(part).get("compare_by") for part in parts.values())), None)
    families, name = _families(stored), parts[first].datasets[0]["name"]
    contests = [
        _joined(dict(zip(stored, each, strict=True)), families, name)
        for each in zip(*stored.values(), strict=True)
    ]
    ranked = [compare_models(one, by) for one in contests if len(one.entries) > 1]
    return Joint(joined_comparisons(ranked), families)
