"""Published latent action models, driven from the user's checkout and checkpoint.

The gaps: LAPA's authors trained at 0.6 s on Open-X and Bridge (they say so on their tracker), and
at 30 frames on Something-Something. UniVLA sets one for each data set. ALAM has 5 frames on Open-X
and 10 on CALVIN. AdaWorld has 2, but 4 on Gym Retro and 1 on Procgen, Something-Something and
MiraData. DreamDojo draws from 1 to 4. LAPA's frame size is that of its scripts. ALAM's is that of
its smoke test, and its range that of its decoder, since its preprocessor could not be read.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from pathlib import Path

from lamaudit.core.errors import InputError, require, unknown_name
from lamaudit.core.hashing import digest, file_digest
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
    """

    project: str
    code: str
    marker: str
    image_size: int
    gap_seconds: float | None = None
    gap: int | None = None
    config: str = ""

    def config_of(self, checkpoint: Path) -> Path:
        """Where ``config`` lies, for a checkpoint's file or folder."""
        return (checkpoint if checkpoint.is_dir() else checkpoint.parent) / self.config


ADAPTERS = {
    "lapa": Adapter(
        "LatentActionPretraining/LAPA", "laq/laq_model", "latent_action_quantization.py", 256, 0.6
    ),
    "univla": Adapter("OpenDriveLab/UniVLA", "latent_action_model", "genie/modules/lam.py", 224),
    "alam": Adapter(
        "Mark-zjtang/ALAM",
        "Algebraic_latent_action_model",
        "latent_action_model/models/ctl_latent_action_tokenizer_v3.py",
        224,
        gap=5,
        config="config.yaml",
    ),
    "adaworld": Adapter("Little-Podi/AdaWorld", "lam/lam", "modules/lam.py", 256, gap=2),
    "dreamdojo": Adapter(
        "NVIDIA/DreamDojo", "external/lam_project/lam", "modules/lam.py", 240, gap=2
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
    if adapter.config and not adapter.config_of(file).is_file():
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
    config = [file_digest(adapter.config_of(file))] if adapter.config else []
    weights = map(file_digest, checkpoint_files(file))
    return digest(name, code, *weights, image_size or adapter.image_size, *config)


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
        image_size: The height of the frames it was trained on, which few checkpoints record.
            Default: that of its makers' training code.

    The model's classes are not importable afterwards, so load it in the process that uses it.
    """
    folder, file = _locate(name, checkout, checkpoint)
    require("einops", "encoders")
    import torch

    adapter = ADAPTERS[name]
    build = importlib.import_module(f"{__package__}.{name}").build
    with torch.random.fork_rng(devices=[]):
        module = build(folder / adapter.code, file, image_size or adapter.image_size)
    model: Model = module.eval().requires_grad_(False).to(device)
    return model
