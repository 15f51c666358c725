"""What the auditing commands share: reading data sets, and auditing each of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from lamaudit.audit.conclusions import combine
from lamaudit.audit.flow import audit
from lamaudit.audit.prepare import Prepared, prepare
from lamaudit.audit.settings import AuditSettings, StudySettings
from lamaudit.audit.source import CodeSource
from lamaudit.core.errors import InputError, Unfinished
from lamaudit.core.memory import require_memory
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.near_copies import with_near_copies_grouped
from lamaudit.data.transitions.splits import require_auditable
from lamaudit.features.extract import with_features
from lamaudit.jobs.settings import devices
from lamaudit.questions import QUESTIONS

_PIXEL_SPACE = (
    "Step sizes are matched, and the references built, in the `pixels` space (frames reduced to "
    "16 x 16). Choose other features with --encoder."
)


def source_words(sources: Sequence[Source]) -> list[str]:
    """The sources as a command line would name them."""
    return [str(one) if isinstance(one, str | os.PathLike) else "DATA" for one in sources]


def read_datasets(sources: Sequence[Source], settings: StudySettings) -> list[Dataset]:
    """Read every source, refuse what is too small to audit, and give each its own name."""
    if not sources:
        raise InputError("no data was given", "Name a features file or a folder of recordings.")
    if settings.test_recordings and any(isinstance(source, Dataset) for source in sources):
        remedy = "Pass test_recordings when you load it, or give its path."
        raise InputError("a data set that is already loaded cannot be split again", remedy)
    if settings.device != "auto":
        devices(settings)  # Refuses a device that is not there, before the data is read.
    datasets: dict[str, Dataset] = {}
    for source in sources:
        dataset = load_dataset(source, settings)
        require_auditable(dataset)
        # Each draw holds a count for each test recording, and is copied twice.
        tested = len(dataset.recordings_in("test"))
        work = f"resampling {tested:,} test recordings {settings.bootstrap_draws:,} times"
        require_memory(24 * tested * settings.bootstrap_draws, work, "Lower --bootstrap-draws.")
        name, copy = dataset.name, 1
        while name in datasets:
            copy += 1
            name = f"{dataset.name}-{copy}"
        datasets[name] = replace(dataset, name=name)
    return list(datasets.values())


def encoded_datasets(
    datasets: Sequence[Dataset], settings: StudySettings, on_frames: bool = False
) -> list[Dataset]:
    """Each data set under each encoder, with its final splits.

    Args:
        on_frames: The models read frames. They need no encoder, so none is downloaded for them.
    """
    ready = []
    for dataset in datasets:
        encoding = settings
        if on_frames and dataset.features is None and not settings.encoder:
            say(_PIXEL_SPACE)
            dataset = dataset.with_warnings(Notice("pixel-space", _PIXEL_SPACE))
            encoding = settings.model_copy(update={"encoder": ("pixels",)})
        encoded = with_features(dataset, encoding, encoding)
        ready += [with_near_copies_grouped(one, settings) for one in encoded]
    return ready


def prepare_datasets(
    datasets: Sequence[Dataset], settings: StudySettings, store: Store, on_frames: bool = False
) -> list[Prepared]:
    """The ``encoded_datasets``, with their pairings."""
    ready = encoded_datasets(datasets, settings, on_frames)
    return [prepare(dataset, settings, store) for dataset in ready]


def _departures(settings: StudySettings, parts: Sequence[Results]) -> list[str]:
    """Where an audit departs from the paper's protocol, in sentences."""
    rules = {facts["facts"]["triple rule"] for part in parts for facts in part.datasets}
    found = [
        "A verdict rests on one interval that holds the variance of seeds and of test recordings.",
        "Impostors keep a stated distance from the true successor and the source's predecessor.",
    ]
    if "post" in rules:
        found.append("Triples are (pre_i, post_i, post_i+1), the paper's second rule.")
    if settings.swap == "uniform":
        found.append("Impostors are drawn uniformly, without matching the step's size.")
    if not settings.realisations:
        found.append("Each seed has a destroyed pairing of its own, where the paper crosses 3 x 3.")
    if isinstance(settings, AuditSettings) and (settings.steps, settings.batch) != (3000, 256):
        found.append(
            f"Training takes {settings.steps:,} steps of batch {settings.batch}, "
            "where the paper takes 3,000 of 256."
        )
    if isinstance(settings, AuditSettings) and "learned" in settings.states:
        found += settings.penalty_departures()
    return found


def _attempt(audit: Callable[[], Results]) -> Results | Unfinished:
    try:
        return audit()
    except Unfinished as error:
        return error


def each_part(audits: Iterable[Callable[[], Results]]) -> list[Results]:
    """Run every data set's audit. A shard or a detached run does its share of all of them."""
    attempts = [(audit, _attempt(audit)) for audit in audits]
    # Other shards may have ended the earlier parts meanwhile, and the last to end must report.
    look_again = bool(attempts) and isinstance(attempts[-1][1], Results)
    outcomes = [
        _attempt(audit) if look_again and isinstance(outcome, Unfinished) else outcome
        for audit, outcome in attempts
    ]
    if unfinished := [outcome for outcome in outcomes if isinstance(outcome, Unfinished)]:
        raise max(unfinished, key=lambda error: error.exit_status)
    return [outcome for outcome in outcomes if isinstance(outcome, Results)]


def audit_each(
    datasets: Sequence[Prepared],
    source_for: Callable[[Prepared], CodeSource],
    kind: str,
    subject: str,
) -> Results:
    """Audit each data set on its own questions, and put the parts together.

    Args:
        source_for: Gives the code source of a data set.
        kind: As in ``Results``. A ``score`` trains nothing, so it departs from no protocol.
        subject: What is audited, in a sentence or two.
    """

    def part(data: Prepared) -> Results:
        return audit(data, source_for(data), [QUESTIONS[name] for name in data.settings.questions])

    parts = each_part(partial(part, data) for data in datasets)
    common = set.intersection(*(set(one.warnings) for one in parts))
    for data, one in zip(datasets, parts, strict=True):
        one.warnings = [
            replace(notice, message=f"At {data.variant}: {notice.message}")
            if data.variant and notice not in common
            else notice
            for notice in one.warnings
        ]
    results = combine(parts, kind, subject)
    if kind != "score":
        results.provenance["departures"] = _departures(datasets[0].settings, parts)
    return results
