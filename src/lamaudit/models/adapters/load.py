"""Published latent action models, driven from the user's checkout and checkpoint.

The gaps: LAPA's authors trained at 0.6 s on Open-X and Bridge (they say so on their tracker), and
at 30 frames on Something-Something. UniVLA sets one for each data set. ALAM has 5 frames on Open-X
and 10 on CALVIN. AdaWorld has 2, but 4 on Gym Retro and 1 on Procgen, Something-Something and
MiraData. DreamDojo draws from 1 to 4.

The frames: LAPA's size is that of its training and inference scripts, UniVLA's and AdaWorld's that
of their training configurations, and DreamDojo's is fixed in its loaders. ALAM's is that at which
its makers test the released checkpoint; its training preprocessor could not be read.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require, unknown_name
from lamaudit.core.hashing import digest, file_digest
from lamaudit.core.storage.files import read_bytes
from lamaudit.models.protocol import Model
from lamaudit.usercode.checkouts import code_digest, find_checkout
from lamaudit.usercode.checkpoint_files import checkpoint_files


@dataclass(frozen=True)
class Adapter:
    """A project, the folder of its model's code, a file there, and its frames' usual height.

    Attributes:
        gap_seconds: The time between the two frames that its released model was trained on, where
            its authors state one.
        gap: The same, where their training code counts it in frames.
        config: A file beside the checkpoint that holds what the weights do not say.
        config_mark: If that file is optional, a text by which it is known to be this model's.
    """

    project: str
    code: str
    marker: str
    image_size: int
    gap_seconds: float | None = None
    gap: int | None = None
    config: str = ""
    config_mark: bytes = b""

    def config_of(self, checkpoint: Path) -> Path | None:
        """The ``config`` of a checkpoint's file or folder, if it has one."""
        file = (checkpoint if checkpoint.is_dir() else checkpoint.parent) / self.config
        return file if file.is_file() and self.config_mark in read_bytes(file) else None


_LIGHTNING: dict[str, Any] = {"config": "config.yaml", "config_mark": b"lam_"}

ADAPTERS = {
    "lapa": Adapter(
        "LatentActionPretraining/LAPA", "laq/laq_model", "latent_action_quantization.py", 256, 0.6
    ),
    "univla": Adapter(
        "OpenDriveLab/UniVLA", "latent_action_model", "genie/modules/lam.py", 224, **_LIGHTNING
    ),
    "alam": Adapter(
        "Mark-zjtang/ALAM",
        "Algebraic_latent_action_model",
        "latent_action_model/models/ctl_latent_action_tokenizer_v3.py",
        224,
        gap=5,
        config="config.yaml",
    ),
    "adaworld": Adapter(
        "Little-Podi/AdaWorld", "lam/lam", "modules/lam.py", 256, gap=2, **_LIGHTNING
    ),
    "dreamdojo": Adapter(
        "NVIDIA/DreamDojo", "external/lam_project/lam", "modules/lam.py", 240, gap=2, **_LIGHTNING
    ),
}


def _locate(name: str, checkout: str | Path, checkpoint: str | Path) -> tuple[Path, Path]:
    if name not in ADAPTERS:
        raise unknown_name("model", name, ADAPTERS)
    adapter, file = ADAPTERS[name], Path(checkpoint).expanduser().absolute()
    marker = f"{adapter.code}/{adapter.marker}"
    folder = find_checkout([Path(checkout)], marker, adapter.project, "--checkout")
    if not file.exists():
        raise InputError(
            "does not exist", "Give the model's weights with --checkpoint.", checkpoint
        )
    if adapter.config and not adapter.config_mark and adapter.config_of(file) is None:
        remedy = "Keep the two together, as the model's trainer wrote them."
        raise InputError(f"has no {adapter.config} beside it", remedy, checkpoint)
    return folder, file


def adapter_digest(
    name: str, checkout: str | Path, checkpoint: str | Path, image_size: int | None = None
) -> str:
    """A hash of all that decides the codes. It checks the paths, and imports no torch."""
    folder, file = _locate(name, checkout, checkpoint)
    adapter = ADAPTERS[name]
    code = code_digest(folder, [adapter.code])
    config = [file_digest(beside)] if (beside := adapter.config_of(file)) else []
    weights = map(file_digest, checkpoint_files(file))
    return digest(name, code, *weights, image_size or adapter.image_size, *config)


def adapter_record(name: str, checkpoint: Path, image_size: int | None) -> dict[str, Any]:
    """The frames and sizes with which a checkpoint is run, and where those in doubt came from."""
    design = importlib.import_module(f"{__package__}.{name}").read(checkpoint, image_size)
    frames = "{} x {}, {}, in 0..1".format(*design.pixels.size, design.pixels.fit)
    return {"frames": frames, "origins": design.origins, "sizes": design.sizes}


def load_adapter(
    name: str,
    checkout: str | Path,
    checkpoint: str | Path,
    device: str = "cpu",
    image_size: int | None = None,
) -> Model:
    """A published model, frozen, that takes frames and returns named code levels and ids.

    Args:
        name: ``lapa``, ``univla``, ``alam``, ``adaworld`` or ``dreamdojo``.
        checkout: The top folder of your clone of that project.
        checkpoint: A file, an index of shards, or the folder that a trainer saved.
        image_size: The height of the frames it was trained on, if the checkpoint does not store
            it. For one that is shaped like the released model, the default is the makers' own.

    The model's classes are not importable afterwards, so load it in the process that uses it.
    """
    folder, file = _locate(name, checkout, checkpoint)
    require("einops", "encoders")
    import torch

    own = importlib.import_module(f"{__package__}.{name}")
    with torch.random.fork_rng(devices=[]):
        module = own.build(folder / ADAPTERS[name].code, own.read(file, image_size))
    model: Model = module.eval().requires_grad_(False).to(device)
    return model
