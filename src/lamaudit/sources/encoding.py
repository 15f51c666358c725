"""What a user's model is given, and the codes of state pairs that it gives, with their cache."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.source import require_disk_for_codes
from lamaudit.core.arrays import Array, Indices, to_array
from lamaudit.core.errors import InputError
from lamaudit.core.formatting import size_in_bytes
from lamaudit.core.hashing import digest
from lamaudit.core.storage.file_rows import FileRows
from lamaudit.core.storage.store import Entry, MissingEntry, Store
from lamaudit.core.terminal.progress import say, tracked
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.reduction import is_wide
from lamaudit.models.compositions import OWN, Composition, composed, named_composition
from lamaudit.models.determinism import Fault, find_fault
from lamaudit.models.examples import TrainingExamples, training_examples
from lamaudit.models.objectives import objective_named
from lamaudit.models.observations import Observations
from lamaudit.models.stored_codes import (
    Levels,
    from_arrays,
    holding,
    lacking,
    may_stay_on_disk,
    require_finite,
    select,
    to_arrays,
    with_first,
)
from lamaudit.pairing.negatives import Negatives
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.settings import EncodingSettings, ScheduleSettings
from lamaudit.usercode.behaviour import same_numbers
from lamaudit.usercode.user_code import seeded

if TYPE_CHECKING:
    from lamaudit.models.wrapper import WrappedModel

ENCODING_VERSION = 1
"""Raise it when the same model comes to receive other inputs."""

RESPONSES_VERSION = 1
"""Raise it when the same model comes to give other responses."""

FINGERPRINT_PAIRS = 4
_PAIRS_COMPARED = 256
_FEATURE_BATCH, _FRAME_BATCH = 1024, 32
_BATCHES_IN_AN_ENTRY = 32
_BLOCK_BYTES = 1 << 26
_BYTES_WORTH_SAYING = 10**8


def cell_examples(pairings: Pairings, cell: Cell, negatives: Negatives) -> TrainingExamples:
    """What a cell trains on, with negatives of this kind if its objective reads any."""
    kind = negatives if objective_named(cell.objective).reads_negatives else None
    pairing = cell.trained_on or "real"
    return training_examples(pairings, pairing, cell.realisation, cell.triple_rule, kind)


def training_states(
    pairings: Pairings, cell: Cell, schedule: ScheduleSettings
) -> tuple[Indices, dict[str, Indices]]:
    """(T,) the real transition of each of a cell's training items, and their states by name."""
    examples = cell_examples(pairings, cell, schedule.repair_negatives)
    names, columns = ["source", "target", *"abc"], [*examples.pair.T, *examples.triple.T]
    if examples.negative is not None:
        names += [f"negative_{corner}" for corner in "abc"]
        columns += list(examples.negative.T)
    return examples.transition, dict(zip(names, columns, strict=True))


def weights_of(model: object) -> dict[str, Array]:
    """A module's state dict as arrays; nothing for any other model."""
    import torch

    state = model.state_dict() if isinstance(model, torch.nn.Module) else {}
    return {
        name: to_array(torch.view_as_real(part) if part.is_complex() else part)
        for name, part in state.items()
        if isinstance(part, torch.Tensor)
    }


class PairEncoder:
    """A user's model with its inputs: a function from (P, 2) state pairs to their codes.

    Args:
        model: A ``WrappedModel``, or a model to wrap.

    Attributes:
        batch: The pairs in a call.
        nondeterministic: Whether the quick checks found a fault; None until they have run.
    """

    def __init__(
        self, model: Any, observations: Observations, settings: EncodingSettings | None = None
    ) -> None:
        from lamaudit.models.wrapper import WrappedModel

        self.model: WrappedModel = WrappedModel.of(model)
        self.observations = observations
        self._settings = settings or EncodingSettings.model_validate({})
        usual = _FRAME_BATCH if observations.pixels else _FEATURE_BATCH
        self.batch = self._settings.encode_batch or usual
        self.nondeterministic: bool | None = None

    def pairs_at_once(self, pair_bytes: int) -> int:
        """The batch, lowered for wide codes of so many bytes unless the user chose it."""
        return self._settings.encode_batch or min(self.batch, max(1, _BLOCK_BYTES // pair_bytes))

    def _observe(self, states: Indices) -> Any:
        return self.observations(states, self.model.device)

    def _values(self, pairs: Indices, seed: int) -> dict[str, Array]:
        from lamaudit.models.encode import batches_of_codes

        timeline = self.observations.timeline
        with seeded(seed, self.model.device):
            batches = batches_of_codes(self.model, self._observe, pairs, self.batch, timeline)
            parts = [levels for _, levels in batches]
        names = [name for name in parts[0] if name != "ids"]
        values = {name: np.concatenate([to_array(part[name]) for part in parts]) for name in names}
        require_finite({name: Codes(pairs, rows) for name, rows in values.items()})
        return values

    def fault(self, pairs: Indices) -> Fault | None:
        """What the quick checks find on some of these pairs."""
        with self.model.running():
            return find_fault(self._values, pairs, lambda: self.model.rounding)

    def check(self, pairs: Indices) -> None:
        """Refuse a code that is random or depends on its batch, or if that is allowed, mark it."""
        if self.nondeterministic is not None:
            return
        fault = self.fault(pairs)
        if fault and not self._settings.allow_nondeterministic:
            otherwise = "To take it as it is, add --allow-nondeterministic"
            remedy = f"{fault.remedy} {otherwise} (in Python, allow_nondeterministic=True)."
            raise InputError(fault.cause, remedy)
        self.nondeterministic = fault is not None

    def __call__(self, pairs: Indices) -> Levels:
        """The codes. A model that is random draws from a stream of these pairs' own."""
        from lamaudit.models.encode import encode

        pixels, timeline = self.observations.pixels, self.observations.timeline
        with seeded(int(digest(pairs)[:8], 16), self.model.device):
            levels = encode(self.model, self._observe, pairs, self.batch, timeline=timeline)
        stack = pixels.frame_stack if pixels and pixels.frame_stack > 1 else 0
        levels = {name: replace(codes, frame_stack=stack) for name, codes in levels.items()}
        return with_first(levels, nondeterministic=bool(self.nondeterministic))

    def responses(self, couples: Indices) -> dict[str, Array]:
        """``Codes.responses`` on these couples of pairs."""
        from lamaudit.models.responses import responses

        with seeded(0, self.model.device):
            return responses(self.model, self.observations, couples, self.batch)

    def entry(self, pairs: Indices) -> Entry:
        """The codes as the store keeps them."""
        levels, composition = self(pairs), self.model.composition
        arrays: dict[str, Any] = {"pairs": pairs, **to_arrays(levels)}
        if composition.identity is not None:
            arrays["rotation_identity"] = composition.identity
        return Entry(arrays, {"levels": list(levels), "composition": composition.name})


def entry_levels(entry: Entry) -> Levels:
    """The inverse of ``PairEncoder.entry``, apart from the composition."""
    return from_arrays(entry.arrays, entry.meta["levels"], entry.arrays["pairs"])


def bytes_a_pair(levels: Levels) -> int:
    """About what one more pair takes in the store: its codes, and one state."""
    parts = (part for name, part in to_arrays(levels).items() if name != "decoder" and part.ndim)
    return 16 + sum(part.nbytes // len(part) for part in parts)


def _unmapped(name: str, array: Array, path: Path) -> Any:
    """A mapped array of a file: copied, or if it is wide, left in the file."""
    if isinstance(array, np.memmap) and is_wide(array.shape) and may_stay_on_disk(name):
        return FileRows.in_file(path, array.offset, array.shape, array.dtype)
    return np.array(array)


class CodeCache:
    """One model's codes, stored block by block, so that no pair is encoded twice.

    Args:
        couples: Where given, the codes come with the model's responses on these pairs.
    """

    def __init__(self, store: Store, identity: str, couples: Indices | None = None) -> None:
        self._store, self._prefix = store, f"codes/{identity}"
        self._folder = store.path(f"{self._prefix}/block").parent
        self._couples = couples
        self._responses = f"{self._prefix}/responses-{digest(RESPONSES_VERSION, couples)}"

    def clear(self) -> None:
        """Forget the codes, since the model has been trained again."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def bytes_left(self, pair_bytes: int, pairs: int) -> int:
        """About how much more disk so many pairs take than what is stored."""
        stored = sum(path.stat().st_size for path in self._folder.glob("*.safetensors"))
        return max(0, pair_bytes * pairs - stored)

    def _read(self, key: str) -> Entry:
        entry, path = self._store.read(key, mapped=True), self._store.path(key)
        arrays = {name: _unmapped(name, array, path) for name, array in entry.arrays.items()}
        return Entry(arrays, entry.meta)

    def _entries(self) -> list[Entry]:
        entries = []
        for path in sorted(self._folder.glob("[0-9a-f]*.safetensors")):
            with suppress(MissingEntry):
                entries.append(self._read(f"{self._prefix}/{path.stem}"))
        return entries

    def _encoded(self, pairs: Indices, encoder: PairEncoder) -> Levels:
        key = f"{self._prefix}/{digest(pairs)}"
        self._store.write(key, encoder.entry(pairs))
        return entry_levels(self._read(key))

    def _lacks_responses(self) -> bool:
        return self._couples is not None and not self._store.intact(self._responses)

    def _selected(
        self, parts: Sequence[Levels], pairs: Indices, composition: Composition
    ) -> Levels:
        levels = composed(select(parts, pairs), composition)
        if not self._store.intact(self._responses):
            return levels
        return with_first(levels, responses=self._store.read(self._responses).arrays)

    def held(self, pairs: Indices) -> Indices:
        """Those of the (P, 2) ``pairs`` whose codes are stored."""
        return holding(list(map(entry_levels, self._entries())), pairs)

    def came_from(self, encoder: PairEncoder) -> bool:
        """Whether a model gives the stored codes for some hundreds of the stored pairs."""
        parts = list(map(entry_levels, self._entries()))
        if not parts:
            return False
        held = distinct_pairs(next(iter(part.values())).pairs for part in parts)
        pairs = held[:: -(-len(held) // _PAIRS_COMPARED)]
        then, now = to_arrays(select(parts, pairs)), to_arrays(encoder(pairs))
        return then.keys() == now.keys() and all(
            same_numbers(np.asarray(then[name]), np.asarray(now[name])) for name in now
        )

    def stored(self, pairs: Indices) -> Levels | None:
        """The codes, if all are stored and they can be scored without the model."""
        entries = self._entries()
        parts = list(map(entry_levels, entries))
        if not parts or len(lacking(parts, pairs)) or entries[0].meta["composition"] == OWN:
            return None
        name, identity = entries[0].meta["composition"], entries[0].arrays.get("rotation_identity")
        return self._selected(parts, pairs, named_composition(name, identity))

    def _completed(self, pairs: Indices, encoder: PairEncoder, copies: int) -> list[Levels]:
        # The first few pairs tell how large a code is.
        parts = list(map(entry_levels, self._entries())) or [
            self._encoded(pairs[:FINGERPRINT_PAIRS], encoder)
        ]
        missing, pair_bytes = lacking(parts, pairs), bytes_a_pair(parts[0])
        if (needed := copies * pair_bytes * len(missing)) > _BYTES_WORTH_SAYING:
            say(f"Encoding {len(missing):,} pairs, which needs {size_in_bytes(needed)} of disk.")
        require_disk_for_codes(needed, self._folder)
        encoder.batch = encoder.pairs_at_once(pair_bytes)
        batches = _BLOCK_BYTES // (pair_bytes * encoder.batch)
        size = encoder.batch * int(np.clip(batches, 1, _BATCHES_IN_AN_ENTRY))
        if self._couples is not None and self._lacks_responses():
            self._store.write(self._responses, Entry(encoder.responses(self._couples)))
        firsts = range(0, len(missing), size)
        for first in tracked(f"Encoding {len(missing):,} pairs", firsts, len(firsts)):
            parts.append(self._encoded(missing[first : first + size], encoder))
        return parts

    def complete(self, pairs: Indices, encoder: PairEncoder, copies: int = 1) -> Levels:
        """The codes, after the quick checks and after encoding those that are not stored.

        Args:
            copies: How many times the disk must have room for them.
        """
        with encoder.model.running():
            encoder.check(pairs)
            parts = self._completed(pairs, encoder, copies)
        return self._selected(parts, pairs, encoder.model.composition)

    def get(self, pairs: Indices, load: Callable[[], PairEncoder | None]) -> Levels | None:
        """The codes, loading the model only if need be; None if it is needed and not to be had."""
        levels = self.stored(pairs)
        if levels is not None and not self._lacks_responses():
            return levels
        encoder = load()
        return levels if encoder is None else self.complete(pairs, encoder)
