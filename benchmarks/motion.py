"""How much of the true action the measured motion gives, and the pick when actions are hidden.

    python benchmarks/motion.py actions FOLDER   # FOLDER holds the sets that SETS names
    python benchmarks/motion.py picks FOLDER --out DIR

`actions` fits a linear map each way between the motion that counts and the action (its mean over
the transition, each dimension standardised), and scores it on recordings that the fit never saw.
`picks` ranks hand-built codes of Push-T with the actions, and again without them.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict

import lamaudit
from lamaudit.core.storage.store import Store
from lamaudit.data.load import load_dataset
from lamaudit.data.nuisances import distractor, paste, shake
from lamaudit.data.settings import DataSettings
from lamaudit.features.cache import cache_folder
from lamaudit.features.motion import transition_motion

PUSHT = {"gap": 5, "relative_actions": True, "max_recordings": 60}
SETS = {
    "pusht_zarr": PUSHT,
    "lerobot_v21_cr5": {"gap": 5, "max_recordings": 40},
    "rlds_bridge": {"gap": 1},
    "lerobot_v21_g1": {"gap": 10, "relative_actions": True},
    "lerobot_v20_gr1": {"gap": 10, "relative_actions": True},
    "lerobot_v30_droid": {"gap": 5, "relative_actions": True, "action": "action.joint_position"},
}
FOLDS = 5


def held_out_r2(inputs, target, groups):
    folds = GroupKFold(min(FOLDS, len(set(groups))))
    fit = RidgeCV(np.logspace(-2, 4, 13))
    guess = cross_val_predict(fit, inputs / inputs.std(), target, groups=groups, cv=folds)
    return r2_score(target, guess, multioutput="variance_weighted")


def actions(folder, names):
    print(
        "set | gap | recordings | transitions | lost | camera | persistence | things | all | back"
    )
    for name in names or SETS:
        data, began = load_dataset(folder / name, DataSettings(**SETS[name])), time.process_time()
        motion = transition_motion(data, np.arange(len(data.source)), Store(cache_folder()))
        counted, parts = motion.counted()
        kept = np.isfinite(counted[:, 0])
        action = data.action.reshape(len(kept), -1, len(data.action_names)).mean(axis=1)[kept]
        action = action[:, action.std(axis=0) > 1e-6]
        action, counted, groups = action / action.std(axis=0), counted[kept], data.group[kept]
        if len(set(groups)) == 1:  # One recording is cut into blocks of time.
            groups = np.arange(len(groups)) * FOLDS // len(groups)
        things = counted[:, np.array(parts) == "things"]
        fits = [(things, action), (counted, action), (action, counted)]
        facts = name, data.facts["gap"], len(data.recordings), len(kept), (~kept).sum()
        numbers = [motion.persistence(0), *(held_out_r2(*fit, groups) for fit in fits)]
        cost = f"{time.process_time() - began:.0f} CPU s"
        print(*facts, *motion.kinds, *(f"{x:.2f}" for x in numbers), cost, sep=" | ", flush=True)


def centre(weights):
    axis = torch.linspace(-1, 1, weights.shape[-1])
    weights = weights.clamp(min=0) + 1e-9
    moments = torch.stack([weights.sum(1) @ axis, weights.sum(2) @ axis], dim=1)
    return moments / weights.sum((1, 2))[:, None]


def pusher(frames):
    return centre(frames[:, 2] - frames[:, 0] - 0.3)


def disc(frames):
    return centre(frames[:, 0] - frames[:, 2] - 0.3)


def step(a, b):
    return pusher(b) - pusher(a)


def noise(a, b):
    """Of unit variance, and a function of the two frames."""
    sums = (255 * (a + 2 * b)).round().double().sum((1, 2, 3))[:, None]
    return (2**0.5 * torch.sin(sums * torch.tensor([12.9898, 78.233]).double())).float()


def turned(a, b):
    angle = 3 * pusher(a).sum(dim=1)
    return torch.view_as_real(torch.view_as_complex(step(a, b)) * torch.exp(1j * angle))


CODES = {
    "noise": noise,
    "source": lambda a, b: pusher(a),
    "target": lambda a, b: pusher(b),
    "size": lambda a, b: step(a, b).norm(dim=1, keepdim=True),
    "shake": lambda a, b: centre(b[:, 1] - b[:, 2] - 0.2) - centre(a[:, 1] - a[:, 2] - 0.2),
    "disc": lambda a, b: disc(b) - disc(a),
    "turned": turned,
    "noisy": lambda a, b: step(a, b) + 0.1 * noise(a, b),
    "pusher": step,
}


class Disturbed:
    """Frames from a shaken camera, or with a red disc that goes this far in each frame."""

    def __init__(self, frames, jolt=0.0, size=0.0, speed=0.0):
        self.frames, self.how, self.cameras = frames, (jolt, size, speed), frames.cameras

    def length(self, recording):
        return self.frames.length(recording)

    def fingerprint(self, recording):
        return f"{self.frames.fingerprint(recording)} {self.how}"

    def read(self, recording, numbers):
        (jolt, size, speed), rng = self.how, np.random.default_rng(recording)
        patch, count = distractor(rng), self.length(recording)
        patch[..., 0], patch[..., 1:3] = 255, patch[..., 1:2] // 2
        heading = np.cumsum(rng.normal(0, 0.5, count))
        path = rng.random(2) + speed * np.cumsum([np.cos(heading), np.sin(heading)], axis=1).T
        path = 0.1 + np.abs(path % 1.6 - 0.8)  # It bounces off the walls.
        jolts = rng.normal(0, jolt, (count, 2))
        for number, (frame,) in zip(numbers, self.frames.read(recording, numbers), strict=True):
            yield (
                shake(paste(frame, patch, path[number], size) if size else frame, jolts[number]),
            )


SCENES = {
    "plain": ({}, ("noise", "source", "target", "size", "turned", "noisy", "pusher")),
    "shaken": ({"jolt": 0.02}, ("shake", "steadied")),
    "large disc": ({"size": 0.2, "speed": 0.03}, ("disc", "pusher")),
}
CODES["steadied"] = lambda a, b: step(a, b) - CODES["shake"](a, b)


def picks(folder, out, names):
    for code in CODES.values():
        code.pixels = lamaudit.Pixels((48, 48))
    for scene in names or SCENES:
        how, codes = SCENES[scene]
        reading = PUSHT | {"max_recordings": 30} if how else PUSHT
        data = load_dataset(folder / "pusht_zarr", DataSettings(**reading))
        data = replace(data, frames=Disturbed(data.frames, **how)) if how else data
        hidden = replace(data, action=None, action_names=())
        for seen, question in ((data, "action-content"), (hidden, "informative")):
            found = lamaudit.score(
                seen,
                model={name: CODES[name] for name in codes},
                out=out / f"{scene} {question}",
                questions=[question, "leakage"],
                held_out=True,
                page=False,
                pictures=False,
                workers=1,
            ).comparison
            told = (f"{m['name']} {m['test']:.2f} ({m['standing']})" for m in found["models"])
            print(f"{scene}, by {found['by']}: {', '.join(told)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["actions", "picks"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/motion"))
    parser.add_argument("--only", nargs="+", help="Some of the sets, or of the scenes.")
    given = parser.parse_args()
    if given.what == "actions":
        actions(given.folder, given.only)
    else:
        picks(given.folder, given.out, given.only)
