"""``result.json``: one model on one suite, with enough to compare it with any other."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from lamaudit.bench.design import CLEAN, TASKS
from lamaudit.bench.scoring import Measured
from lamaudit.bench.settings import Training
from lamaudit.bench.suite import WORLDS
from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.core.storage.files import refuse_newer
from lamaudit.core.text import read_text
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Interval, StandardError

FORMAT = 1
RESULT_FILE, MODELS_FOLDER = "result.json", "models"
LEADERBOARD = Path(__file__).parent / "leaderboard"
"""It has a folder for each suite, with a result for each baseline."""

_DRAWS, _DIGITS = 2000, 4


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TaskResult(_Record):
    """One task.

    Attributes:
        score: The R^2 of the action, or zero where that is negative.
        interval: Its 95% interval over scenes.
        r2: The R^2 itself.
        alone: The score from the code alone, without the source.
    """

    score: float
    interval: Interval
    r2: float
    alone: float


class Code(_Record):
    """The code that was scored: the model's first level. ``width`` counts numbers or tokens."""

    level: str = ""
    width: int
    tokens: bool = False


class Result(_Record):
    """One model on one suite.

    Attributes:
        score: The mean of the tasks' scores, with its 95% ``interval`` over scenes.
        alone: The same from the code alone.
        dimensions: The score of each dimension of the action, on the task ``clean``.
        parts: The shares of the code's variance; all zero for a constant.
        responses: The code's SD under a nuisance alone, over its SD under the actions alone. It is
            None where the actions leave the code as it is.
        weights: A hash of the model's weights, or of its file of codes.
        source: A hash of the model's source file and checkpoint.
        encoder: What made the features, if the model takes any.
        about: A sentence on the model, for the leaderboard.
        departures: How the run differed from the suite, in sentences.
        frames: A hash of the frames, which differs between renderers.
        explained: By task, each scene's part in the numerator of the R^2.
        variance: The same for the denominator.
    """

    format: int = FORMAT
    suite: str
    model: str
    score: float
    interval: Interval
    tasks: dict[str, TaskResult]
    alone: float
    dimensions: dict[str, float]
    parts: dict[str, float]
    responses: dict[str, float | None]
    code: Code
    weights: str
    source: str = ""
    encoder: str = ""
    trained_on_episodes: Training = "unknown"
    about: str = ""
    departures: list[str] = []
    frames: str
    versions: dict[str, str]
    explained: dict[str, list[float]]
    variance: dict[str, list[float]]

    def replicates(self) -> Floats:
        """The main score, followed by its value in each resample of the scenes."""
        return _main(_r_squared(self.explained, self.variance))

    def text(self) -> str:
        """As JSON, with a line for each key."""
        items = self.model_dump(mode="json").items()
        return "{\n" + ",\n".join(f' "{key}": {json.dumps(one)}' for key, one in items) + "\n}\n"


@cache
def _resampling(scenes: int) -> Resampling:
    """Every task and every model share it, so that their differences are paired."""
    return Resampling(np.arange(scenes), _DRAWS)


def _r_squared(explained: Mapping[str, Any], variance: Mapping[str, Any]) -> dict[str, Floats]:
    sums = _resampling(len(variance[CLEAN])).sums
    return {
        task: sums(np.array(explained[task])) / sums(np.array(variance[task])) for task in TASKS
    }


def _main(by_task: Mapping[str, Floats]) -> Floats:
    return np.asarray(np.maximum(list(by_task.values()), 0).mean(axis=0))


def interval(replicates: Floats, scenes: int, confidence: float = 0.95) -> Interval:
    """The t interval of a value that is followed by its resamples."""
    half = StandardError.of_bootstrap(replicates[1:], scenes).half_width(confidence)
    return float(replicates[0] - half), float(replicates[0] + half)


def _rounded(value: float) -> float:
    return round(float(value), _DIGITS) + 0.0


def _score(value: float) -> float:
    return _rounded(min(max(value, 0), 1))


def numbers(measured: Measured, action_names: Iterable[str]) -> dict[str, Any]:
    """The fields of a ``Result`` that are measured."""
    explained, alone, variance = (
        {task: list(map(_rounded, values.sum(axis=1))) for task, values in by_task.items()}
        for by_task in (measured.explained, measured.explained_alone, measured.variance)
    )
    r2, r2_alone = _r_squared(explained, variance), _r_squared(alone, variance)

    def scored(replicates: Floats) -> dict[str, Any]:
        ends = interval(replicates, len(variance[CLEAN]))
        return {"score": _score(replicates[0]), "interval": list(map(_score, ends))}

    dimensions = measured.explained[CLEAN].sum(axis=0) / measured.variance[CLEAN].sum(axis=0)
    return {
        **scored(_main(r2)),
        "tasks": {
            task: {
                **scored(r2[task]),
                "r2": _rounded(r2[task][0]),
                "alone": _score(r2_alone[task][0]),
            }
            for task in TASKS
        },
        "alone": _score(_main(r2_alone)[0]),
        "dimensions": dict(zip(action_names, map(_score, dimensions), strict=True)),
        "parts": {name: _rounded(share) for name, share in measured.parts.items()},
        "responses": {name: one and _rounded(one) for name, one in measured.responses.items()},
        "explained": explained,
        "variance": variance,
    }


def _fault(result: Result) -> str:
    """What is wrong with a result that was edited or cut; empty if nothing is."""
    scenes = WORLDS[result.suite][0].scenes[-1]
    for by_task in (result.explained, result.variance):
        if any(len(by_task.get(task, ())) != scenes for task in TASKS):
            return f"it needs {scenes} scenes for each task"
    if set(result.tasks) != set(TASKS) or set(result.parts) != {"action", "scene", "both"}:
        return "it lacks a task or a part"
    if min(map(min, result.variance.values())) <= 0:
        return "a scene has no variance"
    r2 = _r_squared(result.explained, result.variance)
    stated = [result.score, *(result.tasks[task].score for task in TASKS)]
    found = [_score(one[0]) for one in (_main(r2), *r2.values())]
    return "" if np.allclose(stated, found, 0, 1e-3) else "its scores are not those of its scenes"


def checked(fields: Any, where: Path) -> Result:
    """A result from the JSON that was stored at ``where``."""
    remedy = "Give a result as `lamaudit bench` wrote it, or run that again."
    if isinstance(fields, dict) and isinstance(fields.get("format"), int):
        refuse_newer(fields["format"], FORMAT, where)
    try:
        result = Result.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        reason = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"is not a result of bench ({reason})", remedy, where) from None
    if result.suite not in WORLDS:
        raise InputError(f"is from an unknown suite, {result.suite!r}", "Upgrade lamaudit.", where)
    if fault := _fault(result):
        raise InputError(f"was changed after it was written: {fault}", remedy, where)
    return result


def read_result(path: Path) -> Result:
    """The result in a file."""
    try:
        fields = json.loads(read_text(path))
    except ValueError as error:
        remedy = "Give a result as `lamaudit bench` wrote it, or copy it again."
        raise InputError(f"is not valid JSON ({error})", remedy, path) from error
    return checked(fields, path)


def baselines(suite: str) -> list[Result]:
    """The results that come with the package."""
    return [read_result(path) for path in sorted((LEADERBOARD / suite).glob("*.json"))]
