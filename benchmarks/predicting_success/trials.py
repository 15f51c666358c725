"""One round in one setting: train its models, score them, and clone policies on their codes."""

import json
import time

import numpy as np
from safetensors.torch import load_file, save

import lamaudit
from lamaudit.api.datasets import read_datasets
from lamaudit.audit.prepare import encoded_datasets
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import atomic_path
from lamaudit.features.frame_store import FrameStore
from lamaudit.models.examples import training_examples
from lamaudit.models.observations import Observations
from lamaudit.models.pixel.training import train
from lamaudit.models.training_data import TrainingData
from lamaudit.pairing.pairings import Pairings
from lamaudit.policy.arms import CODES
from lamaudit.sources.recipe.method import PIXEL_VERSION
from lamaudit.sources.settings import ScoreSettings

_ONE_CORE = {"workers": 1, "device": "cpu", "pictures": False}


def _write(path, content):
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _training_data(setting, recordings):
    """By pairing: the training recordings of ``score``'s own split, in memory."""
    settings = ScoreSettings(**setting.reading, **_ONE_CORE)
    (dataset,) = encoded_datasets(
        read_datasets([recordings], settings)[0], settings, on_frames=True
    )
    pixels, pairings = lamaudit.Pixels((setting.side,) * 2), Pairings(dataset, settings.pairing)
    frames = FrameStore(dataset, pixels.size)[np.arange(len(dataset.state_frame))]
    found = {}
    for pairing in ("real", "destroyed"):
        examples = training_examples(pairings, pairing, setting.seed)
        columns = [*examples.pair.T, *examples.triple.T]
        states = dict(zip(["source", "target", *"abc"], columns, strict=True))
        found[pairing] = TrainingData(Observations(frames, pixels), states)
    return found


def _trained(run, setting, data, folder):
    """The run's models by step. It trains unless their weights are in ``folder``."""
    design = digest(PIXEL_VERSION, vars(run), setting.seed, setting.side, setting.checkpoints)
    paths = {step: folder / f"{design}-{step}.safetensors" for step in setting.checkpoints}
    # Runs do not share a seed, since the intervals take them to be independent.
    arguments = {"data": data, "method": run.method, "seed": int(design[:7], 16), **run.changes}
    arguments.setdefault("network", "plain-convolutional")

    def keep(model, step):
        if step in paths:
            _write(paths[step], save({k: v.contiguous() for k, v in model.state_dict().items()}))

    if not all(path.exists() for path in paths.values()):
        train(**arguments, steps=max(paths), batch=run.batch, on_checkpoint=keep)
    models = {step: train(**arguments, steps=0) for step in paths}
    for step, model in models.items():
        model.load_state_dict(load_file(paths[step]))
    return models


def _measures(results, name):
    """A model's numbers on real test pairs, at its first code level."""
    rows = [row for row in results.rows if row.family == name and row.split == "test"]
    return {
        row.measure: row.value
        for row in rows
        if row.level == rows[0].level and row.scored_on in ("", "real") and not row.horizon
    }


def _success(results, objective, variant=""):
    """The success of each policy seed."""
    wanted = ("success", objective, variant)
    return [
        row.value for row in results.rows if (row.measure, row.objective, row.variant) == wanted
    ]


def round_file(out, setting, runs):
    """Where a round's record is kept. Its name changes with the design."""
    design = digest(vars(setting), [vars(run) for run in runs])
    return out / setting.name.replace(" ", "-") / f"round-{design[:8]}.json"


def run_round(out, setting, runs):
    """Write the round's record, unless it is there. Each of its three parts resumes."""
    if (path := round_file(out, setting, runs)).exists():
        return
    folder, started = path.parent, time.process_time()
    (folder / "weights").mkdir(parents=True, exist_ok=True)
    recordings = setting.recordings(folder / "demonstrations")
    data = _training_data(setting, recordings)
    models, about = {}, {}
    for run in runs:
        for step, model in _trained(run, setting, data[run.trained_on], folder / "weights").items():
            name = f"{run.name} at {step}"
            models[name], about[name] = model, {"run": run.name, "step": step}
    seconds = [time.process_time() - started]
    shared = {"model": models, "encode_batch": 256, **_ONE_CORE}
    scored = lamaudit.score(
        recordings, out=folder / "score", held_out=True, **shared, **setting.reading
    )
    seconds.append(time.process_time() - started)
    cloned = lamaudit.policy(setting.benchmark, out=folder / "policy", **shared, **setting.policy)
    seconds.append(time.process_time() - started)
    record = {
        "models": [
            {**one, "success": _success(cloned, CODES, name), "measures": _measures(scored, name)}
            for name, one in about.items()
        ],
        "references": {arm: _success(cloned, arm) for arm in ("few-labels", "all-labels")},
        "failures": {**scored.failures, **cloned.failures},
        "seconds to train, score and clone": np.diff([0, *seconds]).tolist(),
    }
    _write(path, json.dumps(record, indent=1).encode())
