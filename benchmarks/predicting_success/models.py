"""Training a setting's models, and loading them."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save

import lamaudit
from lamaudit.core.hashing import digest, random_stream
from lamaudit.models.observations import arrange
from lamaudit.models.pixel.designs import pixel_settings
from lamaudit.models.pixel.model import PixelModel
from lamaudit.models.pixel.training import train
from lamaudit.models.training_data import TrainingData

from .recordings import episodes, write


@cache
def training_frames(out, setting):
    """The training frames as ``score`` hands them to a model, and the episode of each."""
    training, size = episodes(out, setting)[0], (setting.side,) * 2
    small = [
        [Image.fromarray(view).resize(size, Image.Resampling.BILINEAR) for view in views]
        for one in training
        for views in one.frames
    ]
    episode = np.repeat(np.arange(len(training)), [len(one.frames) for one in training])
    return torch.from_numpy(arrange(np.array(small), lamaudit.Pixels(size))), episode


def _training_data(out, setting, run):
    frames, episode = training_frames(out, setting)
    a = np.flatnonzero(episode[:-2] == episode[2:])
    b, c = a + 1, a + 2
    if run.shuffled:
        first, end = (episode.searchsorted(episode[a], side) for side in ("left", "right"))
        b, c = random_stream("shuffled").integers(first, end, (2, len(a)))
    states = {"source": a, "target": b, "a": a, "b": b, "c": c}
    if setting.distractor:
        clean, _ = training_frames(out, replace(setting, distractor=False))
        states |= {f"masked_{name}": rows + len(frames) for name, rows in states.items()}
        frames = torch.cat([frames, frames.lerp(clean, run.masked)])
    return TrainingData(lambda chosen, device="cpu": frames[chosen], states)


def _changes(run):
    return {"network": run.network, "batch": run.batch, **run.changes}


def _weights(out, setting, run, step):
    return out / setting.name / "weights" / f"{run.name}-{step}.safetensors"


def train_run(out, setting, run):
    """Store the run's checkpoints, unless they are there."""
    if _weights(out, setting, run, setting.checkpoints[-1]).exists():
        return

    def keep(model, step):
        if step in setting.checkpoints:
            weights = {name: one.contiguous() for name, one in model.state_dict().items()}
            write(_weights(out, setting, run, step), save(weights))

    # Runs do not share a seed, since the intervals take them to be independent.
    seed = int(digest(setting.name, run.name)[:7], 16)
    data, steps = _training_data(out, setting, run), setting.checkpoints[-1]
    train(data, run.method, seed, on_checkpoint=keep, fused=True, steps=steps, **_changes(run))


def load_models(out, setting, runs):
    """The checkpoints of these runs, by ``RUN-STEP``. Each follows the model protocol."""
    models = {}
    for run in runs:
        for step in setting.checkpoints:
            weights = load_file(path := _weights(out, setting, run, step))
            shape = (len(weights["mean"]), setting.side, setting.side)
            model = PixelModel(run.method, shape, pixel_settings(run.method, _changes(run)))
            model.load_state_dict(weights)
            models[path.stem] = model.eval()
    return models
