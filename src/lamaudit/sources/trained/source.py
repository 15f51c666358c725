"""Trained models as a code source: they are scored as they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.source import CellGroup, CodeSource, Models
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.measures.fitting.probe import HELD_OUT
from lamaudit.models.protocol import Pixels
from lamaudit.pairing.couples import draw_couples
from lamaudit.sources.encoding import CodeCache
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.declared import Declared, declared_inputs
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.sources.trained.trial import KnownModel, identify
from lamaudit.usercode.behaviour import known_by


def subject(names: Sequence[str]) -> str:
    """What a report on these trained models is about."""
    scored = f"{names[0]} as it is" if len(names) == 1 else f"{len(names)} models as they are"
    return (
        f"This scores {scored}, without retraining. It asks what the code carries, and shows the "
        "numbers beside those of codes built by hand."
    )


def unknown_overlap(whose: str) -> tuple[Notice, str]:
    """The warning and the caveat for models that were trained before the test split was chosen."""
    message = (
        f"It is not known whether {whose} trained on the test recordings, which would flatter "
        "the errors and probes. Name the recordings never seen with --test-recordings, or pass "
        "--held-out if none was seen."
    )
    caveat = "Overlap between training and the test recordings is unknown."
    return Notice("training-overlap-unknown", message), caveat


def _group(known: KnownModel, cell: Cell, store: Store) -> CellGroup:
    # The scores rest on the decoder too, which can change while the codes stay.
    with_decoder = known_by(store, digest(known.identity, known.behaviour), Entry(known.responses))
    disk = partial(CodeCache(store, known.identity).bytes_left, known.pair_bytes)
    decodes = "decoded" in known.first.outputs.arrays
    return CellGroup(
        {cell: with_decoder}, known, codebook=known.codebook, disk=disk, may_decode=decodes
    )


def _score(
    score: Callable[[CellGroup, str], None],
    cell: Cell,
    store: Store,
    known: KnownModel,
    device: str,
) -> None:
    score(_group(known, cell, store), device)


@dataclass(frozen=True, eq=False)
class TrainedModels(CodeSource):
    """Models that came trained. Each is first tried on a sample, so that errors show at once.

    Attributes:
        models: Each model's checkpoints, by its name.
        only: Where the models have gaps of their own, the names of those to score at this one.
    """

    models: Mapping[str, Sequence[Trained]]
    settings: ScoreSettings
    only: Sequence[str] = ()
    _built: LastBuilt = field(default_factory=LastBuilt)

    @cached_property
    def _declared(self) -> list[Declared]:
        return declared_inputs(self.models, self.settings, self._built)

    @property
    def reads_frames(self) -> bool:
        if self.settings.features.encoder:  # The answer would change nothing.
            return False
        return all(one.pixels for one in self._declared)

    @property
    def pixels(self) -> list[Pixels]:
        return list(dict.fromkeys(one.pixels for one in self._declared if one.pixels))

    @property
    def context(self) -> int:
        return max((one.context for one in self._declared), default=0)

    @property
    def compare_by(self) -> str | None:
        return self.settings.comparison.compare_by

    @property
    def scores_while_resolving(self) -> bool:
        execution = self.settings.execution
        count = sum(len(self.models[name]) for name in self.only or self.models)
        return count > 1 and execution.executor == "local" and execution.shard is None

    def resolve(self, data: Prepared) -> Models:
        return self.resolve_and_score(data, None)

    def resolve_and_score(
        self, data: Prepared, score: Callable[[CellGroup, str], None] | None
    ) -> Models:
        """A model that cannot run fails alone, unless none can."""
        cells, labelled = [], []
        for name in self.only or self.models:
            for trained in self.models[name]:
                rule, variant = data.pairings.rule, trained.variant
                cells.append(Cell(name, "", Role.GIVEN.value, "", rule, None, 0, variant))
                label = ", ".join(filter(None, (name * (len(self.models) > 1), variant))) or name
                labelled.append((label, trained))
        couples = draw_couples(data.dataset, HELD_OUT)
        uses = [partial(_score, score, cell, data.store) for cell in cells] if score else []
        outcomes = identify(
            labelled, data.dataset, data.store, self.settings, self._built, couples, uses
        )
        groups, errors = [], []
        for cell, outcome in zip(cells, outcomes, strict=True):
            if isinstance(outcome, KnownModel):
                is_held = len(cells) == 1 and self._built.holds(outcome.trained, "cpu")
                is_held &= not outcome.trained.may_be_stale
                groups.append(replace(_group(outcome, cell, data.store), is_built_here=is_held))
            else:
                has_diverged = isinstance(outcome.__cause__, FloatingPointError)
                errors += [] if has_diverged else [outcome]
                groups.append(CellGroup({cell: digest(cell.label)}, error_text(outcome)))
        identities = {label: trained.identity for label, trained in labelled}
        if len(errors) == len(groups) and not self.only:
            raise errors[0]
        is_known = self.settings.reading.test_recordings or self.settings.trained.held_out
        notes = dict([] if is_known else [unknown_overlap("the model was")])
        return Models(groups, list(notes), list(notes.values()), identities=identities)
