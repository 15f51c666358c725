"""What is trained, and where it is rolled out."""

from dataclasses import dataclass, field

from lamaudit.models.pixel.designs import DESIGNS

from .worlds import MetaWorld, PixelWorld

MAPS = ("linear", "mlp")
NO_CODE, TRUE_ACTION = "no code", "true action"
WITH_ACTIONS, WITHOUT_ACTIONS = "with actions", "without actions"


@dataclass(frozen=True)
class Run:
    """One training of the pixel model.

    Attributes:
        changes: Arguments of its ``train``.
        shuffled: Each target is a random frame of the source's recording.
        masked: How much of a distractor's contrast is taken out of the change that the decoder
            predicts. The encoder sees all of it. Unmasked, a model learns little else.
    """

    method: str
    network: str
    changes: dict = field(default_factory=dict)
    shuffled: bool = False
    masked: float = 0

    @property
    def batch(self):
        """Fewer triples than pairs, so that every design's step costs about the same."""
        return 12 if DESIGNS[self.method].also_reconstructs else 32

    @property
    def name(self):
        changes = (f"{name}{value}" for name, value in self.changes.items())
        return "-".join([self.method, self.network, *changes, *["shuffled"] * self.shuffled])


def _runs(network, *designs):
    return [Run(method, network, changes, masked=masked) for method, masked, changes in designs]


RUNS = (
    *_runs(
        "convolutional",
        ("lapa", 1, {}),
        ("adaworld", 0.7, {}),
        ("alam", 1, {}),
        ("ac-lam", 1, {}),
        ("dlam", 0.7, {}),
        ("rotvla", 1, {}),
        ("adaworld", 0, {"code_width": 2}),
        ("adaworld", 1, {"code_width": 3}),
        ("adaworld", 1, {"code_width": 6}),
        ("adaworld", 0, {"code_width": 12}),
        ("adaworld", 1, {"bottleneck_weight": 0.01}),
        ("adaworld", 0.5, {"code_width": 8, "code_noise": 0.5}),
        ("ac-lam", 0.7, {"code_tokens": 1}),
        ("dlam", 0.5, {"algebra_weight": 1.0}),
        ("dlam", 1, {"code_tokens": 1, "code_width": 4}),
    ),
    *_runs("plain-convolutional", ("lapa", 1, {}), ("adaworld", 0.7, {})),
    *_runs(
        "flattening",
        ("lapa", 0.7, {}),
        ("adaworld", 0.5, {}),
        ("alam", 1, {}),
        ("ac-lam", 1, {}),
        ("dlam", 1, {}),
        ("adaworld", 0, {"code_width": 2}),
        ("adaworld", 1, {"code_width": 4}),
        ("adaworld", 0, {"code_width": 8}),
        ("adaworld", 0.7, {"bottleneck_weight": 0.01}),
        ("dlam", 1, {"algebra_weight": 1.0}),
    ),
    *_runs(
        "fully-connected",
        ("adaworld", 1, {"hidden_width": 6}),
        ("adaworld", 0.7, {"hidden_width": 6, "code_width": 4}),
    ),
    Run("adaworld", "convolutional", shuffled=True),
)


@dataclass(frozen=True)
class Setting:
    """A world in which the models are compared with each other.

    Attributes:
        recordings: Those that models and policies train on, and those held out for ``score``.
        labels: The transitions whose action the map from codes to actions is fitted on.
        episodes: The rollouts of each policy.
        distractor: Whether a disc that moves by itself is pasted on the frames.
    """

    name: str
    world: PixelWorld | MetaWorld
    recordings: tuple[int, int]
    labels: int
    episodes: int
    checkpoints: tuple[int, int]
    side: int = 16
    distractor: bool = False


SETTINGS = {
    one.name: one
    for one in (
        Setting("pixel-world", PixelWorld(), (200, 90), 12, 400, (150, 400)),
        Setting("meta-world", MetaWorld(), (200, 84), 48, 64, (400, 700)),
        Setting("distractor", MetaWorld(), (200, 84), 48, 64, (550, 850), distractor=True),
    )
}
