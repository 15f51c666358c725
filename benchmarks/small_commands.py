"""Each command that uses a device, at a small size and on simulated data.

    python benchmarks/small_commands.py NAME NEW_FOLDER [--device cuda]

`make gpu-report` runs them on a GPU, and `make test-stand-in` on the stand-in for one.
"""

import argparse
import os
import runpy
import shlex
import sys
from pathlib import Path

from lamaudit.models.pixel.designs import DESIGNS

BENCHMARKS = Path(__file__).resolve().parent
EXAMPLES = BENCHMARKS.with_name("examples")
_FEW = "--max-triples 40 --succession-transitions 100 --bootstrap-draws 100"
_BRIEF = f"--seeds 1 --realisations 1 --steps 6 {_FEW}"
_FRAMES = "pixel-world --max-recordings 12"
_POLICY = (
    "--seeds 1 --epochs 2 --epoch-steps 5 --policy-batch 8 --episodes 2 --max-steps 5 "
    "--demos 8 --pretrain-demos 8 --probe-demos 8"
)

COMMANDS = {
    "demo": ["demo --seeds 1 --steps 6 --out out"],
    "extract": [f"extract {_FRAMES} --encoder ./dinov2 --cache-dir cache --out out.npz"],
    "run": [f"run features.npz {_BRIEF} --batch 16 --hidden-width 8 --out out"],
    "run-recipe": [
        f"run {_FRAMES} --encoder pixels --recipe {{examples}}/pixel_vq.py:train {_BRIEF} "
        "--questions constraint --out out"
    ],
    **{
        f"run-{method}": [
            f"run {_FRAMES} --encoder pixels --method {method} --image-size 16 {_BRIEF} "
            f"{'--questions constraint' * (design.objective != 'unconstrained')} --out out"
        ]
        for method, design in DESIGNS.items()
    },
    "score": [
        "score features.npz --model {benchmarks}/small_commands.py:model {examples}/model.py:signs "
        f"{_FEW} --out out"
    ],
    "score-frames": [
        f"score {_FRAMES} --encoder pixels --model {{examples}}/pixel_vq.py:PixelVQ {_FEW} "
        "--out out"
    ],
    "check": ["check {examples}/pixel_vq.py:train", "check {examples}/model.py:encode"],
    "plan": [
        f"plan features.npz {_BRIEF} --questions constraint --out out",
        "train_from_plan.py out",
        "collect out",
    ],
    "policy": [
        f"policy pixel-world --arms random-init algebra --steps 6 --batch 8 {_POLICY} --out out"
    ],
    "policy-codes": [
        f"policy pixel-world --model {{examples}}/pixel_vq.py:PixelVQ --labels 8 {_POLICY} "
        "--arms few-labels --out out"
    ],
}
"""The lines of each trial: the words after `lamaudit`, or an example and its arguments."""


def model():
    """An untrained module with a decoder. Unlike a function, it is moved to the device."""
    return runpy.run_path(str(EXAMPLES / "recipe.py"))["Model"](width=8)


def write_features(path, **sizes):
    """A features file of a simulated world. ``sizes`` are those of ``simulate``."""
    from lamaudit.data.formats import features_file
    from lamaudit.data.worlds import simulate

    features_file.write_features(simulate(**sizes).dataset, path)


def write_encoder(folder, layers=1, width=24):
    """A DINOv2 with random weights. With 12 layers of width 384, it is the size of the small."""
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=width, num_hidden_layers=layers, num_attention_heads=6)
    Dinov2Model(config).save_pretrained(folder)


def run_example(name, arguments):
    before = sys.argv, sys.path
    sys.argv, sys.path = [name, *arguments], [str(EXAMPLES), *sys.path]
    try:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    finally:
        sys.argv, sys.path = before


def run(name, device, *flags):
    """Run one of ``COMMANDS`` in the current folder. Returns its first exit status that is not 0.

    ``flags``, such as ``--workers 1``, go to every command but ``check``.
    """
    from lamaudit.cli.main import main as lamaudit

    folders = {path.name: shlex.quote(str(path)) for path in (BENCHMARKS, EXAMPLES)}
    for line in COMMANDS[name]:
        words = shlex.split(line.format(**folders))
        if "features.npz" in words:
            write_features("features.npz", recordings=16, frames=12)
        if "./dinov2" in words:
            write_encoder("dinov2")
        if words[0].endswith(".py"):
            run_example(words[0], words[1:])
            continue
        words += ["--device", device] if words[0] != "collect" else []
        words += flags if words[0] != "check" else []
        if status := lamaudit(words):
            return status
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("name", choices=COMMANDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda")
    given, flags = parser.parse_known_args()
    given.folder.mkdir(parents=True)
    os.chdir(given.folder)
    return run(given.name, given.device, *flags)


if __name__ == "__main__":
    sys.exit(main())
