"""Returned files as a code source: the second half of a plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CellGroup, CodeSource, Models, Request
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import say
from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import some
from lamaudit.models.compositions import (
    composed,
    composed_sample,
    composition_of,
    named_composition,
)
from lamaudit.models.stored_codes import Levels, holding, require_finite, select
from lamaudit.models.tokens import with_tokens
from lamaudit.sources.plan.codes_file import read_codes
from lamaudit.sources.plan.plan import Plan, PlanCell
from lamaudit.sources.plan.returned import (
    find_returned,
    mismatches,
    unexpected_files,
    with_codebook_size,
)
from lamaudit.sources.settings import CollectSettings
from lamaudit.sources.trained.source import unknown_overlap
from lamaudit.sources.trained.trial import trying
from lamaudit.usercode.behaviour import known_by
from lamaudit.usercode.user_code import UserCode

_SAMPLED, _SAMPLED_NUMBERS = 256, 2**16


@dataclass(frozen=True, eq=False)
class _Reading:
    """Reads one cell's files. Each comes with its queries, and its hash when it was checked."""

    files: Sequence[tuple[Path, Indices, str]]
    composition: str | UserCode
    codebook_size: int | None
    context: int

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels | Exception]]:
        (cell,), found = request.cells, []
        for path, pairs, content in self.files:
            found.append(read_codes(path, pairs))
            if found[-1].content != content:
                raise InputError("changed while it was collected", "Repeat the command.", path)
        parts = [file.levels for file in found]
        levels = select(parts, holding(parts, request.pairs(cell)))
        if self.context:
            levels = {name: replace(codes, context=self.context) for name, codes in levels.items()}
        try:
            require_finite(levels)
        except FloatingPointError as error:
            yield cell, error.with_traceback(None)
            return
        sized = with_codebook_size(levels, self.codebook_size)
        if isinstance(self.composition, str):
            identity = found[0].arrays.get("rotation_identity")
            yield cell, with_tokens(composed(sized, named_composition(self.composition, identity)))
            return
        from lamaudit.models.wrapper import WrappedModel

        with self.composition.running():
            yield cell, composed(sized, WrappedModel(self.composition.load()).composition)


def _own_composition(name: str | None) -> UserCode | None:
    if name is None or ":" not in name:
        return None
    code = UserCode.of(name)
    found = code.load()
    if isinstance(found, type) or composition_of(found).name == "additive":
        remedy = "Name an object, not a class, with compose(z_ab, z_bc) and invert(z_ab)."
        raise InputError("gives no composition", remedy, code.label)
    return code


class ReturnedFiles(CodeSource):
    """The codes that have come back to a plan. A file that is wrong stops the collection."""

    how_to_add_pairs = (
        "Repeat `lamaudit plan` on this folder, which adds just those queries. Encode them with "
        "the models that you have, and collect again; nothing needs training."
    )

    def __init__(self, plan: Plan, family: str, settings: CollectSettings) -> None:
        self._plan, self._family, self._settings = plan, family, settings
        self._own = _own_composition(settings.composition)
        self._returned = {(one.cell.name, one.step): one for one in find_returned(plan, settings)}

    def _own_identity(self, code: UserCode, file: tuple[Path, Indices, str], store: Store) -> str:
        """A composition of the user's is known by what it makes of some of a file's codes."""
        from lamaudit.models.wrapper import WrappedModel

        values = next(iter(read_codes(*file[:2]).levels.values())).values
        rows = values[: max(4, min(_SAMPLED, _SAMPLED_NUMBERS // values[:1].size))]
        with trying(code.label, "composing codes"), code.running():
            outputs = composed_sample(WrappedModel(code.load()).composition, rows)
        return known_by(store, digest(code.source_hash, file[2]), Entry(outputs))

    def _group(self, planned: PlanCell, cell: Cell, store: Store) -> CellGroup:
        step, size = str(cell.step or ""), self._settings.codebook_size
        if (found := self._returned.get((planned.name, step))) is None:
            file = planned.codes[step]
            return CellGroup(
                {cell: digest(file)}, f"Its codes have not come back: {file} (or .npz)."
            )
        own = self._own and self._own_identity(self._own, found.files[0], store)
        composition = own or found.composition
        model = digest([file[1:] for file in found.files], composition, size)
        context = self._plan.settings.context
        encode = _Reading(found.files, self._own or found.composition, size, context)
        return CellGroup(
            {cell: model}, encode, codebook=found.codebook if cell.seed is None else None
        )

    def resolve(self, data: Prepared) -> Models:
        groups = []
        for planned in self._plan.cells.values():
            seed = None if Role.of(planned.objective) is Role.GIVEN else planned.seed
            arm = (planned.objective, planned.trained_on, data.pairings.rule)
            family = planned.name if self._plan.settings.models else self._family
            run = Cell(family, "", *arm, seed, planned.realisation)
            cells = run.at_checkpoints([int(step) for step in planned.codes if step])
            groups += [self._group(planned, cell, data.store) for cell in reversed(cells)]
        notes = dict(self._notes())
        return Models(groups, [*unexpected_files(self._plan), *notes], list(notes.values()))

    def with_frames(self, data: Prepared) -> Dataset:
        try:
            return self._plan.with_frames
        except InputError as error:
            say(f"The report shows no frames, since the plan's recordings cannot be read: {error}")
            return data.dataset

    @property
    def compare_by(self) -> str | None:
        return self._settings.comparison.compare_by

    def describe_cost(self, seconds: float, pairs: int) -> str:
        return "their codes need only be scored"

    def _notes(self) -> Iterator[tuple[Notice, str]]:
        """Each warning, with its caveat for the verdicts."""
        settings, returned = self._plan.settings, list(self._returned.values())
        existing = list(dict.fromkeys(each.cell.name for each in returned if each.cell.existing))
        if existing and not (settings.reading.test_recordings or settings.trained.held_out):
            whose = "the model was" if settings.queries_only else "existing runs were"
            yield unknown_overlap(whose)
        if settings.queries_only:
            return
        if existing:
            message = (
                f"Not trained from this plan: {some(existing)}. Such a run may differ from the new "
                "ones in its recordings, sampler, schedule or seed, and the verdicts cannot tell "
                "that from the effect of the objective or of the pairing."
            )
            caveat = "It rests on existing runs, which may differ in more than their arm."
            yield Notice("existing-runs", message), caveat
        if found := "; ".join(mismatches(returned)):
            notice = Notice("mismatched-cells", f"The runs are not alike: {found}.")
            yield notice, f"The runs are mismatched: {found}."
