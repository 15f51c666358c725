"""What is trained, and where it is rolled out."""

from dataclasses import dataclass, field

from lamaudit.models.pixel.designs import DESIGNS

from .worlds import MetaWorld, PixelWorld


@dataclass(frozen=True)
class Run:
    """One training of the pixel model.

    Attributes:
        changes: Arguments of its ``train``.
        shuffled: Each target is a random frame of the source's recording.
    """

    method: str
    network: str
    changes: dict = field(default_factory=dict)
    shuffled: bool = False

    @property
    def batch(self):
        """Fewer triples than pairs, so that every design's step costs about the same."""
        return 12 if DESIGNS[self.method].also_reconstructs else 32

    @property
    def name(self):
        changes = (f"{name}{value}" for name, value in self.changes.items())
        return "-".join([self.method, self.network, *changes, *["shuffled"] * self.shuffled])


def _runs(network, *designs):
    return [Run(method, network, changes) for method, changes in designs]


RUNS = (
    *_runs(
        "convolutional",
        *((method, {}) for method in DESIGNS),
        ("lapa", {"code_tokens": 2}),
        ("adaworld", {"code_width": 2}),
        ("adaworld", {"code_width": 3}),
        ("adaworld", {"code_width": 6}),
        ("adaworld", {"bottleneck_weight": 0.01}),
        ("adaworld", {"code_width": 8, "code_noise": 0.5}),
        ("ac-lam", {"code_tokens": 1}),
        ("dlam", {"algebra_weight": 1.0}),
        ("dlam", {"code_tokens": 1, "code_width": 4}),
    ),
    *_runs("plain-convolutional", ("lapa", {}), ("adaworld", {}), ("adaworld", {"code_width": 4})),
    *_runs(
        "flattening",
        *((method, {}) for method in ("lapa", "adaworld", "alam", "ac-lam", "dlam")),
        ("adaworld", {"code_width": 2}),
        ("adaworld", {"code_width": 4}),
        ("adaworld", {"code_width": 8}),
        ("adaworld", {"bottleneck_weight": 0.01}),
        ("dlam", {"algebra_weight": 1.0}),
    ),
    *_runs(
        "fully-connected",
        ("adaworld", {"hidden_width": 6}),
        ("adaworld", {"hidden_width": 6, "code_width": 4}),
    ),
    Run("adaworld", "convolutional", shuffled=True),
    Run("lapa", "flattening", shuffled=True),
)


@dataclass(frozen=True)
class Setting:
    """A world in which the models are compared with each other.

    Attributes:
        chooses: Whether the default measures are chosen on it; the other settings confirm them.
        recordings: Those that models and policies train on, and those held out for ``score``.
        labels: The transitions whose action the map from codes to actions is fitted on.
        episodes: The rollouts of each policy.
        distractor: Whether a disc that moves by itself is pasted on the frames.
    """

    name: str
    world: PixelWorld | MetaWorld
    chooses: bool
    recordings: tuple[int, int]
    labels: int
    episodes: int
    checkpoints: tuple[int, int]
    side: int = 16
    distractor: bool = False


SETTINGS = {
    one.name: one
    for one in (
        Setting("pixel-world", PixelWorld(), False, (200, 90), 8, 400, (200, 600)),
        Setting("meta-world", MetaWorld(), True, (200, 84), 32, 96, (200, 600)),
        Setting("distractor", MetaWorld(), False, (200, 84), 32, 96, (200, 600), distractor=True),
    )
}
