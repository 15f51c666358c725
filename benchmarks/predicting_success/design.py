"""What is trained, and where it is rolled out."""

from dataclasses import dataclass, field

import numpy as np

from lamaudit.models.pixel.designs import DESIGNS
from lamaudit.policy.benchmarks.metaworld import MetaWorld


@dataclass(frozen=True)
class Run:
    """One training of the pixel model. ``changes`` are arguments of its ``train``."""

    method: str
    trained_on: str = "real"
    changes: dict = field(default_factory=dict)

    @property
    def batch(self):
        """Fewer triples than pairs, so that every design's step costs about the same."""
        return 8 if DESIGNS[self.method].also_reconstructs else 32

    @property
    def name(self):
        changes = (f"{name}={value}" for name, value in self.changes.items())
        return " ".join([self.method, *changes, *["destroyed"] * (self.trained_on != "real")])


def _real(method, **changes):
    return Run(method, "real", changes)


# Each round is a mixture, so that a study which is cut short is still one.
ROUNDS = (
    (
        _real("lapa"),
        _real("adaworld", code_width=2),
        _real("alam"),
        Run("ac-lam", "destroyed"),
        _real("dlam"),
        _real("adaworld", network="fully-connected"),
    ),
    (
        _real("lapa", code_tokens=1),
        _real("adaworld"),
        Run("alam", "destroyed"),
        _real("ac-lam"),
        _real("dlam", algebra_weight=1.0),
        _real("rotvla"),
    ),
    (
        Run("lapa", "destroyed"),
        _real("adaworld", bottleneck_weight=0.01),
        _real("alam", objective="unconstrained"),
        _real("ac-lam", code_tokens=1),
        _real("dlam", code_tokens=1, code_width=2),
        _real("rotvla", code_width=3),
    ),
    (
        Run("adaworld", "destroyed"),
        _real("adaworld", code_width=4, code_noise=0.5),
        _real("alam", algebra_weight=0.1),
        _real("ac-lam", network="fully-connected"),
        Run("dlam", "destroyed"),
        _real("rotvla", objective="unconstrained"),
    ),
)


@dataclass(frozen=True)
class Setting:
    """A world in which the models are compared with each other.

    Attributes:
        chooses: Whether the default measures are chosen on it; the other settings confirm them.
        seed: Of its training runs. No two settings share one.
        side: Of the frames that its models take.
        checkpoints: The steps at which a run gives a model. It ends at the last.
        reading: Its flags for ``score``.
        policy: Its flags for ``policy``.
    """

    name: str
    benchmark: str
    chooses: bool
    seed: int
    side: int
    checkpoints: tuple
    reading: dict
    policy: dict

    def recordings(self, folder):
        """What ``score`` reads. Meta-World's demonstrations are recorded into ``folder`` once."""
        if self.benchmark != "metaworld":
            return self.benchmark
        task, count = self.policy["task"], self.policy["demos"]
        paths = [folder / f"{number}.npz" for number in range(count)]
        if not (folder / "complete").exists():
            folder.mkdir(parents=True, exist_ok=True)
            demonstrations = MetaWorld((task,), 64).demonstrations(task, count)
            for path, (images, _, actions) in zip(paths, demonstrations, strict=True):
                np.savez(path, images=images, actions=actions)
            (folder / "complete").touch()
        return [
            (
                path.stem,
                dict(zip("ab", one["images"].swapaxes(0, 1), strict=True)),
                one["actions"],
                80,
            )
            for path, one in zip(paths, map(np.load, paths), strict=True)
        ]


def _pixel_world(nuisance, chooses, seed):
    reading = {"nuisance": nuisance, "succession_transitions": 200}
    policy = {"nuisance": nuisance, "seeds": 1, "epochs": 8, "episodes": 150}
    name = f"pixel world {nuisance:g}"
    return Setting(name, "pixel-world", chooses, seed, 16, (500, 1000), reading, policy)


SETTINGS = (
    _pixel_world(0.01, chooses=True, seed=1),
    _pixel_world(0.03, chooses=True, seed=2),
    _pixel_world(0.05, chooses=False, seed=3),
    Setting(
        "Meta-World",
        "metaworld",
        chooses=False,
        seed=4,
        side=32,
        checkpoints=(600,),
        reading={"gap": 4, "stride": 1, "camera": "all", "succession_transitions": 200},
        policy={
            **{"task": "faucet-open-v3", "demos": 20, "camera": (0, 1), "labels": 256},
            **{"seeds": 1, "epochs": 15, "episodes": 25, "max_steps": 80},
        },
    ),
)
