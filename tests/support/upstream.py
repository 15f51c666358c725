"""Release checks against the makers' own code, which runs in an environment of its own.

``make release-check`` runs them. Set LAMAUDIT_UPSTREAM_PYTHON to a Python with torch, torchvision,
timm, einops, beartype, OpenCV, lightning, transformers and rotary_embedding_torch. Set
LAMAUDIT_NAME_CHECKOUT to a clone, for each NAME of LAPA, UNIVLA, ALAM, ADAWORLD, DREAMDOJO, DINOV2
(facebookresearch/dinov2), VJEPA2 and VIDEOMAEV2. Each test module names the commits compared.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings


def given_path(variable):
    if variable not in os.environ:
        pytest.fail(f"set {variable}: see tests/support/upstream.py")
    return Path(os.environ[variable])


def real_frames(shared_data, count, step=12):
    dataset = load_dataset(shared_data / "lerobot_v21_cr5", DataSettings(max_recordings=1))
    return np.stack([views[0] for views in dataset.frames.read(0, range(0, count * step, step))])


def makers_result(case, checkout, folder, frames):
    """Run a function of upstream_side.py. It may leave a checkpoint at folder/weights.pt."""
    np.save(folder / "frames.npy", frames)
    script = Path(__file__).with_name("upstream_side.py")
    python = given_path("LAMAUDIT_UPSTREAM_PYTHON")
    subprocess.run([python, "-B", "-I", script, case, checkout, folder], check=True)
    return np.load(folder / "expected.npz")


def relative_error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def process_state(checkout):
    """What loading another project's code must leave alone."""
    inside = [
        name
        for name, module in list(sys.modules.items())
        if str(checkout) in str(getattr(module, "__dict__", {}).get("__spec__"))
    ]
    borrowed = ("timm", "torchvision", "beartype", "lpips", "transformers", "models", "src", "app")
    held = {name: sys.modules.get(name) for name in borrowed}
    return dict(os.environ), list(sys.path), inside, held, sorted(checkout.rglob("*.pyc"))
