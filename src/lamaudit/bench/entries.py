"""From models, or from files of their codes, to results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.audit.scoring import SCORING_VERSION
from lamaudit.bench.export import queries
from lamaudit.bench.result import Code, Result, numbers
from lamaudit.bench.scoring import measure
from lamaudit.bench.settings import BenchSettings
from lamaudit.bench.suite import Suite
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import shortest_endings
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.data.dataset import Dataset
from lamaudit.features.extract import with_features
from lamaudit.jobs.devices import one_thread
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.models.stored_codes import Levels, require_finite, select
from lamaudit.models.tokens import with_tokens
from lamaudit.sources.plan.codes_file import read_codes
from lamaudit.sources.trained.declared import all_take_frames
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.sources.trained.trial import KnownModel, identify

_RANDOM = "The code is random, or depends on its batch."


def _measured(suite: Suite, levels: Levels) -> dict[str, Any]:
    """The fields of a ``Result`` that follow from the codes of ``suite.pairs``."""
    level, codes = next(iter(levels.items()))
    width = codes.ids.shape[1] if codes.is_tokens and codes.ids is not None else codes.width
    # On one thread, so that the scores do not depend on the machine's cores.
    with one_thread():
        measured = measure(suite, codes)
    return {
        **numbers(measured, suite.design.action_names),
        "code": Code(level=level, width=width, tokens=codes.is_tokens).model_dump(),
        "departures": suite.departures + [_RANDOM] * codes.nondeterministic,
    }


def _encode_and_measure(
    suite: Suite, known: KnownModel, store: Store, missing: tuple[str, ...], device: str
) -> Iterator[tuple[str, Entry]]:
    with known.trained.running():
        levels = known.codes(store, suite.pairs, device)
    yield missing[0], Entry(meta=_measured(suite, levels))


@dataclass(frozen=True, eq=False)
class Entries:
    """Scores what is entered into one suite.

    Attributes:
        versions: Those of lamaudit and the packages that it ran on.
    """

    suite: Suite
    settings: BenchSettings
    versions: Mapping[str, str]

    def _result(self, name: str, measured: Mapping[str, Any], **identity: Any) -> Result:
        return Result(
            suite=self.suite.design.name,
            model=name,
            trained_on_episodes=self.settings.trained_on_episodes,
            frames=self.suite.identity,
            versions={**self.versions, **self.suite.versions},
            **measured,
            **identity,
        )

    def of_files(self, paths: Sequence[Path]) -> list[Result]:
        """One result for each file with a code for every line of the exported queries."""
        paths = list(dict.fromkeys(path.expanduser().absolute() for path in paths))
        names = shortest_endings([path.with_suffix("") for path in paths])
        names = names if len(set(names)) == len(names) else shortest_endings(paths)
        results = []
        for name, path in zip(names, paths, strict=True):
            file = read_codes(path, queries(self.suite))
            try:
                require_finite(file.levels)
            except FloatingPointError as error:
                raise InputError(
                    "holds NaN or infinity", "Encode the pairs again.", path
                ) from error
            measured = _measured(self.suite, with_tokens(select([file.levels], self.suite.pairs)))
            results.append(
                self._result(self.settings.naming.name or name, measured, weights=file.content)
            )
        return results

    def _inputs(self, models: Mapping[str, Sequence[Trained]], built: LastBuilt) -> Dataset:
        """The suite's frames, with features if a model takes those."""
        settings = self.settings
        if not all_take_frames(models, settings.as_for_score(), built):
            return with_features(self.suite.dataset, settings.features, settings.execution)[0]
        if settings.features.encoder:
            raise InputError("--encoder is for models that take features", "Leave it out.")
        return self.suite.dataset

    def of_models(
        self, models: Mapping[str, Sequence[Trained]], store: Store
    ) -> tuple[list[Result], dict[str, str]]:
        """A result for each checkpoint of each model, and the reason for each that failed.

        Raises:
            LamauditError: All failed.
        """
        built, suite = LastBuilt(), self.suite
        dataset = self._inputs(models, built)
        named = [
            (", ".join(filter(None, (name * (len(models) > 1), one.variant))) or name, one)
            for name, checkpoints in models.items()
            for one in checkpoints
        ]
        tried = identify(named, dataset, store, self.settings.as_for_score(), built)
        outcomes = {name: outcome for (name, _), outcome in zip(named, tried, strict=True)}
        known = {name: one for name, one in outcomes.items() if isinstance(one, KnownModel)}
        errors = {name: one for name, one in outcomes.items() if not isinstance(one, KnownModel)}
        if not known:
            raise next(iter(errors.values()))
        scoring = (suite.identity, self.versions["lamaudit"], SCORING_VERSION)
        keys = {name: f"scores/{digest(one.identity, scoring)}" for name, one in known.items()}
        jobs = [
            Job((keys[name],), name, partial(_encode_and_measure, suite, one))
            for name, one in known.items()
        ]
        failed = run_jobs(jobs, store, self.settings.execution, f"Scoring on {suite.design.name}")
        failures = {name: error_text(error) for name, error in errors.items()}
        failures |= {name: failed[key] for name, key in keys.items() if key in failed}
        results = [
            self._result(
                name,
                store.read(keys[name]).meta,
                weights=one.weights,
                source=one.trained.identity,
                encoder="" if one.observations.pixels else dataset.encoder,
            )
            for name, one in known.items()
            if name not in failures
        ]
        if not results:
            raise LamauditError(next(iter(failed.values())))
        return results, failures
