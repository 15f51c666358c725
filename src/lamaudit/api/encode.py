"""``lamaudit encode``."""

from __future__ import annotations

import os
import shlex
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.adapter_gap import at_trained_gap
from lamaudit.api.adapter_record import adapters_used
from lamaudit.api.command import command
from lamaudit.api.datasets import source_words
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.settings import resolve
from lamaudit.core.storage.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.formats import larybench
from lamaudit.data.formats.larybench_lists import PairList, list_paths, read_list
from lamaudit.data.load import Source, load_dataset
from lamaudit.features.extract import with_features
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.settings import devices
from lamaudit.models.protocol import Model
from lamaudit.sources.export.blocks import code_blocks
from lamaudit.sources.export.layouts import ArrayLayout, CodeLayout, LaryLayout, larybench_name
from lamaudit.sources.export.output import Output
from lamaudit.sources.export.settings import EncodeSettings
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.declared import all_take_frames
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.sources.trained.names import listed_models, model_words, named_models
from lamaudit.sources.trained.trial import KnownModel, identify

_ABOUT_AUDITS = (
    *("too-small-to-audit", "absolute-actions", "discrete-actions", "pooled-actions"),
    *("unusable-splits", "carved-split", "straddling-groups", "recordings-without-split"),
)


@dataclass(frozen=True)
class Encoded:
    """What ``encode`` wrote.

    Attributes:
        files: The files and folders in ``folder``, apart from ``encoded.json``.
        levels: The shape of one code at each level, the primary one first.
        larybench: The arguments of LARYBench's ``regress``, if the codes are in its layout.
        dropped: How many items of the data were left out, by reason.
    """

    folder: Path
    transitions: int
    files: tuple[str, ...]
    levels: dict[str, tuple[int, ...]]
    larybench: str
    dropped: dict[str, int]
    warnings: tuple[Notice, ...]


def _read(data: Source, settings: ScoreSettings) -> tuple[Dataset, list[PairList]]:
    """The data set, and its lists if it is LARYBench's. All of those are read, without actions."""
    reading, lists = settings.reading, []
    if isinstance(data, str | os.PathLike) and larybench.recognises(Path(data).expanduser()):
        lists = [read_list(path) for path in list_paths(Path(data).expanduser())]
        with_unseen = len(lists) > 1 and any(one.split == "unseen" for one in lists)
        reading = reading.changed(
            action=("none",), official_split="unseen" if with_unseen else None
        )
    dataset = load_dataset(data, reading)
    if dataset.frames is None and dataset.features is None:
        remedy = "Name the folder of videos with --videos."
        raise InputError("has annotations, but neither video nor features", remedy, dataset.name)
    return dataset, lists


def _tried(
    name: str, trained: Trained, dataset: Dataset, store: Store, settings: ScoreSettings
) -> tuple[KnownModel, Dataset]:
    """The model after the quick checks, and the data set with any features that it needs."""
    built = LastBuilt()
    if dataset.features is not None or not all_take_frames({name: [trained]}, settings, built):
        (dataset,) = with_features(dataset, settings.features, settings.execution)
    elif settings.features.encoder:
        raise InputError("takes frames, so --encoder can have no effect", "Leave it out.", name)
    (known,) = identify([(name, trained)], dataset, store, settings, built)
    if not isinstance(known, KnownModel):
        raise known
    if "nondeterministic" in known.first.outputs.arrays:
        message = "The code is random or depends on its batch, and was written as it came."
        dataset = dataset.with_warnings(Notice("nondeterministic-code", message))
    return known, dataset


def encode(
    data: Source,
    *,
    model: str | Model | Any,
    out: str | Path,
    config: str | Path | None = None,
    **settings: Any,
) -> Encoded:
    """Write a trained model's code for every transition to the folder ``out``.

    ``codes.npy`` has a row for each transition, and ``index.csv`` says which pair that is. For
    LARYBench's lists, the files are those that its own probe reads. A repeated call goes on where
    the last one stopped.

    Args:
        data: A features file, a folder of recordings, a Hub id, an iterable of episodes, or one of
            LARYBench's regression lists.
        model: ``FILE.py:OBJECT``, an adapter's name, a model, or a function that builds one.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit encode``, such as ``checkpoint="last.pt", gap=5``.
    """
    if isinstance(settings.get("checkpoint"), os.PathLike):
        settings["checkpoint"] = [settings["checkpoint"]]
    chosen = resolve(EncodeSettings, settings, config)
    given = [one for _, one in listed_models(model)]
    usual, gap_flags = at_trained_gap(given, chosen.as_for_score(), out)
    models = [(name, one) for name, each in named_models(model, usual).items() for one in each]
    if len(models) > 1 or len(chosen.features.encoder) > 1:
        remedy = "Run encode once for each model, checkpoint and encoder, each with its own --out."
        raise InputError("a folder holds the codes of one model", remedy)
    device, (name, trained) = devices(chosen.execution)[0], models[0]
    dataset, lists = _read(data, usual)
    words = ["encode", *source_words([data]), *model_words(model), "--out", out, *gap_flags]
    with command(words, out, chosen.changed(reading=usual.reading)) as run:
        run.provenance |= adapters_used({name: [trained]})
        known, dataset = _tried(name, trained, dataset, run.store, usual)
        layout: CodeLayout = ArrayLayout(dataset)
        regress = ""
        if lists:
            layout = LaryLayout(dataset, lists, larybench_name(name))
            gap = dataset.facts["gap"]
            regress = shlex.join(
                ["--model", larybench_name(name), "--dataset", dataset.name, "--stride", str(gap)]
            )
        warnings = tuple(one for one in dataset.warnings if one.code not in _ABOUT_AUDITS)
        count = len(dataset.source)
        about = {
            "layout": "larybench" if lists else "arrays",
            "model": name,
            "weights": known.weights,
            "dataset": dataset.name,
            "encoder": dataset.encoder,
            "transitions": count,
            "dropped": dataset.dropped,
            "warnings": list(map(asdict, warnings)),
            "provenance": run.provenance,
        }
        output = Output(run.folder, layout, digest(known.behaviour, layout.identity), count)
        # One process does all the work, so on a CPU it may use every core.
        with nullcontext() if device == "cpu" else confined_to(device):
            blocks = partial(code_blocks, known, dataset, device)
            record = output.complete(blocks, about, chosen.overwrite)
    levels = {level: tuple(shape) for level, shape in record["levels"].items()}
    folder, files = Path(out).expanduser(), tuple(record["files"])
    return Encoded(folder, count, files, levels, regress, dataset.dropped, warnings)
