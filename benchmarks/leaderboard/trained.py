"""The baselines that train on a suite's episodes. Weights are kept in the work folder."""

from functools import cache

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import lamaudit
from lamaudit.core.hashing import digest
from lamaudit.data.load import load_dataset
from lamaudit.models.observations import Observations, frame_table
from lamaudit.models.pixel.designs import pixel_settings
from lamaudit.models.pixel.model import PixelModel
from lamaudit.models.pixel.training import train
from lamaudit.usercode.user_code import seeded

INVERSE_STEPS = 1500


@cache
def episodes(folder, pixels):
    """Every triple of the episodes, with the frames in memory, and the first action of each."""
    data = load_dataset(folder)
    frames = frame_table(data, pixels)[np.arange(len(data.state_frame))]
    first = np.flatnonzero(data.following >= 0)
    a, b, c = data.source[first], data.target[first], data.target[data.following[first]]
    states = {"source": a, "target": b, "a": a, "b": b, "c": c}
    return lamaudit.TrainingData(Observations(frames, pixels), states, data.action[first])


def keep(model, path):
    save_file({name: part.contiguous() for name, part in model.state_dict().items()}, path)
    return model.eval()


def design(folder, method, **changes):
    """One of lamaudit's pixel designs, at its defaults."""
    kept = folder.with_name(f"{method}-{digest(changes)}.safetensors")
    if kept.exists():
        model = PixelModel(method, (3, 32, 32), pixel_settings(method, changes))
        model.load_state_dict(load_file(kept))
        return model.eval()
    return keep(train(episodes(folder, lamaudit.Pixels((32, 32))), method, **changes), kept)


class InverseModel(nn.Module):
    """A small convolutional network whose code is its estimate of the action."""

    pixels = lamaudit.Pixels((96, 96), scale="signed")

    def __init__(self, dimensions):
        super().__init__()
        layers = [nn.Conv2d(6, 16, 4, 3), nn.BatchNorm2d(16), nn.ReLU()]
        for inputs, outputs in ((16, 32), (32, 48), (48, 64)):
            layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, dimensions))

    def forward(self, source, target):
        return self.layers(torch.cat([source, 4 * (target - source)], dim=1))


def inverse_model(folder):
    """It is trained on the true actions, with each pair also played backwards."""
    data, kept = episodes(folder, InverseModel.pixels), folder.with_name("inverse.safetensors")
    with seeded(0):
        model = InverseModel(len(data[0]["anchor"]))
    if kept.exists():
        model.load_state_dict(load_file(kept))
        return model.eval()
    del data.states["a"], data.states["b"], data.states["c"]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=INVERSE_STEPS)
    for batch in data.batches(INVERSE_STEPS, 16, seed=0):
        source, target, action = batch["source"], batch["target"], batch["anchor"].float()
        read = model(torch.cat([source, target]), torch.cat([target, source]))
        optimiser.zero_grad()
        nn.functional.mse_loss(read, torch.cat([action, -action])).backward()
        optimiser.step()
        schedule.step()
    return keep(model, kept)
