"""V-JEPA 2.1 and VideoMAEv2, from the user's checkout and checkpoint."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.features.cache import weights_digest
from lamaudit.features.encoders.preprocessing import Preprocessing
from lamaudit.features.encoders.protocol import Loaded, video_clip_length
from lamaudit.features.precision import cache_name
from lamaudit.features.settings import EncoderSettings, Pooling, Precision
from lamaudit.usercode.checkouts import code_digest, find_checkout
from lamaudit.usercode.checkpoint_files import checkpoint_files


@dataclass(frozen=True)
class Family:
    """A project, a file that marks its checkout, and the folders that hold its model's code."""

    project: str
    marker: str
    code: tuple[str, ...]
    preprocessing: Preprocessing
    usual_clip_length: int


FAMILIES = {
    "vjepa2.1": Family(
        "facebookresearch/vjepa2",
        "app/vjepa_2_1/models/vision_transformer.py",
        ("app/vjepa_2_1/models", "src/hub"),
        Preprocessing(438, 384, "linear"),
        2,
    ),
    "videomaev2": Family(
        "OpenGVLab/VideoMAEv2",
        "models/modeling_finetune.py",
        ("models",),
        Preprocessing(224, 224, "linear"),
        16,
    ),
}


@dataclass(frozen=True)
class CheckoutEncoder:
    """One checkpoint of one family."""

    label: str
    identity: str
    clip_length: int
    family: str
    checkout: Path
    checkpoint: Path
    pooling: Pooling
    precision: Precision

    @property
    def files(self) -> tuple[Path, ...]:
        return *checkpoint_files(self.checkpoint), self.checkout / FAMILIES[self.family].marker

    @property
    def cached_as(self) -> str:
        return cache_name(self.identity, self.precision)

    def load(self, device: str) -> Loaded:
        from lamaudit.features.encoders.checkout_networks import load_videomaev2, load_vjepa21
        from lamaudit.features.encoders.network import freeze

        if self.family == "vjepa2.1":
            network = load_vjepa21(self.checkout, self.checkpoint)
        else:
            network = load_videomaev2(self.checkout, self.checkpoint, self.clip_length)
        preprocessing = FAMILIES[self.family].preprocessing
        return freeze(
            network, preprocessing, self.clip_length, self.pooling, self.precision, device
        )


def checkout_encoder(
    name: str, file: str, settings: EncoderSettings, cache: Path
) -> CheckoutEncoder:
    """The encoder for ``vjepa2.1:FILE`` or ``videomaev2:FILE``."""
    family, checkpoint = FAMILIES[name], Path(file).expanduser().absolute()
    if not (file and checkpoint.exists()):
        remedy = f"Name the checkpoint file, as in --encoder {name}:weights.pt."
        raise InputError("no such file", remedy, file or name)
    checkout = find_checkout(
        settings.encoder_checkout, family.marker, family.project, "--encoder-checkout"
    )
    # V-JEPA 2.1 has a patch embedding of its own for single images.
    tubelet = 1 if name == "vjepa2.1" and settings.clip_length == 1 else 2
    length = video_clip_length(name, settings, family.usual_clip_length, tubelet)
    pooling, precision = settings.pooling, settings.encoder_precision
    identity = digest(
        *(weights_digest(part, cache) for part in checkpoint_files(checkpoint)),
        code_digest(checkout, family.code),
        astuple(family.preprocessing),
        length,
        pooling,
        precision,
    )
    label = f"{name}:{checkpoint.stem}"
    return CheckoutEncoder(label, identity, length, name, checkout, checkpoint, pooling, precision)
