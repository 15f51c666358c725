"""A plan, served to the user's own training code."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lamaudit.audit.prepare import notes_of
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.settings import resolve
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.media.frames import frames_of, with_notes
from lamaudit.data.read_log import ReadLog
from lamaudit.measures.codes import distinct_pairs
from lamaudit.models.objectives import objective_named
from lamaudit.models.observations import Observations, frames_digest, observations
from lamaudit.models.protocol import Model, Pixels, context_of, pixels_of
from lamaudit.models.stored_codes import level_key, select, to_arrays
from lamaudit.pairing.context import Timeline
from lamaudit.pairing.couples import draw_couples
from lamaudit.pairing.sampler import impostor
from lamaudit.questions import QUESTIONS
from lamaudit.sources.encoding import CodeCache, PairEncoder
from lamaudit.sources.plan.codes_file import save_codes
from lamaudit.sources.plan.files import CODES_FOLDER, PlanFiles, read_plan
from lamaudit.sources.settings import EncodingSettings, PlanSettings

if TYPE_CHECKING:
    from lamaudit.models.training_data import TrainingData


def _shows(dataset: Dataset, digest: str) -> bool:
    """Whether a data set's frames hold its states, and are those with this ``frames_digest``."""
    assert dataset.frames is not None
    lengths = np.array([dataset.frames.length(one) for one in range(len(dataset.recordings))])
    inside = (dataset.state_frame < lengths[dataset.state_recording]).all()
    return bool(inside) and frames_digest(dataset) == digest


class Plan:
    """The folder that ``lamaudit plan`` wrote.

    Args:
        data: The recordings, where frames are needed and they are not where they were.

    Attributes:
        cells: Every run of the plan, by name.
    """

    def __init__(self, folder: str | Path, data: Source | None = None) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.record = upgrade.plan_record(read_plan(self.folder))
        self.files = PlanFiles(self.folder, self.record["files"])
        self.identity: str = self.record["identity"]
        self.settings = PlanSettings(
            **upgrade.stored_settings(self.record["settings"], PlanSettings.offered())
        )
        self.cells = {cell["name"]: PlanCell(self, **cell) for cell in self.record["cells"]}
        self._source = self.record["source"] if data is None else data

    def cell(self, name: str) -> PlanCell:
        """The run of this name."""
        if name not in self.cells:
            raise unknown_name("cell", name, self.cells, self.folder)
        return self.cells[name]

    @property
    def questions(self) -> list[str]:
        """The planned questions, and any that lamaudit has gained since the plan was written."""
        known, planned = self.record["known_questions"], self.settings.design.questions
        return [name for name in QUESTIONS if name in planned or name not in known]

    @cached_property
    def dataset(self) -> Dataset:
        """The states, transitions, splits and features, without the frames."""
        return self.files.read_dataset(self.record["dataset"])

    @cached_property
    def training_recordings(self) -> frozenset[str]:
        """The only recordings that a cell may train on."""
        return frozenset(self.dataset.recordings_in("train"))

    @cached_property
    def with_frames(self) -> Dataset:
        """The data set with its frames, read again from the recordings if it had any."""
        if self.record["frames"] is None:
            return self.dataset
        remedy = "Name the recordings that it was made from, as in Plan(folder, data=PATH)."
        if self._source is None:
            raise InputError("does not know where its frames are", remedy, self.folder)
        reading = self.settings.reading.changed(test_recordings=None)
        # A time block answers to the name of its recording.
        names = {one for name in self.dataset.recordings for one in (name, name.rpartition("#")[0])}
        only = frozenset(names) if self.settings.takes_a_sample else None
        notes = notes_of(self.settings)
        found = load_dataset(self._source, reading, False, ReadLog(only=only, notes=notes))
        frames = with_notes(frames_of(found, self.dataset.recordings), notes)
        dataset = replace(self.dataset, frames=frames)
        if frames is None or not _shows(dataset, self.record["frames"]):
            raise InputError(f"was not made from {found.name} as it is now", remedy, self.folder)
        return dataset

    def observations(self, pixels: Pixels | None = None) -> Observations:
        """A function from state numbers to their features or, with ``pixels``, their frames."""
        if pixels is None:
            return Observations(self.dataset.features, None, Timeline(self.dataset))
        return observations(self.with_frames, pixels, self.settings.features.cache_dir)[0]


@dataclass(frozen=True, eq=False)
class PlanCell:
    """One run of a plan. Its fields are those of its entry in ``plan.json``.

    Attributes:
        objective: ``untrained`` is the model as this seed initialises it.
        existing: Whether it is a run that you already have.
        steps: The shared schedule, if the plan sets one.
        codes: The file for its codes at each checkpoint; under "" if only its end is scored.
        added: The queries that were added to the plan later, each with its own ``codes``.
    """

    plan: Plan = field(repr=False)
    name: str
    objective: str
    trained_on: str
    seed: int
    realisation: int
    existing: bool
    steps: int | None
    train: str | None
    queries: str
    rows: int
    codes: Mapping[str, str]
    added: Sequence[Mapping[str, Any]] = ()

    @cached_property
    def additions(self) -> list[PlanCell]:
        """This run under each set of ``added`` queries, with its own ``pairs`` and ``save``."""
        return [replace(self, **entry, added=()) for entry in self.added]

    @cached_property
    def pairs(self) -> Indices:
        """(rows, 2) the source and target states to encode, in the order of the codes."""
        return self.plan.files.read_pairs(self.queries)

    @cached_property
    def context(self) -> Indices:
        """(rows, frames) the states of each pair's context, under the plan's ``--context``."""
        source, target = self.pairs.T
        return Timeline(self.plan.dataset).context(source, target, self.plan.settings.context)

    def training_data(self, pixels: Pixels | None = None) -> TrainingData:
        """The torch Dataset that a recipe would get for this cell."""
        from lamaudit.models.training_data import TrainingData

        if self.train is None:
            cause = "is an existing run" if self.existing else "trains with your own sampler"
            raise InputError(f"{cause}, so it has no training list", "See the plan.", self.name)
        table = self.plan.files.read_table(self.train)
        states = {name: column for name, column in table.items() if "context" not in name}
        transition, anchors = states.pop("transition"), None
        if objective_named(self.objective).anchored:
            anchors = np.load(self.plan.files.verified("anchors.npy"))[transition]
        return TrainingData(
            self.plan.observations(pixels), states, anchors, self.plan.settings.context
        )

    def successor(
        self, recording: str, t: int, gap: int, *, length: int | None = None, features: Any = None
    ) -> int | None:
        """The frame that follows frame t in this cell: ``t + gap``, or its ``impostor``.

        It is None, in every arm alike, where there is no impostor; skip such a sample. A matched
        swap needs the recording's ``features``, and a uniform one its ``length``.
        """
        settings = self.plan.settings
        if not settings.own_sampler:
            remedy = "Plan with --own-sampler, so that the report can say so."
            raise InputError("trains on the plan's own lists", remedy, self.name)
        if str(recording) not in self.plan.training_recordings:
            remedy = "Sample from plan.training_recordings alone, or the test set leaks."
            raise InputError(f"{recording!r} is not a training recording", remedy, self.name)
        drawn = impostor(
            recording,
            t,
            gap,
            seed=self.realisation,
            length=length,
            features=features,
            settings=settings.pairing,
        )
        return drawn if drawn is None or self.trained_on == "destroyed" else int(t + gap)

    def _path(self, step: int | None) -> Path:
        if (key := str(step or "")) not in self.codes:
            if "" in self.codes:
                return self.plan.folder / self.codes[""]
            raise unknown_name("checkpoint step", key, self.codes, self.name)
        return self.plan.folder / self.codes[key]

    def save(self, codes: Any, *, step: int | None = None, **extras: Any) -> Path:
        """Store the codes of ``pairs``: an array, or a dict of named levels and ``ids``.

        Args:
            step: How many steps the model has trained for.
            extras: ``codebook_size``, ``composition`` or ``rotation_identity``.
        """
        levels = codes if isinstance(codes, Mapping) else {"": codes}
        arrays = {name if name == "ids" else level_key(name): levels[name] for name in levels}
        return self._save({**arrays, **extras}, step)

    def _save(self, arrays: Mapping[str, Any], step: int | None) -> Path:
        return save_codes(self._path(step), {**arrays, "steps": step}, self.pairs)

    def encode(
        self,
        model: Model,
        *,
        step: int | None = None,
        pixels: Pixels | None = None,
        batch: int | None = None,
        device: str | None = None,
        allow_nondeterministic: bool = False,
    ) -> Path:
        """Encode ``pairs`` with a model, on the device of its weights, and store the codes.

        It also encodes the ``additions``. To encode only one of them, call its own ``encode``.

        Args:
            device: Where a model that is no module takes its inputs.
            allow_nondeterministic: Take a code that is random or depends on its batch as it is.
        """
        from lamaudit.models.wrapper import WrappedModel

        planned, frames = self.plan.settings.context, context_of(model)
        if frames != planned and ((frames and self.train) or planned):
            cause = f"was planned with --context {planned}, and the model takes {frames}"
            raise InputError(cause, f"Plan with --context {frames}, or mend the model.", self.name)
        inputs = self.plan.observations(pixels or pixels_of(model))
        given = {"encode_batch": batch, "allow_nondeterministic": allow_nondeterministic}
        wrapped = WrappedModel(model, device or "cpu")
        encoder = PairEncoder(wrapped, inputs, resolve(EncodingSettings, given))
        with wrapped.running():
            for addition in self.additions:
                addition._encode(encoder, step)
            return self._encode(encoder, step)

    def _encode(self, encoder: PairEncoder, step: int | None) -> Path:
        own = encoder.model.composition
        algebra = {"composition": own.name, "rotation_identity": own.identity}
        (folder := self.plan.folder / CODES_FOLDER).mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as blocks:
            splits = ("val", "test") if self.plan.settings.queries_only else ("test",)
            cache = CodeCache(Store(blocks), "blocks", draw_couples(self.plan.dataset, splits))
            levels = cache.complete(distinct_pairs([self.pairs]), encoder, copies=2)
            return self._save({**to_arrays(select([levels], self.pairs)), **algebra}, step)
